"""Intervals by the bootstrap. SciPy's `stats` takes longer to import than a maze takes to learn."""

import math

import numpy as np

_WEIGHINGS = 2000
_FEW, _MOST_RESAMPLED = 20, 1000  # values; the mean of more is normal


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
    low, high = float(np.percentile(means[0], 2.5)), float(np.percentile(means[1], 97.5))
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
