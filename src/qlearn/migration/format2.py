"""A network of format 2, whose value scale had a tail for penalties alone."""

from functools import partial

import numpy as np

from qlearn.agent.arrays import Arrays, Lazy

_SCALE, _NOVELTY = "values/knee", "novelty/searching"  # names that only format 2 has


def converted(old: Arrays) -> Arrays:
    """A policy or a checkpoint. One that is already of the present format is left as it is."""
    new: dict[str, np.ndarray] = {}
    for name in old:
        prefix = name[: name.rfind("/") + 1]
        if name.endswith(_SCALE):
            new |= _value_scale(prefix, old)
        elif name.endswith(_NOVELTY):
            new |= _novelty(prefix, old)
    kept = {n: partial(old.__getitem__, n) for n in old if not n.endswith((_SCALE, _NOVELTY))}
    return Lazy(kept | {name: array.view for name, array in new.items()}) if new else old


def _value_scale(prefix: str, old: Arrays) -> dict[str, np.ndarray]:
    """The tail began at `knee` below zero, and each tenth of that multiplied a value by e."""
    knee, penalty, reward = (
        float(old[prefix + name]) for name in ("knee", "largest_penalty", "largest_reward")
    )
    fields = {
        "usual_reward": 0,
        "largest": [penalty, reward],
        "tails/centre": 0,
        "tails/threshold": [knee or 1, 1],
        "tails/width": [0.1 if knee else 1, 1],
        "tails/bend": [np.log(100 * penalty / knee) if knee else 0, 0],
    }
    return {prefix + name: np.array(value, np.float32) for name, value in fields.items()}


def _novelty(prefix: str, old: Arrays) -> dict[str, np.ndarray]:
    steps = float(old[f"{prefix}visits"].sum())
    fields = {
        "steps": steps,
        "found_at": steps,
        "mean_cost": float(old[f"{prefix}costs"]) / max(float(old[f"{prefix}steps"]), 1),
        "prize": float(old[f"{prefix}largest_reward"]) or np.inf,
    }
    arrays = {prefix + name: np.array(value, np.float32) for name, value in fields.items()}
    return arrays | {f"{prefix}is_over": np.array(False)}
