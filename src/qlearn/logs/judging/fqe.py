"""Fitted Q evaluation by weighted least squares, over a finite horizon.

Only Q(s, policy(s)) is ever needed, so only that is fitted, with each row weighted by the policy's
probability of its action over the log's. The fit is linear in fixed features; with one feature for
each state it is the counted model. So the estimate is a weighted sum of rewards, which is right if
either the weights or the features are, and each row's influence on it is its TD error times its
weight. That takes in the error of the fitted next values too.
"""

from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from qlearn.logs.judging.folds import Sample

Matrix: TypeAlias = np.ndarray | sparse.csr_array  # if dense, the first is a constant

MOST_STEPS = 2000  # of a horizon; the rest is extrapolated


class Value(NamedTuple):
    """A policy's mean return, or the difference of two."""

    mean: float
    influence: np.ndarray  # of each unit, then each row's doubt; the squares sum to the variance
    unsupported: float = 0  # the share of its decisions that the log has no like of
    slack: float = 0  # how far those, and the fit's own faults, could move the mean

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.influence))

    def over(self, other: "Value") -> "Value":
        """The gain, paired: what moves both alike is no error of it."""
        unsupported, slack = max(self.unsupported, other.unsupported), self.slack + other.slack
        return Value(self.mean - other.mean, self.influence - other.influence, unsupported, slack)

    def corrected_by(self, other: "Value") -> "Value":
        """Hausman's test: an estimate that assumes less takes over where it clearly differs."""
        gap = other.over(self)
        if abs(gap.mean) <= 2 * gap.error:
            return self
        share = 1 - (2 * gap.error / gap.mean) ** 4
        influence = self.influence + share**0.5 * gap.influence
        return self._replace(mean=self.mean + share * gap.mean, influence=influence)


class Fit(NamedTuple):
    value: Value
    features: Matrix
    visits: np.ndarray  # the sum over an episode of the features that the policy meets
    length: float  # of an episode
    later: np.ndarray  # each observation's value, after an episode's first step
    expected: np.ndarray  # and the mean of that value one step on


class Regression:
    """Weighted least squares on fixed features, with a ridge of one row."""

    def __init__(self, features: Matrix, weights: np.ndarray) -> None:
        self.weighted = _scaled(features, weights)
        gram = features.T @ self.weighted
        if sparse.issparse(gram):
            self.inverse = sparse.diags_array(1 / np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        else:
            self.inverse = np.linalg.inv(gram + np.diag(np.r_[1e-9, np.ones(len(gram) - 1)]))

    def fit(self, targets: Matrix) -> Matrix:
        return self.inverse @ (self.weighted.T @ targets)

    def shares(self, features: np.ndarray) -> np.ndarray:
        """The weight of each row's target in the prediction at these features."""
        return self.weighted @ (self.inverse @ features)


def evaluate(
    sample: Sample, features: Matrix, *how: np.ndarray, bounded: bool = True
) -> Fit | None:
    """`how` has each row's ratio and reward, and the weight of each step's reward. Returns None if
    the fit diverges or, if `bounded`, goes beyond the data."""
    ratios, rewards, horizon = how
    used = np.flatnonzero(ratios > 0)
    if not len(used):
        return None
    weights, reward, kept = ratios[used] / ratios[used].mean(), rewards[used], sample.kept[used]
    here = features[sample.here[used]].astype(float)
    after = _scaled(features[sample.after[used]], sample.goes_on[used].astype(float))
    of_rewards = Regression(here, weights)
    of_steps = of_rewards if (kept == 1).all() else Regression(here, weights * kept)
    paid, backup = of_rewards.fit(reward), of_steps.fit(after)
    if (occupancy := _occupancy(features, backup, sample, horizon, bounded)) is None:
        return None
    horizon, edges, blocks, length = occupancy
    middles = [(first + last + 1) // 2 for first, last in pairwise(edges)]
    values = {len(horizon): np.zeros(len(paid))}  # of what is left from each step on
    latest = values[len(horizon)]
    for step in reversed(range(len(horizon))):
        latest = horizon[step] * paid + backup @ latest
        if step < 2 or step in middles:
            values[step] = latest
    starts = features[sample.starts] @ values[0]
    mean = float(starts.mean())

    # These have a column for each block of steps.
    paying = np.array([horizon[first:last].mean() for first, last in pairwise(edges)])
    later = np.stack([values[middle] for middle in middles], axis=1)
    errors = np.outer(reward - here @ paid, paying)
    moved = (after @ later - here @ (backup @ later)) * (kept > 0)[:, None]
    shares = of_rewards.shares(blocks)
    leverage = np.asarray(((of_rewards.weighted @ of_rewards.inverse) * here).sum(axis=1))
    influence = (shares * errors + of_steps.shares(blocks) * moved).sum(axis=1)
    units = sample.unit.max() + 1
    by_unit: np.ndarray = np.bincount(sample.unit[sample.here[used]], influence, units)
    by_unit += np.bincount(sample.unit[sample.starts], starts - mean, units) / len(starts)
    # A fit hides a part of each row's error, and all of it where the row is alone in its state.
    freedom = max(float((1 - leverage).sum()), 0.5)
    noise = shares @ np.sqrt(np.square(errors + moved).sum(axis=0) / freedom)
    # One more row might show what is so rare that these have none: a large reward, or an ending.
    ends, squares = sample.known & ~sample.goes_on, np.square(rewards - rewards.mean())
    ending = abs(mean) / (2 if ends.any() else length) * (len(horizon) > 1 and ends[used].sum() < 5)
    large = max(squares @ squares / (squares.sum() or 1), ending**2)
    surprise = large * abs(shares @ paying) ** 3 / length
    doubt = np.zeros(len(ratios))
    doubt[used] = np.sqrt(leverage.clip(min=0) * noise**2 + surprise)
    onward = features @ values[1], features @ (backup @ values[1])
    return Fit(Value(mean, np.r_[by_unit, doubt]), features, blocks @ paying, length, *onward)


def _scaled(features: Matrix, factors: np.ndarray) -> Matrix:
    if isinstance(features, np.ndarray):
        return features * factors[:, None]
    return sparse.diags_array(factors) @ features


def _occupancy(
    features: Matrix, backup: Matrix, sample: Sample, whole: np.ndarray, bounded: bool
) -> tuple[np.ndarray, list[int], np.ndarray, float] | None:
    """Follow the policy's expected features forward. Returns each step's weight, the edges of a few
    blocks of steps, the features' sum in each block, and an episode's length."""
    horizon = whole[:MOST_STEPS].copy()
    edges = np.unique(np.geomspace(1, len(horizon) + 1, 16).round().astype(int) - 1).tolist()
    present = np.asarray(features[sample.starts].mean(axis=0), float)
    dense, forward = isinstance(features, np.ndarray), backup.T
    furthest = np.einsum("ij,ij->i", features, features).max() if dense else 1
    furthest *= 1.01 if bounded else 1e4
    blocks, alive = [], []
    for first, last in pairwise(edges):
        blocks.append(np.zeros_like(present))
        for _ in range(first, last):
            blocks[-1] += present
            alive.append(present[0] if dense else present.sum())
            if present @ present > furthest or not -0.1 < alive[-1] < 1.2:
                return None
            present = forward @ present
        if present @ present < 1e-16:
            break
    edges, horizon = edges[: len(blocks) + 1], horizon[: len(alive)]
    if len(alive) == MOST_STEPS < len(whole) and alive[-1] > 0:
        # The last block stands for the later steps too, in which episodes end at its rate.
        first, rest = edges[-2], whole[MOST_STEPS:]
        rate = min(1, alive[-1] / max(alive[first], 1e-12)) ** (1 / (MOST_STEPS - first))
        horizon[first:] += alive[-1] * (rest @ rate ** np.arange(len(rest))) / sum(alive[first:])
    return horizon, edges, np.stack(blocks, axis=1), max(float(horizon @ alive), 1.0)
