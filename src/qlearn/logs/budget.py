"""Keeping actions to a share of the decisions, by a price on each."""

from collections.abc import Mapping, Sequence

import numpy as np

from qlearn.agent.settings import from_text
from qlearn.errors import QlearnError
from qlearn.logs.reading.columns import Label, by_action

_SWEEPS = 50


def parsed(text: str) -> dict[str, object]:
    """As typed on a command line: call=0.2,coupon=0.1."""
    pairs = [each.rpartition("=") for each in text.split(",")]
    if not all(label for label, _, _ in pairs):
        raise QlearnError(f"Write {text!r:.60} as ACTION=NUMBER, with commas between several.")
    return {label: from_text(value) for label, _, value in pairs}


def shares(budget: Mapping[str, float] | str | None, actions: Sequence[Label]) -> list[float]:
    """Each action's greatest share, or nothing where there is no budget."""
    if not budget:
        return []
    given = by_action(parsed(budget) if isinstance(budget, str) else budget, actions, "budget", 1)
    if len(given) == len(actions) and sum(given.values()) < 1:
        raise QlearnError("The budget's shares cover every action, and sum to under 1. Raise one.")
    return [given.get(label, 1.0) for label in actions]


def prices(q: np.ndarray, most: Sequence[float]) -> list[float]:
    """The least that must be taken off each action's values, for it to be the best on no more than
    its share of these rows. It then stays where it leads by most."""
    found, spread = np.zeros(len(most)), np.ptp(q[np.isfinite(q)]) or 1.0
    for _ in range(_SWEEPS):
        before = found.copy()
        for action in (i for i, share in enumerate(most) if share < 1):
            others = np.delete(q - found, action, axis=1).max(axis=1, initial=-np.inf)
            leads = np.sort(q[:, action] - others)[::-1]
            # The first row that is left out decides, and all that tie with it go too.
            price = leads[int(most[action] * len(q))] + spread * (1e-5 if most[action] else 1e3)
            found[action] = max(found[action], price)
        if np.allclose(found, before, 0, 1e-4 * spread):
            break
    return found.tolist()
