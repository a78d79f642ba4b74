"""Valuing any policy by a log."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from scipy import sparse

from qlearn.logs.judging import fqe
from qlearn.logs.judging.features import Features
from qlearn.logs.judging.fqe import Value
from qlearn.logs.judging.states import States
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import distinct, novelty, numbered, standardised

DECAYS = 0.6, 0.97  # at which an action's effect on later rewards is looked for


class Evidence(States):
    @classmethod
    def of(cls, data: Decisions) -> "Evidence":
        """The same one for as long as the log lives, so that its models are fitted once."""
        if cls not in data.kept:
            data.kept[cls] = cls(data)
        return data.kept[cls]

    @cached_property
    def features(self) -> Features:
        return Features(self)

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
        found = None if self._states is None else self._counted(self._states, policy, scored)
        if found is None or not (self.needs_counting or found.unsupported < 0.005):
            fitted = self._fitted(policy, scored)
            found = found if found and found.unsupported <= fitted.unsupported else fitted
        return found._replace(mean=found.mean + self.misfit, slack=found.slack + abs(self.misfit))

    def held_out(self, policy: np.ndarray) -> Value:
        """By the first fold alone, which is the one that makes a run's choices."""
        return self.value(policy, self.fold[self.here] == 0)

    @cached_property
    def logged(self) -> Value:
        """The log's own policy. Its episodes show that directly, unless they stop too soon."""
        if (self.data.episodes.is_censored or self.in_pieces) and (fit := self.own(self.horizon)):
            return fit.value._replace(mean=fit.value.mean + self.misfit)
        first, mean = 1.0 * (self.step == 0), self.reward.sum() / max((self.step == 0).sum(), 1)
        if self.in_pieces:
            first[:], mean = self.data.episodes.count / len(self.data), self.data.returns.mean()
        return self._observed(float(mean), first)

    def _observed(self, mean: float, first: np.ndarray) -> Value:
        by_unit = self.by_unit(self.reward - mean * first) / first.sum()
        return Value(mean, np.r_[by_unit, np.zeros(len(first))])

    @cached_property
    def misfit(self) -> float:
        """The check that the log's own policy gets the logged return: the gap, beyond noise."""
        fit = self.sequential and not self.in_pieces and self.own(self.data.episodes.horizon)
        if not fit:
            return 0.0
        first = 1.0 * (self.step == 0)
        gap = self._observed(self.reward.sum() / first.sum(), first).over(fit.value)
        return float(np.sign(gap.mean) * max(abs(gap.mean) - 3 * gap.error, 0))

    @property
    def unknown(self) -> Value:
        return self.logged._replace(unsupported=1.0, slack=np.inf)

    def own(self, horizon: np.ndarray, by_step: bool = True) -> fqe.Fit | None:
        """The fit of the log's own policy."""
        how = np.ones(len(self.rows)), self.reward, horizon
        if self._states is not None:
            return fqe.evaluate(self, self._indicators(self._states, how[0])[0], *how)
        features = self.features.of(self.behaviour, len(self.rows), by_step)
        return next(self._fits(features, *how), None)

    def _fits(self, features: np.ndarray, *how: np.ndarray) -> Iterator[fqe.Fit]:
        """With ever fewer features, since values that must travel through them may diverge."""
        widths = (max(1, features.shape[1] >> halvings) for halvings in range(5))
        return filter(None, (fqe.evaluate(self, features[:, :width], *how) for width in widths))

    @cached_property
    def _states(self) -> np.ndarray | None:
        """A number for each observation, if they repeat enough to be counted. Counts can't follow
        an effect that takes some steps and leaves no trace, so they need actions to leave one."""
        if not (self.needs_counting or (self.repeating and (self.moved or not self.sequential))):
            return None
        states = numbered(np.zeros(len(self.fold)), *(self.cells[c] for c in self.relevant))
        if not self.needs_counting:
            return states if self.unshared(states) < 0.02 else None
        most = 0.8 if len(self.relevant) == len(self.data.columns) else 0.02
        return states if novelty(states[self.here]) < most else None

    def _indicators(self, states: np.ndarray, ratios: np.ndarray) -> tuple[fqe.Matrix, np.ndarray]:
        """Also says which observations are in a state of which nothing is known. The commonest
        state stands in for those."""
        weights = np.bincount(states[self.here], (ratios > 0) & self.shown, states.max() + 1)
        blank = weights[states] == 0
        cells = np.ones(len(states)), np.where(blank, weights.argmax(), states)
        return sparse.csr_array((*cells, np.arange(len(states) + 1))), blank

    def _counted(self, states: np.ndarray, policy: np.ndarray, scored: np.ndarray) -> Value:
        here, count, choice = self.here, policy.shape[1], numbered(policy)
        for column in self.data.past:  # a policy that reads the past makes that a part of the state
            finer = numbered(states, self.cells[column])
            split = distinct(states, self.fold, choice) > distinct(states, self.fold)
            if split and distinct(finer, self.fold, choice) == distinct(finer, self.fold):
                states = finer
        state, size = states[here], states.max() + 1
        weights = scored / (1 if self.data.propensity is None else self.propensity)
        pair = state * count + self.action
        seen = np.bincount(pair, scored & self.shown, size * count).reshape(size, count) > 0
        wanted = policy[here] * seen[state]
        share = wanted[np.arange(len(here)), self.action] * weights
        share /= np.bincount(pair, weights)[pair].clip(min=1e-12)
        # Where the log never does as the policy would, the fit does as the log did.
        sums = scored, share, wanted.sum(axis=1, dtype=float) * scored
        rows, total, covered = (np.bincount(state, x, size)[state] for x in sums)
        lacking = (1 - (total > 0) * covered / rows.clip(min=1)).round(5)
        ratios = (1 - lacking) * share * rows / total.clip(min=1e-12) + lacking * scored
        features, blank = self._indicators(states, ratios)
        ratios[blank[here]] = 0
        lacking = lacking * ~blank[here] + blank[self.after] * self.goes_on
        fit = fqe.evaluate(self, features, ratios, self.reward, self.horizon)
        met = blank[self.starts].mean()
        return self._with_gaps(fit, ratios, lacking, met) if fit else self.unknown

    def _fitted(self, policy: np.ndarray, scored: np.ndarray) -> Value:
        policy, taken = policy * self.supported, (self.here, self.action)
        lacking = (1 - policy.sum(axis=1, dtype=float)).round(5)
        every = policy[taken] / self.propensity + lacking[self.here]
        every = np.minimum(every, max(100, len(every) ** 0.5))  # or one row could decide all
        # The ratios average 1 where the log takes all of the policy's actions at times.
        missed = max(0.0, 1 - every.mean() - 3 * every.std() / len(every) ** 0.5)
        policy, ratios = policy + lacking[:, None] * self.behaviour, every * scored
        # The trees' prediction for the policy, corrected by their error on the logged action.
        lead = (policy * self.rewards).sum(axis=1)[self.here] - self.rewards[taken]
        how = ratios, self.reward + lead * (ratios > 0), self.horizon
        features = self.features.of(policy, ratios.sum() ** 2 / max(ratios @ ratios, 1e-12))
        # Where actions move the state, how far two fits disagree counts as error.
        if len(fits := list(islice(self._fits(features, *how), 1 + self.moved))) <= self.moved:
            return self.unknown
        found = self._with_gaps(fits[0], ratios, lacking[self.here] + missed, 0)
        slack, features = abs(found.mean - fits[-1].value.mean) / 2, fits[0].features
        # If the state holds all that matters, it is no news how far earlier actions were the
        # policy's. If that is news, a fit that knows it is right to first order, though less sure.
        for decay in DECAYS * (len(self.horizon) > 2):
            features = np.c_[features, standardised(self.so_far(every - 1, decay), np.inf)]
            if fit := fqe.evaluate(self, features, *how, bounded=False):
                found = found.corrected_by(fit.value)
        return found._replace(slack=found.slack + slack)

    def _with_gaps(
        self, fit: fqe.Fit, ratios: np.ndarray, lacking: np.ndarray, met: float
    ) -> Value:
        """`lacking` is each row's probability that the policy does there what the log never does.
        It has `met` so many other such decisions in an episode. Each may change as much as the
        log's other actions do."""
        if not (met or lacking.any()):
            return fit.value
        here, used = fit.features[self.here].astype(float), ratios > 0
        met += max(0.0, fit.visits @ fqe.Regression(here, np.ones(len(used))).fit(lacking))
        outcomes = self.reward + self.goes_on * fit.later[self.after]
        errors = outcomes - here @ fqe.Regression(here, ratios).fit(outcomes)
        ours, theirs = errors[self.known & used], errors[self.known & ~used]
        at_stake = np.ptp(outcomes) + np.ptp(self.reward) * self.sequential
        if min(len(ours), len(theirs)) >= 5:
            at_stake = max((size := np.square(theirs).mean()) - ours.var(), size / 10) ** 0.5
        return fit.value._replace(unsupported=min(1.0, met / fit.length), slack=met * at_stake)
