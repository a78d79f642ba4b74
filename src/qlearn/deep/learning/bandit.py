"""Choosing, for each episode, between single random actions and repeated ones.

Repeats reach what single actions never would, and they also walk into walls and hazards. As in
Agent57 (Badia et al., 2020), the episodes' returns decide. Only their order counts, so their units
and outliers don't.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from qlearn.deep.network.layers import Array

MEMORY = 30  # episodes, about
LEAST_SHARE = 0.1  # of the episodes, for either kind
_KINDS = np.array([[False], [True]])


class Bandit(NamedTuple):
    repeats: Array  # whether each environment's present episode repeats its random actions
    latest: Array  # the latest return with single actions, and with repeats; NaN before any
    lead: Array  # from -1 to 1: how much more often repeats have won than lost


def begin(envs: int) -> Bandit:
    return Bandit(np.arange(envs) % 2 == 0, np.full(2, np.nan, "f4"), np.zeros((), "f4"))


def after_episodes(
    bandit: Bandit, ended: Array, returns: Array, uniform: Array, xp: ModuleType
) -> Bandit:
    """Each episode that `ended` is set against the other kind's latest, and its environment draws
    the next kind. `xp` is NumPy or JAX's NumPy."""
    gaps = xp.where(bandit.repeats, returns - bandit.latest[0], bandit.latest[1] - returns)
    wins = xp.where(ended & ~xp.isnan(gaps), xp.sign(gaps), 0).sum()
    lead = (MEMORY * bandit.lead + wins) / (MEMORY + ended.sum(dtype="f4"))
    by_kind = ended & (bandit.repeats == _KINDS)
    latest = xp.where(by_kind.any(axis=1), returns[by_kind.argmax(axis=1)], bandit.latest)
    share = xp.minimum(xp.maximum(0.5 + lead, LEAST_SHARE), 1 - LEAST_SHARE)
    return Bandit(xp.where(ended, uniform < share, bandit.repeats), latest, lead)
