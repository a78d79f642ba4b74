"""The one bootstrap. SciPy's `stats` takes longer to import than a maze takes to learn."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 5000
_MOST_RESAMPLED = 2000  # values; the mean of more is normal
_AT_ONCE = 500


def bootstrap(
    values: ArrayLike, statistic: Callable[[np.ndarray], np.ndarray], seed: int = 0
) -> np.ndarray:
    """The statistic of each of many resamples. It is given a row for each, and returns a number
    for each row."""
    array, rng = np.asarray(values, float), np.random.default_rng(seed)
    batches = (rng.choice(array, (_AT_ONCE, len(array))) for _ in range(RESAMPLES // _AT_ONCE))
    return np.concatenate([statistic(batch) for batch in batches])


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of a bootstrap."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def standard_error(values: np.ndarray) -> float:
    """Of their mean."""
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    mean = float(values.mean())
    if values.min() == values.max():
        return mean, mean
    if len(values) > _MOST_RESAMPLED:
        margin = 1.96 * standard_error(values)
        return mean - margin, mean + margin
    return interval(bootstrap(values, lambda rows: rows.mean(axis=1)))
