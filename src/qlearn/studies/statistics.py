"""The interquartile mean over seeds (Agarwal et al., 2021), with intervals and bands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qlearn.agent import statistics
from qlearn.pages.charts import Line

FEWEST_SEEDS = 5  # with fewer, resamples say too little about the noise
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
    """One measure over a variant's seeds. Samples with different `stream`s are independent."""

    def __init__(self, values: Sequence[float], stream: int) -> None:
        self.count = len(values)
        self._resampled = statistics.bootstrap(values, interquartile_mean, stream)
        value = float(interquartile_mean(values))
        self.estimate = Estimate(value, *statistics.interval(self._resampled))

    def minus(self, other: "Sample", pairs: int = 1) -> Estimate:
        """The intervals of that many `pairs` all hold at once, 95 times in 100."""
        gap = self.estimate.value - other.estimate.value
        ends = statistics.interval(self._resampled - other._resampled)
        widening = _widening(min(self.count, other.count), pairs)
        found = gap, *(gap + widening * (end - gap) for end in ends)
        # Means of equal scores can differ in their last bits, which must not count.
        rounding = 1e-12 * widening * abs(self.estimate.value)
        return Estimate(*(number if abs(number) > rounding else 0.0 for number in found))


def _widening(seeds: int, pairs: int) -> float:
    """A percentile interval acts as if the noise were known and one pair were compared. This is
    the ratio to it of Student's interval with Bonferroni's correction."""
    from scipy.special import stdtrit

    return float(stdtrit(2 * seeds - 2, 1 - 0.025 / pairs)) / 1.96 if seeds > 1 else 1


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
