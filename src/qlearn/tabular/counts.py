"""A model made by counting what was seen, and planning on it."""

from typing import NamedTuple

import numpy as np

from qlearn.tabular.kernel import counted
from qlearn.tabular.kernel.records import DELAY_COST

CAUTION = 30.0  # visits, after which a value's lead over its state's mean is half believed
_LEAST_EVIDENCE = 10  # episodes before and visits after, to tell that a pair has changed
_OUTLIER = 1000.0  # times the median variance
_CHANGE = 6.0  # standard errors


class Outcomes(NamedTuple):
    """Columns, with an entry for each outcome. A pair's number is `row * actions + action`."""

    pairs: np.ndarray
    next_states: np.ndarray
    discounts: np.ndarray  # 1, 0 after a termination, or -1 where the turn passes
    counts: np.ndarray
    rewards: np.ndarray  # the mean
    squares: np.ndarray  # of the rewards' differences from that, summed

    def where(self, kept: np.ndarray) -> "Outcomes":
        return Outcomes(*(column[kept] for column in self))


class Targets(NamedTuple):
    """Columns, with an entry for each pair that was tried."""

    pairs: np.ndarray
    visits: np.ndarray
    means: np.ndarray
    variances: np.ndarray


class CountedModel:
    def __init__(self) -> None:
        whole, real = np.empty(0, np.int64), np.empty(0)
        self.outcomes = Outcomes(whole, whole, whole, real, real, real)  # sorted by pair
        self.noise = 0.0  # the standard deviation of a greedy action's target, at the last plan

    def __len__(self) -> int:
        return len(self.outcomes.pairs)

    def add(
        self,
        pairs: np.ndarray,
        rewards: np.ndarray,
        discounts: np.ndarray,
        next_states: np.ndarray,
        counts: np.ndarray | None = None,
    ) -> None:
        counts = np.ones(len(pairs)) if counts is None else counts.astype(float)
        whole = (column.astype(np.int64) for column in (pairs, next_states, discounts))
        pairs, next_states, discounts = whole
        self._merge(Outcomes(pairs, next_states, discounts, counts, rewards, np.zeros(len(pairs))))

    def update(
        self, later: "CountedModel", q: np.ndarray, gamma: float, episodes: tuple[float, float]
    ) -> None:
        """Add later counts. Where they show that a pair's outcomes have changed, as when the user
        has altered the environment, its earlier ones are dropped. Luck may last for an episode,
        so each side has no more independent samples than it has `episodes`."""
        values = state_values(q)
        old, new = self._targets(values, gamma), later._targets(values, gamma)
        pairs, i, j = np.intersect1d(old.pairs, new.pairs, assume_unique=True, return_indices=True)
        variance = np.maximum(old.variances[i], new.variances[j])
        before, after = map(np.minimum, (old.visits[i], new.visits[j]), episodes)
        noise = np.sqrt(variance * (1 / before + 1 / after))
        gap = abs(old.means[i] - new.means[j])
        changed = gap > _CHANGE * noise + 1e-9 * abs(old.means[i])
        changed &= np.minimum(before, new.visits[j]) >= _LEAST_EVIDENCE
        if changed.any():
            self.outcomes = self.outcomes.where(~np.isin(self.outcomes.pairs, pairs[changed]))
        self._merge(later.outcomes)

    def visits(self, shape: tuple[int, ...]) -> np.ndarray:
        size = shape[0] * shape[1]
        return np.bincount(self.outcomes.pairs, self.outcomes.counts, size).reshape(shape)

    def plan(
        self,
        q: np.ndarray,
        gamma: float,
        backups: float = 1e8,
        caution: float | None = None,
        kept: np.ndarray | None = None,
    ) -> None:
        """Improve `q` in place by value iteration, with about so many backups of an outcome.

        With no `caution`, each state gets as much as its noise calls for, up to CAUTION.
        The pairs that are `kept` keep their values, which count in their states' maximum. Other
        pairs that were never tried don't count, and end up no better than the worst that was.
        """
        model = self
        if kept is not None and kept.any():
            model = CountedModel()
            model.outcomes = self.outcomes.where(~kept.ravel()[self.outcomes.pairs])
        if not len(model):
            return
        floors = (
            np.full(len(q), -np.inf) if kept is None else np.where(kept, q, -np.inf).max(axis=1)
        )
        # The noise is measured by the values, so a first plan is made twice.
        for _ in range(1 if q[q > -np.inf].any() else 2):
            targets = model._targets(state_values(q), gamma)
            self.noise = _noise(targets, q)
            model._improve(q, targets, floors, gamma, backups, caution, self.noise)
        tried = np.zeros(q.shape, bool)
        tried.flat[targets.pairs] = True
        worst = np.where(tried, q, np.inf).min(axis=1, keepdims=True)
        np.minimum(q, worst, out=q, where=~tried if kept is None else ~(tried | kept))

    def _merge(self, more: Outcomes) -> None:
        if not len(more.pairs):
            return
        columns = zip(self.outcomes, more, strict=True)
        both = Outcomes(*map(np.concatenate, columns)) if len(self) else more
        keys = (both.pairs * (both.next_states.max() + 1) + both.next_states) * 3 + both.discounts
        order = keys.argsort()
        firsts = _firsts(keys[order])
        sums = _pooled(both.counts[order], both.rewards[order], both.squares[order], firsts)
        self.outcomes = Outcomes(*both.where(order[firsts])[:3], *sums)

    def _targets(self, values: np.ndarray, gamma: float) -> Targets:
        outcomes, firsts = self.outcomes, _firsts(self.outcomes.pairs)
        targets = outcomes.rewards + gamma * outcomes.discounts * values[outcomes.next_states]
        visits, means, squares = _pooled(outcomes.counts, targets, outcomes.squares, firsts)
        return Targets(outcomes.pairs[firsts], visits, means, squares / np.maximum(visits - 1, 1))

    def _improve(
        self,
        q: np.ndarray,
        targets: Targets,
        floors: np.ndarray,
        gamma: float,
        backups: float,
        caution: float | None,
        noise: float,
    ) -> None:
        outcomes, firsts = self.outcomes, _firsts(self.outcomes.pairs)
        tried, visits = targets.pairs, targets.visits
        pairs = np.zeros(len(tried) + 1, counted.TRIED)
        pairs["first"], pairs["visits"][:-1] = np.append(firsts, len(self)), visits
        pairs["variance"][:-1] = targets.variances
        state_firsts = _firsts(tried // q.shape[1])
        left = tried[state_firsts] // q.shape[1]
        states = np.zeros(len(left) + 1, counted.VISITED)
        states["first"] = np.append(state_firsts, len(tried))
        states["state"][:-1], states["floor"][:-1] = left, floors[left]
        probabilities = outcomes.counts / np.repeat(visits, np.diff(pairs["first"]))
        weights = probabilities * outcomes.rewards, probabilities * gamma * outcomes.discounts

        most = CAUTION if caution is None else float(caution)
        sweeps = int(np.clip(backups / len(self), 2, 1e5))

        def settles(values: np.ndarray) -> bool:
            how = DELAY_COST * (gamma == 1), most, caution is None, noise, sweeps
            return counted.improve(states, pairs, (outcomes.next_states, *weights), values, *how)

        # A loop that costs nothing keeps any value that it was ever given, however wrong. Values
        # that come up from below don't have that fault.
        values, from_below = state_values(q), state_values(q)
        from_below[left] = np.minimum(values[left], values[left] / 2)
        free_loops = gamma > 0.999 and ((outcomes.rewards == 0) & (outcomes.discounts > 0)).any()
        if not (free_loops and settles(from_below)):
            settles(values)
        q.flat[tried] = pairs["value"][:-1]


def state_values(q: np.ndarray) -> np.ndarray:
    best = q.max(axis=1)
    return np.where(best > -np.inf, best, 0)


def _noise(found: Targets, q: np.ndarray) -> float:
    """Over the greedy actions alone, so that no penalty on another can move it, and with a limit on
    each, so that no trap which the policy keeps out of can."""
    states, values = found.pairs // q.shape[1], q.flat[found.pairs]
    best = np.full(len(q), -np.inf)
    np.maximum.at(best, states, values)
    greedy = (values == best[states]) & (found.visits > 1)
    if not greedy.any():
        return 0.0
    variances, visits = found.variances[greedy], found.visits[greedy]
    median = np.quantile(variances, 0.5, weights=visits, method="inverted_cdf")
    return float(np.average(np.minimum(variances, _OUTLIER * median), weights=visits)) ** 0.5


def _firsts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


def _pooled(
    counts: np.ndarray, means: np.ndarray, squares: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean and summed squares of each run of groups. Working from each run's first mean
    makes them exact where all its means are equal."""
    if not len(firsts):
        return counts, means, squares
    gaps = means - np.repeat(means[firsts], np.diff(firsts, append=len(means)))
    total = np.add.reduceat(counts, firsts)
    shift = np.add.reduceat(counts * gaps, firsts) / total
    scatter = np.add.reduceat(squares + counts * gaps**2, firsts) - total * shift**2
    return total, means[firsts] + shift, np.maximum(scatter, 0)
