"""Choosing the range that a Box observation's bins cover."""

import numpy as np

from qlearn.agent.seeds import Stream, derive
from qlearn.errors import QlearnError
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.observations import Leaf
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

PROBE_STEPS = 2000


def with_limits(settings: TabularSettings, task: Task, probe: bool) -> TabularSettings:
    """The settings with limits for every number in the observation's Boxes."""
    parts = [part for part in task.leaves if part.starts is None]
    numbers = sum(part.size for part in parts)
    if not parts:
        raise QlearnError(f"{task.name} has no Box observation to cut up. Drop bins and limits.")
    for name, given in {"bins": settings.bins, "limits": settings.limits}.items():
        if isinstance(given, tuple) and len(given) != numbers:
            raise QlearnError(
                f"{name} has {len(given)} entries, and the observation has {numbers} numbers. "
                "Give one for each."
            )
    if any(low >= high for low, high in settings.limits or ()):
        raise QlearnError("Each of the limits must be (low, high), with low below high.")
    if settings.limits is None and probe:
        seed = derive(settings.seed, Stream.PROBE)
        return settings.filled(limits=_find_limits(task, parts, np.array(settings.bins), seed))
    return settings


def _find_limits(task: Task, parts: list[Leaf], bins: np.ndarray, seed: int) -> np.ndarray:
    """The space's bounds, but what random play sees where those are infinite, or so wide that
    all of it would fall into half a bin."""
    low = np.concatenate([part.space.low.ravel() for part in parts]).astype(float)
    high = np.concatenate([part.space.high.ravel() for part in parts]).astype(float)
    seen = _probe(task, parts, seed)
    least, most = seen.min(axis=0), seen.max(axis=0)
    span = most - least
    bounded = (low > -1e30) & (high < 1e30)
    stuck = np.flatnonzero(~bounded & (span == 0))
    if stuck.size:
        raise QlearnError(
            f"Number {stuck[0]} of the observation has no bounds, and never moved in random play. "
            "Say what its bins should cover with limits=[(low, high), ...]."
        )
    useful = bounded & ((span == 0) | (span * bins >= high / 2 - low / 2))
    low = np.where(useful, low, np.maximum(low, least - span / 10))
    high = np.where(useful, high, np.minimum(high, most + span / 10))
    return np.stack([low, np.where(high > low, high, low + 1)], axis=1)


def _probe(task: Task, parts: list[Leaf], seed: int) -> np.ndarray:
    stepper, rng = Stepper(task.env, task.actions), np.random.default_rng(seed)
    rows, hold = [], 0.0
    try:
        observation = stepper.reset(seed)
        for _ in range(PROBE_STEPS):
            rows.append(np.concatenate([part.read(observation).ravel() for part in parts]))
            hold = rng.random() if rng.random() < 0.3 else hold  # held actions go further
            legal = np.flatnonzero(task.actions.all if stepper.mask is None else stepper.mask)
            observation, _, terminated, truncated = stepper.step(int(legal[int(hold * len(legal))]))
            if terminated or truncated:
                observation = stepper.reset()
    except Exception as error:
        stepper.blame(error, len(rows))
        raise
    return np.array(rows, float)
