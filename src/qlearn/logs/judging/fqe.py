"""Fitted Q evaluation by least squares, over a finite horizon and with no discount.

Only Q(s, policy(s)) is ever needed, so only that is fitted, on the rows where the log did as the
policy would. The fit is linear in fixed features; with one feature for each state it is the
counted model. So each Bellman backup is one product with a matrix, and the estimate is a weighted
sum of rewards, whose standard error follows from the TD errors.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

Features: TypeAlias = np.ndarray | sparse.csr_array  # if dense, the first is a constant

MOST_STEPS = 2000  # of a horizon; the rest is extrapolated
CHECKED_STEPS = 50  # beyond these, no logged episode still follows the policy
_RIDGE = 1.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Logged rows, in order. `here`, `after` and `starts` are indices of observations."""

    here: np.ndarray
    after: np.ndarray  # any index where the episode doesn't go on
    goes_on: np.ndarray
    known: np.ndarray  # whether the log shows what followed
    reward: np.ndarray
    step: np.ndarray
    episode: np.ndarray  # numbered from 0
    starts: np.ndarray
    horizon: np.ndarray  # the weight of each step's reward


class Fit(NamedTuple):
    mean: float
    variance: float
    visits: np.ndarray  # the sum over an episode of the features that the policy meets
    length: float  # of an episode
    advantage: float  # the size of what the log's other actions change, on average
    at_stake: float  # and the size of what any one of them may change
    correction: float  # what the doubly robust estimate adds to `mean`
    correction_variance: float


class Regression:
    """Weighted least squares on fixed features."""

    def __init__(self, features: Features, weights: np.ndarray) -> None:
        self.weighted = _scaled(features, weights)
        gram = features.T @ self.weighted
        if sparse.issparse(gram):
            self.inverse = sparse.diags_array(1 / np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        else:
            ridge = np.r_[1e-9, np.full(len(gram) - 1, _RIDGE)]
            self.inverse = np.linalg.inv(gram + np.diag(ridge))

    def fit(self, targets: Features) -> Features:
        return self.inverse @ (self.weighted.T @ targets)

    def shares(self, features: np.ndarray) -> np.ndarray:
        """The weight of each row's target in the prediction at these features."""
        return self.weighted @ (self.inverse @ features)


def evaluate(features: Features, ratios: np.ndarray, sample: Sample) -> Fit | None:
    """`ratios` are the policy's probability of each row's action over the log's. Returns None if
    the fit diverges, as it may where the policy leaves the data."""
    used = np.flatnonzero(ratios > 0)
    if not len(used):
        return None
    weights, reward, known = (
        ratios[used] / ratios[used].mean(),
        sample.reward[used],
        sample.known[used],
    )
    here = features[sample.here[used]].astype(float)
    after = _scaled(features[sample.after[used]], sample.goes_on[used].astype(float))
    of_rewards = Regression(here, weights)
    of_steps = of_rewards if known.all() else Regression(here, weights * known)
    rewards, backup = of_rewards.fit(reward), of_steps.fit(after)

    occupancy = _occupancy(features, backup, sample)
    if occupancy is None:
        return None
    horizon, edges, blocks, length = occupancy
    middles = [(first + last + 1) // 2 for first, last in pairwise(edges)]
    values = {len(horizon): np.zeros(len(rewards))}  # of what is left from each step on
    latest = values[len(horizon)]
    for step in reversed(range(len(horizon))):
        latest = horizon[step] * rewards + backup @ latest
        if step <= CHECKED_STEPS or step in middles:
            values[step] = latest
    at_starts = features[sample.starts] @ values[0]

    # Each row moves the estimate by its TD error, times its share in the fit.
    leverage = np.asarray(((of_rewards.weighted @ of_rewards.inverse) * here).sum(axis=1))
    freedom = max(float((1 - leverage).sum()), 0.5)
    # These have a column for each block of steps.
    paying = np.array([horizon[first:last].mean() for first, last in pairwise(edges)])
    later = np.stack([values[middle] for middle in middles], axis=1)
    paid = np.outer(reward - here @ rewards, paying)
    moved = (after @ later - here @ (backup @ later)) * known[:, None]
    shares, visits = of_rewards.shares(blocks), blocks @ paying
    influence = (shares * paid + of_steps.shares(blocks) * moved).sum(axis=1)
    noise = shares @ np.sqrt(np.square(paid + moved).sum(axis=0) / freedom)
    by_episode = np.bincount(sample.episode[used], influence)
    variance = max(
        np.square(influence).sum(), np.square(by_episode).sum() * (len(by_episode) >= 20)
    )
    # A row that is alone in its state is fitted exactly, so it gets the others' noise.
    variance += leverage @ np.square(noise) + at_starts.var() / len(at_starts)
    # One more row might show what is so rare that these have none: a large reward, or an ending.
    typical = np.square(shares @ paying).sum() / length
    may_end = (sample.known & ~sample.goes_on).any()
    ending = abs(at_starts.mean()) / (2 if may_end else length) * (len(horizon) > 1)
    surprise = max(np.ptp(sample.reward), ending)
    variance += (typical * surprise) ** 2

    now, later = (features @ values[step].astype(features.dtype) for step in (0, 1))
    errors = sample.reward + sample.goes_on * later[sample.after] - now[sample.here]
    follows = ratios >= 1
    others, own = errors[sample.known & ~follows], errors[sample.known & follows]
    advantage = at_stake = float(np.ptp(now) + np.ptp(sample.reward))
    if min(len(others), len(own)) >= 5:
        advantage, size = float(abs(others.mean())), np.square(others).mean()
        at_stake = max(advantage, float(np.sqrt(max(size - own.var(), size / 10))))
    correction = _doubly_robust(features, values, ratios, sample)
    return Fit(
        float(at_starts.mean()), float(variance), visits, length, advantage, at_stake, *correction
    )


def _scaled(features: Features, factors: np.ndarray) -> Features:
    if isinstance(features, np.ndarray):
        return features * factors[:, None]
    return sparse.diags_array(factors) @ features


def _occupancy(
    features: Features, backup: Features, sample: Sample
) -> tuple[np.ndarray, list[int], np.ndarray, float] | None:
    """Follow the policy's expected features forward. Returns each step's weight, the edges of a few
    blocks of steps, the features' sum in each block, and an episode's length."""
    horizon = sample.horizon[:MOST_STEPS].copy()
    edges = np.unique(np.geomspace(1, len(horizon) + 1, 16).round().astype(int) - 1).tolist()
    present = np.asarray(features[sample.starts].mean(axis=0), float)
    dense, forward = isinstance(features, np.ndarray), backup.T
    furthest = np.einsum("ij,ij->i", features, features).max() if dense else 1
    blocks, alive = [], []
    for first, last in pairwise(edges):
        blocks.append(np.zeros_like(present))
        for _ in range(first, last):
            blocks[-1] += present
            alive.append(present[0] if dense else present.sum())
            if present @ present > 1.01 * furthest or not -0.1 < alive[-1] < 1.2:
                return None
            present = forward @ present
        if present @ present < 1e-16:
            break
    edges, horizon = edges[: len(blocks) + 1], horizon[: len(alive)]
    if len(alive) == MOST_STEPS < len(sample.horizon) and alive[-1] > 0:
        # The last block stands for the later steps too, in which episodes end at its rate.
        first, rest = edges[-2], sample.horizon[MOST_STEPS:]
        rate = min(1, alive[-1] / max(alive[first], 1e-12)) ** (1 / (MOST_STEPS - first))
        horizon[first:] += alive[-1] * (rest @ rate ** np.arange(len(rest))) / sum(alive[first:])
    return horizon, edges, np.stack(blocks, axis=1), max(float(horizon @ alive), 1.0)


def _doubly_robust(
    features: Features, values: dict[int, np.ndarray], ratios: np.ndarray, sample: Sample
) -> tuple[float, float]:
    """The mean over episodes of their importance-weighted TD errors (Jiang and Li, 2016), and that
    mean's variance. It is zero but for noise unless the fit is wrong."""
    rows = np.flatnonzero(sample.step == 0)
    totals, weights, episodes = np.zeros(len(rows)), np.ones(len(rows)), np.arange(len(rows))
    steps = np.append(sample.step, 0)
    for step in range(min(CHECKED_STEPS, max(values))):
        weights = weights * ratios[rows]
        rows, episodes, weights = rows[weights > 0], episodes[weights > 0], weights[weights > 0]
        errors = (
            sample.reward[rows] - features[sample.here[rows]] @ values[step] / sample.horizon[step]
        )
        more = steps[rows + 1] == step + 1
        if more.any():
            later = features[sample.after[rows[more]]] @ values[step + 1]
            errors[more] += later / sample.horizon[step + 1]
        totals[episodes] += weights * errors
        rows, episodes, weights = rows[more] + 1, episodes[more], weights[more]
    if len(totals) < 10:
        return 0.0, np.inf
    return float(totals.mean()), float(totals.var() / len(totals))
