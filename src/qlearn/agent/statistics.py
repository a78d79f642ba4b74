"""Intervals by the bootstrap. SciPy's `stats` takes longer to import than a maze takes to learn."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 5000
_WEIGHINGS = 2000
_FEW, _MOST_RESAMPLED = 20, 1000  # values; the mean of more is normal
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


def mean_interval(
    values: np.ndarray, lowest: float = math.inf, highest: float = -math.inf
) -> tuple[float, float]:
    """A 95% interval for the mean of two values or more, by the Bayesian bootstrap.

    Each end allows for one more value at that extreme: the sample's own, or `lowest` or `highest`
    if those lie further out. So the interval holds where rare outcomes decide the mean, and for
    zeros and ones it is Clopper and Pearson's.
    """
    mean, count = float(values.mean()), len(values)
    extremes = np.array([min(lowest, values.min()), max(highest, values.max())])
    if extremes[0] == extremes[1]:
        return mean, mean
    distinct, repeats = np.unique(values, return_counts=True)
    if len(distinct) > _MOST_RESAMPLED:
        margins = 1.96 * np.hypot(standard_error(values), 2 * (extremes - mean) / count)
        return mean - float(margins[0]), mean + float(margins[1])
    rng = np.random.default_rng(0)
    weights = rng.standard_gamma(repeats, (_WEIGHINGS, len(distinct)))
    extra = rng.standard_exponential(_WEIGHINGS)
    means = (weights @ distinct + extremes[:, None] * extra) / (weights.sum(axis=1) + extra)
    low, high = interval(means[0])[0], interval(means[1])[1]
    if count < _FEW and len(distinct) > min(count - 1, 3):
        from scipy.special import stdtrit

        # A few values of a measurement understate its range, which Student's t makes up for.
        widening = float(stdtrit(count - 1, 0.975)) / 1.96
        return mean + widening * (low - mean), mean + widening * (high - mean)
    return low, high


def gain_interval(gains: np.ndarray, unseen: float = 0.0) -> tuple[float, float]:
    """A 95% interval for the mean of paired differences. `unseen` is the size of an event that can
    happen to either side, and happened in none of these pairs."""
    middle = float(np.median(gains))
    if gains.min() <= 0 <= gains.max():
        # Unless one side won every pair, a rare event that befell one may befall the other too.
        unseen = max(unseen, float(np.abs(gains - middle).max()))
    return mean_interval(gains, middle - unseen, middle + unseen)
