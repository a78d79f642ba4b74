"""Some episodes of a log, made ready to value any policy by."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qlearn.logs.judging import features as featuring
from qlearn.logs.judging import fqe
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT

MOST_UNSUPPORTED = 0.15  # the share of a policy's decisions, beyond which the log can't tell
_FITS = 3  # with other random features each; how far they disagree counts as error
_MOST_FEATURES, _MOST_CELLS = 200, 6_000_000


class Value(NamedTuple):
    """A policy's mean return, as one set of episodes shows it."""

    mean: float
    variance: float
    unsupported: float  # the share of its decisions that the log has no like of
    slack: float  # how far those could move the mean
    correction: float  # what the doubly robust estimate adds to the mean
    correction_variance: float

    @classmethod
    def unknown(cls, data: Decisions) -> "Value":
        return cls(float(data.returns.mean()), 0.0, 1.0, np.inf, 0.0, np.inf)


class Evidence:
    def __init__(
        self, data: Decisions, rows: np.ndarray, seed: int, choosing: bool = False
    ) -> None:
        """`choosing` among policies would seek out the fit's errors, and so allows fewer."""
        episodes = data.episodes
        self.data, self.rows, self._seed, self._choosing = data, rows, seed, choosing
        following, step = episodes.next[rows], episodes.step[rows]
        goes_on = following != NO_NEXT
        starts = rows[step == 0]
        if len(starts) < 10:  # these may be pieces of a few long episodes
            starts = np.flatnonzero(episodes.step == 0)[:100]
        after = np.where(goes_on, following, rows)
        #: The observations on which a policy must be asked for its actions.
        self.observations, places = np.unique(np.r_[rows, after, starts], return_inverse=True)
        here, after, starts = np.split(places, [len(rows), 2 * len(rows)])
        self.sample = fqe.Sample(
            here=here,
            after=after,
            goes_on=goes_on,
            known=goes_on | episodes.terminated[rows],
            reward=data.reward[rows],
            step=step,
            episode=np.unique(episodes.number[rows], return_inverse=True)[1],
            starts=starts,
            horizon=episodes.horizon,
        )
        self._actions = data.action[rows]
        self._values, self._columns = data.values[self.observations], list(data.columns)
        if episodes.timed:
            steps = np.zeros(len(self.observations), np.float32)
            steps[after], steps[here] = step + 1, step
            self._values = np.column_stack(
                [self._values, steps, steps == len(episodes.horizon) - 1]
            )
            self._columns += [Column("step", "number"), Column("last step", "flag")]

    def value(self, policy: np.ndarray) -> Value:
        """`policy` has a row for each of `observations`, with the probability of each of the log's
        actions. What a row lacks of 1 goes to actions that the log never took."""
        if self.needs_counting:
            return self._counted(policy)
        counted = self._counted(policy) if self._novelty < 0.2 else None
        if counted and counted.unsupported < MOST_UNSUPPORTED / 3:
            return counted
        fitted = self._fitted(policy)
        return counted if counted and counted.unsupported <= fitted.unsupported else fitted

    @cached_property
    def needs_counting(self) -> bool:
        """Whether states repeat, and nothing can be interpolated between them. A smooth fit would
        miss the one wrong move that leaves a policy stuck, and credit it with the log's success."""
        if len(self.sample.horizon) == 1 or self._novelty >= 0.8:
            return False
        is_puzzle = self._prior < 0.05  # an action's outcome is all but certain
        if is_puzzle and (self._choosing or self.exploration < 0.25):
            return True
        # One column of whole numbers may be codes.
        codes = len(self.data.columns) == 1 and not (self._values[:, 0] % 1 > 0).any()
        # And where the log's choices change from state to state, what they earn will too.
        return (codes and self._novelty < 0.5) or self._worth < 1

    @cached_property
    def _novelty(self) -> float:
        return featuring.novelty(self._states[self.sample.here])

    @cached_property
    def _states(self) -> np.ndarray:
        return featuring.state_numbers(self._values)

    @cached_property
    def _prior(self) -> float:
        """About one row, or none, by how often a state and an action lead somewhere new."""
        sample, states = self.sample, self._states
        pair = (states[sample.here] * len(self.data.actions) + self._actions)[sample.known]
        after = np.where(sample.goes_on, states[sample.after], len(states))[sample.known]
        pairs, outcomes = len(np.unique(pair)), len(np.unique(pair * (len(states) + 1) + after))
        return (outcomes - pairs) / max(min((len(pair) - pairs) / 2, outcomes), 1)

    def _counted(self, policy: np.ndarray) -> Value:
        sample, states, actions = self.sample, self._states, self._actions
        count, state = states.max() + 1, states[sample.here]
        logged = self.data.propensity
        weights = np.ones(len(state)) if logged is None else 1 / logged[self.rows]
        pair = np.unique(state * policy.shape[1] + actions, return_inverse=True)[1]
        rows_in_state = np.bincount(state, minlength=count)
        wanted = np.bincount(pair, policy[sample.here, actions]) / np.bincount(pair)
        wanted *= np.bincount(pair, sample.known) > 0
        # One row that happens to lead back to its own state would trap the fit there for ever. So
        # unless outcomes are regular, each pair gets a part of a row of the log's own behaviour.
        borrowed = wanted * self._prior / (np.bincount(pair) + self._prior)
        wanted -= borrowed
        share = wanted[pair] * weights / np.bincount(pair, weights)[pair]
        # Where the log never does as the policy would, the fit does as the log did.
        lacking = 1 - np.bincount(state, share, count)[state]
        lacking[lacking < 1e-5] = 0
        ratios = share * rows_in_state[state] + lacking
        # A state of which nothing is known stands in for the commonest.
        blank = np.bincount(state, sample.known, count) == 0
        merged = np.where(blank[states], rows_in_state.argmax(), states)
        ratios[blank[state]] = 0
        if (known := ~blank[states[sample.starts]]).any():  # some may be other episodes' starts
            sample = replace(sample, starts=sample.starts[known])
        features = sparse.csr_array(
            (np.ones(len(states)), merged, np.arange(len(states) + 1)), shape=(len(states), count)
        )
        shrunk = np.bincount(state, (borrowed / np.bincount(pair))[pair], count)[state]
        lacking = (lacking - shrunk).clip(min=0) * ~blank[state] + blank[
            states[sample.after]
        ] * sample.goes_on
        fit = fqe.evaluate(features, ratios, sample)
        return self._pooled([(features, fit)] if fit else [], lacking, shrunk)

    @cached_property
    def _inputs(self) -> np.ndarray:
        return featuring.inputs(self._values, self._columns, np.random.default_rng(self._seed))

    @cached_property
    def behaviour(self) -> np.ndarray:
        """For each row, the fitted probability with which the log takes each action."""
        states = self._states[self.sample.here]
        return featuring.with_counts(self._smooth_behaviour, self._worth, states, self._actions)

    @property
    def exploration(self) -> float:
        """The epsilon of an epsilon-greedy policy that varies its actions as much as the log."""
        others = 1 - self.behaviour.max(axis=1).mean(dtype=float)
        return float(others / max(1 - 1 / len(self.data.actions), 0.5))

    @cached_property
    def _worth(self) -> float:
        states = self._states[self.sample.here]
        return featuring.worth_in_rows(self._smooth_behaviour, states, self._actions)

    @cached_property
    def _smooth_behaviour(self) -> np.ndarray:
        data, rows = self.data, self.rows
        count = min(
            _MOST_FEATURES // 2, len(rows) // (20 * len(data.actions)), _MOST_CELLS // len(rows)
        )
        rng = np.random.default_rng(self._seed)
        features = featuring.random_features(self._inputs[self.sample.here], count, rng)
        legal = None if data.legal is None else data.legal[rows]
        return featuring.fitted_propensities(features, self._actions, len(data.actions), legal)

    def _fitted(self, policy: np.ndarray) -> Value:
        sample, logged, every = self.sample, self.data.propensity, np.arange(len(self.rows))
        wanted = policy[sample.here]
        if logged is None:
            wanted = wanted * (self.behaviour >= min(0.01, 0.1 / policy.shape[1]))
        propensity = self.behaviour[every, self._actions] if logged is None else logged[self.rows]
        lacking = 1 - wanted.sum(axis=1, dtype=float)
        lacking[lacking < 1e-5] = 0
        ratios = wanted[every, self._actions] / np.maximum(propensity, 1e-12) + lacking
        ratios = np.minimum(ratios, max(100, len(ratios) ** 0.5))  # or one row could decide all
        # The ratios average 1 where the log takes all of the policy's actions at times.
        missed = max(0.0, 1 - ratios.mean() - 2 * ratios.std() / len(ratios) ** 0.5)
        varying = policy[:, policy.std(axis=0) > 0.1]
        inputs = np.column_stack([self._inputs, varying - varying.mean(axis=0)])
        effective = ratios.sum() ** 2 / max(np.square(ratios).sum(), 1e-12)
        if inputs.shape[1] > effective / 3:  # too few rows for these, so keep the first
            inputs = inputs[:, : int(effective / 3)]
        count = min(_MOST_FEATURES, int(effective / 10), _MOST_CELLS // len(inputs))
        rng = np.random.default_rng(self._seed)
        # For single decisions, the weights make a wrong fit right on average.
        wanted_fits = _FITS if len(sample.horizon) > 1 else 1
        fits: list[tuple[fqe.Features, fqe.Fit]] = []
        for attempt in range(3 * _FITS):  # fewer features are less apt to diverge
            features = featuring.random_features(inputs, count >> (attempt - len(fits)) // 2, rng)
            if fit := fqe.evaluate(features, ratios, sample):
                fits.append((features, fit))
            if len(fits) == wanted_fits:
                break
        return self._pooled(
            fits if 2 * len(fits) > wanted_fits else [], lacking + missed, np.zeros(len(lacking))
        )

    def _pooled(
        self, sound: list[tuple[fqe.Features, fqe.Fit]], lacking: np.ndarray, shrunk: np.ndarray
    ) -> Value:
        """`lacking` is each row's probability that the policy does there what the log never does,
        and `shrunk` that the fit follows the log there although it need not."""
        if not sound:
            return Value.unknown(self.data)
        fits, (features, first) = [fit for _, fit in sound], sound[0]
        met = borrowed = 0.0  # decisions in an episode
        if lacking.any() or shrunk.any():
            regression = fqe.Regression(features[self.sample.here], np.ones(len(lacking)))
            met, borrowed = (first.visits @ regression.fit(np.c_[lacking, shrunk])).clip(min=0)
        means = np.array([fit.mean for fit in fits])
        disagreement = means.var(ddof=1) if len(fits) > 1 else 0
        return Value(
            mean=float(means.mean()),
            variance=float(np.mean([fit.variance for fit in fits]) + disagreement),
            unsupported=min(1.0, float(met / first.length)),
            slack=float(met * first.at_stake + borrowed * first.advantage),
            correction=float(np.mean([fit.correction for fit in fits])),
            correction_variance=float(np.mean([fit.correction_variance for fit in fits])),
        )
