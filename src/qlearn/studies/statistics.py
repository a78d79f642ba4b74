"""The interquartile mean and its percentile bootstrap (Agarwal et al., 2021).

These few lines stand in for SciPy's `stats`, whose import would hold up every study.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

FEWEST_SEEDS = 5  # with three, one in six differences between equals would pass for real
_RESAMPLES, _AT_ONCE = 5000, 500


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def interquartile_mean(values: Any) -> Any:
    """The mean along the last axis, without its lowest and highest quarters."""
    ordered = np.sort(values, axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


class Sample:
    """One measure over a variant's seeds. Samples with different `stream`s are independent."""

    def __init__(self, values: Sequence[float], stream: int) -> None:
        array, rng = np.array(values, float), np.random.default_rng(stream)
        shape = (_AT_ONCE, len(array))
        batches = (rng.choice(array, shape) for _ in range(_RESAMPLES // _AT_ONCE))
        self._resampled = np.concatenate([interquartile_mean(batch) for batch in batches])
        self.estimate = _estimate(interquartile_mean(array), self._resampled)
        self.count = len(array)

    def minus(self, other: "Sample") -> Estimate:
        gap = self.estimate.value - other.estimate.value
        # Means of equal scores can differ in their last bits, which must not count.
        rounding = 1e-12 * abs(self.estimate.value)
        found = _estimate(gap, self._resampled - other._resampled)
        return Estimate(*(number if abs(number) > rounding else 0.0 for number in found))


def _estimate(value: float, resampled: np.ndarray) -> Estimate:
    return Estimate(float(value), *np.percentile(resampled, [2.5, 97.5]).tolist())
