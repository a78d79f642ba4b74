"""Choosing the range that a Box observation's bins cover."""

from collections.abc import Callable

import numpy as np

from qlearn.agent.training.first_steps import Facts
from qlearn.errors import QlearnError
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import bounds, is_binned
from qlearn.tasks.observations import Leaf
from qlearn.tasks.task import Task

_WILD = 3  # times the width of the middle 90% of readings, beyond either end of that


def with_limits(
    settings: TabularSettings, task: Task, ask: Callable[[], Facts | None]
) -> TabularSettings:
    """The settings with limits for every number in the observation's Boxes."""
    leaves = [leaf for leaf in task.leaves if is_binned(leaf)]
    numbers = sum(leaf.size for leaf in leaves)
    if not leaves:
        raise QlearnError(
            f"{task.name} has no Box observation to divide. Drop bins, limits and tilings."
        )
    for name, given in {"bins": settings.bins, "limits": settings.limits}.items():
        if isinstance(given, tuple) and len(given) != numbers:
            raise QlearnError(
                f"{name} has {len(given)} entries, and the observation has {numbers} numbers. "
                "Give one for each."
            )
    if any(low >= high for low, high in settings.limits or ()):
        raise QlearnError("Each of the limits must be (low, high), with low below high.")
    if settings.limits is None:
        return settings.filled(limits=_find_limits(task, leaves, np.array(settings.bins), ask()))
    return settings


def _find_limits(
    task: Task, leaves: list[Leaf], bins: np.ndarray, facts: Facts | None
) -> np.ndarray:
    """The space's bounds, but what random play sees where those are infinite, or so wide that
    all of it would fall into half a bin."""
    low, high = np.concatenate([bounds(leaf) for leaf in leaves], axis=1, dtype=float)
    bounded = (low > -1e30) & (high < 1e30)
    if facts is None:
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return np.stack([low, np.where(high > low, high, low + 1)], axis=1)
    seen = [facts.observations[task.leaves.index(leaf)].reshape(-1, leaf.size) for leaf in leaves]
    least, most = _usual_range(np.hstack(seen).astype(float))
    width = most - least
    stuck = np.flatnonzero(~bounded & (width == 0))
    if stuck.size:
        raise QlearnError(
            f"Number {stuck[0]} of the observation has no bounds, and never moved in random play. "
            "Say what its bins should cover with limits=[(low, high), ...]."
        )
    useful = bounded & ((width == 0) | (width * bins >= high / 2 - low / 2))
    low = np.where(useful, low, np.maximum(low, least - width / 10))
    high = np.where(useful, high, np.minimum(high, most + width / 10))
    return np.stack([low, np.where(high > low, high, low + 1)], axis=1)


def _usual_range(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and largest, leaving out wild readings: they would squeeze all the
    others into one bin."""
    low, high = np.quantile(numbers, [0.05, 0.95], axis=0, method="nearest")
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    usual = np.where((numbers >= low - reach) & (numbers <= high + reach), numbers, low)
    return usual.min(axis=0), usual.max(axis=0)
