"""Valuing any policy by a log."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qlearn.logs.judging import fqe
from qlearn.logs.judging.states import States
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import (
    distinct,
    explained,
    novelty,
    numbered,
    p_value,
    residuals,
)


class Value(NamedTuple):
    """A policy's mean return, or the difference of two."""

    mean: float
    influence: np.ndarray  # of independent parts of the log; the squares sum to the variance
    unsupported: float = 0  # the share of its decisions that the log has no like of
    slack: float = 0  # how far those, and the fit's own faults, could move the mean

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.influence))

    def over(self, other: "Value") -> "Value":
        """The gain, paired: what moves both alike is no error of it."""
        unsupported, slack = max(self.unsupported, other.unsupported), self.slack + other.slack
        return Value(self.mean - other.mean, self.influence - other.influence, unsupported, slack)


class Evidence(States):
    @classmethod
    def of(cls, data: Decisions) -> "Evidence":
        """The same one for as long as the log lives, so that its models are fitted once."""
        if "evidence" not in data.kept:
            data.kept["evidence"] = cls(data)
        return data.kept["evidence"]

    @cached_property
    def horizon(self) -> np.ndarray:
        """The weight of each step's reward. Where some episodes end and others are censored, what
        keeps an episode going counts to the longest record, and not to where each one stopped."""
        episodes = self.data.episodes
        return np.ones(len(episodes.horizon)) if episodes.is_censored else episodes.horizon

    def value(self, policy: np.ndarray, scored: np.ndarray | None = None) -> Value:
        """`policy` has a row for each of `observations`, with the probability of each of the log's
        actions. What a row lacks of 1 goes to actions that the log never took. Only the outcomes
        of the rows that are `scored` count."""
        scored = np.ones(len(self.rows), bool) if scored is None else scored
        found = self._counted(policy, scored, self.horizon) if self._states is not None else None
        if found is None or not (self.needs_counting or found.unsupported < 0.005):
            fitted = self._fitted(policy, scored, self.horizon)
            found = found if found and found.unsupported <= fitted.unsupported else fitted
        shift = self.misfit
        return found._replace(mean=found.mean + shift, slack=found.slack + abs(shift))

    @cached_property
    def alternatives(self) -> list[tuple[list[str], bool, "Evidence"]]:
        """Columns that may have been filled in after the action, whether they are taken as known
        before it, and the evidence under the other reading."""
        data, found = self.data, []
        if data.set_aside:
            found.append(
                (
                    [c.name for c in data.set_aside],
                    False,
                    Evidence(data, [*self.present, *data.set_aside]),
                )
            )
        # A state that the last action moved was there before this one.
        ordinary = [
            c for c in self.present if c.kind != "date" and not (self.moved or self.needs_counting)
        ]
        outcome, usual = (
            residuals(self.reward, self.action),
            self.action == np.bincount(self.action).argmax(),
        )
        suspects = [
            column.name
            for column, bins in self.choosing.items()
            if column in ordinary
            and (p_value(outcome, bins) < 1e-4 or explained(1.0 * usual, bins) > 0.7)
        ]
        if suspects:
            found.append(
                (suspects, True, Evidence(data, [c for c in self.present if c not in ordinary]))
            )
        return found

    def held_out(self, policy: np.ndarray) -> Value:
        """By the first fold alone, which is the one that makes a run's choices."""
        return self.value(policy, self.fold[self.here] == 0)

    @cached_property
    def logged(self) -> Value:
        """The log's own policy. Its episodes show that directly, unless they stop too soon."""
        if self.data.episodes.is_censored or self.folds.in_pieces:
            own = self._own_policy(self.horizon)
            if own.slack < np.inf:
                return Value(own.mean + self.misfit, own.influence)
        return self._returns

    @cached_property
    def _returns(self) -> Value:
        unit, first = self.sample.unit[self.here], self.step == 0
        if self.folds.in_pieces:
            mean, count = (
                float(self.data.returns.mean()),
                self.data.episodes.count * len(unit) / len(self.data),
            )
            errors = self.reward - self.reward.mean()
        else:
            mean, count = self.reward.sum() / first.sum(), first.sum()
            errors = self.reward - mean * first
        by_unit = np.bincount(unit, errors, self.sample.unit.max() + 1) / count
        return Value(float(mean), np.r_[by_unit, np.zeros(len(unit))])

    @cached_property
    def misfit(self) -> float:
        """The check: the log's own policy must get the logged return. This is what it lacks of
        that, beyond noise."""
        if not self.sequential or self.folds.in_pieces:
            return 0.0
        gap = self._returns.over(self._own_policy(self.data.episodes.horizon))
        return float(np.sign(gap.mean) * max(abs(gap.mean) - 3 * gap.error, 0))

    def _own_policy(self, horizon: np.ndarray) -> Value:
        fit = self.own_fit(horizon)
        return Value(fit.mean, fit.influence) if fit else self.unknown

    def own_fit(self, horizon: np.ndarray, by_step: bool = True) -> fqe.Fit | None:
        """Of the log's own policy."""
        ratios = np.ones(len(self.rows))
        if self._states is not None:
            return fqe.evaluate(
                self._indicators(self._states, ratios)[0], ratios, self.reward, self.sample, horizon
            )
        features = self.features(self.behaviour, len(ratios), by_step)
        return next(self._fits(features, ratios, self.reward, horizon), (None,))[0]

    def _fits(self, features: np.ndarray, *how: np.ndarray) -> Iterator[tuple[fqe.Fit, np.ndarray]]:
        """With ever fewer features, since values that must travel through them may diverge."""
        ratios, rewards, horizon = how
        for halvings in range(5):
            some = features[:, : max(1, features.shape[1] >> halvings)]
            if fit := fqe.evaluate(some, ratios, rewards, self.sample, horizon):
                yield fit, some

    @property
    def unknown(self) -> Value:
        return self._returns._replace(unsupported=1.0, slack=np.inf)

    @cached_property
    def _states(self) -> np.ndarray | None:
        """A number for each observation, if they repeat enough to be counted."""
        if not (self.needs_counting or self.repeating):
            return None
        values = self.values[:, [self.columns.index(column) for column in self.relevant]]
        most = 0.8 if self.needs_counting and len(self.relevant) == len(self.data.columns) else 0.02
        return numbered(values) if novelty(values[self.here]) < most else None

    def _indicators(
        self, states: np.ndarray, ratios: np.ndarray
    ) -> tuple[fqe.Features, np.ndarray]:
        """Also says which observations are in a state of which nothing is known. The commonest
        state stands in for those."""
        weights = np.bincount(states[self.here], (ratios > 0) & self.shown, states.max() + 1)
        blank = weights[states] == 0
        cells = np.ones(len(states)), np.where(blank, weights.argmax(), states)
        return sparse.csr_array((*cells, np.arange(len(states) + 1))), blank

    @cached_property
    def shown(self) -> np.ndarray:
        """The rows that show all that matters of what their action did."""
        return self.sample.known | self.ended & (self.data.episodes.timed or not self.sequential)

    def _counted(self, policy: np.ndarray, scored: np.ndarray, horizon: np.ndarray) -> Value:
        states, here, count = self._states, self.here, policy.shape[1]
        assert states is not None
        choice = numbered(policy)
        for column in self.data.past:  # a policy that reads the past makes that a part of the state
            finer = numbered(states, self.cells(column))
            split = distinct(states, self.fold, choice) > distinct(states, self.fold)
            if split and distinct(finer, self.fold, choice) == distinct(finer, self.fold):
                states = finer
        state, size = states[here], states.max() + 1
        given = self.data.propensity
        weights = scored / (1 if given is None else given[self.rows])
        pair = state * count + self.action
        seen = np.bincount(pair, scored & self.shown, size * count).reshape(size, count) > 0
        wanted = policy[here] * seen[state]
        share = wanted[np.arange(len(here)), self.action] * weights
        share /= np.bincount(pair, weights)[pair].clip(min=1e-12)
        # Where the log never does as the policy would, the fit does as the log did.
        rows, total = (np.bincount(state, x, size)[state] for x in (scored, share))
        covered = np.bincount(state, wanted.sum(axis=1, dtype=float) * scored, size)[state]
        lacking = (1 - (total > 0) * covered / rows.clip(min=1)).round(5)
        ratios = (1 - lacking) * share * rows / total.clip(min=1e-12) + lacking * scored
        features, blank = self._indicators(states, ratios)
        ratios[blank[here]] = 0
        lacking = lacking * ~blank[here] + blank[self.sample.after] * self.sample.goes_on
        fit = fqe.evaluate(features, ratios, self.reward, self.sample, horizon)
        return self._value(fit, features, ratios, lacking, blank[self.sample.starts].mean())

    def _fitted(self, policy: np.ndarray, scored: np.ndarray, horizon: np.ndarray) -> Value:
        policy = policy * self.supported
        lacking = (1 - policy.sum(axis=1, dtype=float)).round(5)
        ratios = policy[self.here, self.action] / self.propensity + lacking[self.here]
        ratios = np.minimum(ratios, max(100, len(ratios) ** 0.5))  # or one row could decide all
        # The ratios average 1 where the log takes all of the policy's actions at times.
        missed = max(0.0, 1 - ratios.mean() - 3 * ratios.std() / len(ratios) ** 0.5)
        policy, ratios = policy + lacking[:, None] * self.behaviour, ratios * scored
        # The trees' prediction for the policy, corrected by their error on the logged action.
        means = self.rewards[self.here]
        rewards = (
            self.reward
            - means[np.arange(len(means)), self.action]
            + (policy[self.here] * means).sum(axis=1)
        )
        rewards = np.where(ratios > 0, rewards, self.reward)
        features = self.features(policy, ratios.sum() ** 2 / max(ratios @ ratios, 1e-12))
        # Where actions move the state, how far two fits disagree counts as error.
        fits = list(islice(self._fits(features, ratios, rewards, horizon), 1 + self.moved))
        if len(fits) <= self.moved:
            return self.unknown
        found = self._value(*fits[0], ratios, lacking[self.here] + missed, 0)
        gap = abs(fits[0][0].mean - fits[-1][0].mean)
        return found._replace(slack=found.slack + gap / 2)

    def _value(
        self,
        fit: fqe.Fit | None,
        features: fqe.Features,
        ratios: np.ndarray,
        lacking: np.ndarray,
        met: float,
    ) -> Value:
        """`lacking` is each row's probability that the policy does there what the log never does.
        It has `met` so many other such decisions in an episode."""
        if fit is None:
            return self.unknown
        if lacking.any():
            regression = fqe.Regression(features[self.here].astype(float), np.ones(len(lacking)))
            met += max(0.0, float(fit.visits @ regression.fit(lacking)))
        # Each may change as much as the log's other actions do.
        sample = self.sample
        outcomes = self.reward + sample.goes_on * fit.later[sample.after]
        used = ratios > 0
        mean = (
            fqe.Regression(features[self.here[used]].astype(float), ratios[used]).fit(
                outcomes[used]
            )
            if met
            else None
        )
        at_stake = float(np.ptp(outcomes) + np.ptp(self.reward) * self.sequential)
        if mean is not None and min((sample.known & ~used).sum(), (sample.known & used).sum()) >= 5:
            errors = outcomes - features[self.here] @ mean
            size = np.square(errors[sample.known & ~used]).mean()
            at_stake = float(np.sqrt(max(size - errors[sample.known & used].var(), size / 10)))
        return Value(fit.mean, fit.influence, min(1.0, met / fit.length), met * at_stake)
