"""The interquartile mean over seeds (Agarwal et al., 2021), with intervals and bands."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qlearn.pages.charts import Line

FEWEST_SEEDS = 5  # with fewer, resamples say too little about the noise
_BATCHES, _AT_ONCE = 10, 500  # of resamples
_MOST_STEPS = 2000  # in a curve


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """The mean along the last axis, without its lowest and highest quarters."""
    ordered = np.sort(values, axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


class Sample:
    """One measure of a variant, by seed.

    Trials of one seed are scored on the same episodes. Samples of the same seeds are resampled
    alike, so in their difference the luck of those episodes cancels out.
    """

    def __init__(self, by_seed: Mapping[int, float]) -> None:
        values, self.count = np.array(list(by_seed.values()), float), len(by_seed)
        rng = np.random.default_rng([self.count, *by_seed])
        batches = (rng.choice(values, (_AT_ONCE, self.count)) for _ in range(_BATCHES))
        self._resampled = np.concatenate([interquartile_mean(batch) for batch in batches])
        self._value = float(interquartile_mean(values))
        self.estimate = self._widened(self._value, self._resampled, self.count)

    def minus(self, other: "Sample", pairs: int = 1) -> Estimate:
        """The intervals of that many `pairs` all hold at once, 95 times in 100."""
        gap, resampled = self._value - other._value, self._resampled - other._resampled
        found = self._widened(gap, resampled, min(self.count, other.count), pairs)
        # Means of equal scores can differ in their last bits, which must not count.
        return Estimate(*(x if abs(x) > 1e-10 * abs(self._value) else 0.0 for x in found))

    @staticmethod
    def _widened(value: float, resampled: np.ndarray, seeds: int, pairs: int = 1) -> Estimate:
        """A percentile interval acts as if the noise were known and one pair were compared. So it
        is widened by the ratio to it of Student's interval with Bonferroni's correction."""
        from scipy.special import stdtrit

        ratio = float(stdtrit(seeds - 1, 1 - 0.025 / pairs)) / 1.96 if seeds > 1 else 1
        ends = np.percentile(resampled, [2.5, 97.5]).tolist()
        return Estimate(value, *(value + ratio * (end - value) for end in ends))


def by_step(label: str, curves: Sequence[ArrayLike]) -> Line:
    """The interquartile mean of runs' pairs of step and value, in a band that holds the middle
    half of the runs. One that has ended keeps its last value."""
    columns = [np.transpose(curve) for curve in curves]
    steps = np.unique(np.concatenate([x for x, _ in columns]))
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS)).astype(int)]
    values = np.array([np.interp(steps, x, y) for x, y in columns]).T
    with np.errstate(invalid="ignore"):  # a policy that never ends may be worth minus infinity
        band = np.percentile(values, [25, 75], axis=1) if len(curves) > 1 else ()
        return Line(label, steps, interquartile_mean(values), *band)


def by_episode(label: str, curves: Sequence[np.ndarray]) -> Line:
    """The mean of runs' episode numbers and values, as far as all the runs go, in a band of two
    standard errors. An interquartile mean would hide the rare falls that such a plot is about."""
    # A long run keeps only every so many episodes, which the other runs then have too.
    episodes = max((x for x, _ in curves), key=lambda x: x[0])
    episodes = episodes[episodes <= min(x[-1] for x, _ in curves)]
    values = np.array([np.interp(episodes, x, y) for x, y in curves])
    mean = values.mean(axis=0)
    if len(curves) == 1:
        return Line(label, episodes, mean)
    margin = 2 * values.std(axis=0, ddof=1) / math.sqrt(len(curves))
    return Line(label, episodes, mean, mean - margin, mean + margin)
