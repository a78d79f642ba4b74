"""What each action would have earned on each row, and the few rules that follow from that."""

import itertools
from functools import cached_property

import numpy as np

from qlearn.logs.judging import fqe, models
from qlearn.logs.judging.evidence import DECAYS, Evidence
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import (
    binned,
    numbered,
    p_value,
    residuals,
    standardised,
    thinned,
)
from qlearn.logs.rules import tree

_DEPTH = 3
_MOST_PAIRED = 30  # columns
_MOST_ROWS = 100_000  # that a tree is grown on


class Scores:
    """For the rows of a log's evidence. A row's `outcome` is its reward and the discounted value
    of what followed, if the log's own policy goes on from there. Its `baseline` is what was to be
    expected before the action, and `advantages` has each action's doubly robust lead over that."""

    def __init__(self, evidence: Evidence, gamma: float) -> None:
        self.evidence, here, action = evidence, evidence.here, evidence.action
        self.columns = [*evidence.data.columns, *evidence.data.past]
        self.values = evidence.data.read(self.columns, evidence.rows)
        later, surprise = _later_values(evidence, gamma)
        #: The rows whose outcome is known. A censored one's isn't, if what follows matters.
        self.known = evidence.shown | (not surprise.any())
        every, means = np.arange(len(here)), evidence.rewards[here] + later[:, None]
        self.outcome = evidence.reward + later + surprise
        self.baseline = (evidence.behaviour[here] * means).sum(axis=1)
        errors = self.outcome - means[every, action]
        self.advantages = means - self.baseline[:, None]
        # An action that the log doesn't take somewhere must not be recommended there.
        self.advantages[~evidence.supported[here]] = -(self.outcome.std() or 1)
        self._expected = self.advantages.copy()
        least = 1 / max(100, len(here) ** 0.5)  # or one row could decide all
        self.advantages[every, action] += errors / evidence.propensity.clip(min=least)
        self._trees: dict[bytes, tree.Tree] = {}

    @classmethod
    def of(cls, data: Decisions, gamma: float) -> "Scores":
        if (cls, gamma) not in data.kept:
            data.kept[cls, gamma] = cls(Evidence.of(data), gamma)
        return data.kept[cls, gamma]

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The places of those of the log's rows that have scores."""
        return np.flatnonzero(np.isin(self.evidence.rows, rows) & self.known)

    @cached_property
    def cautious(self) -> np.ndarray:
        """An action pays for the standard error by which it is less sure than the surest."""
        errors = (self.advantages - self._expected).std(axis=0) / len(self.advantages) ** 0.5
        surest = errors[np.bincount(self.evidence.action).argmax()]
        return self.advantages - (errors - surest).clip(min=0)

    def rules(self, rows: np.ndarray) -> tree.Tree:
        """The best fixed action, but for where these rows clearly show that another is better."""
        some = self.among(rows)
        some = some[thinned(len(some), _MOST_ROWS)]
        if (key := some[:: 1 + len(some) // 100].tobytes()) not in self._trees:
            units = self.evidence.unit[self.evidence.here[some]]
            grower = tree.Grower(self.values[some], self.columns, self.cautious[some], units)
            self._trees[key] = grower.grow(_DEPTH)
        return self._trees[key]

    def splits(self, rows: np.ndarray) -> dict[Column, list[float]]:
        """The columns of those rules, each with its thresholds."""
        every = {split for path, _ in tree.leaves(self.rules(rows)) for split, _ in path}
        return {
            self.columns[i]: sorted(
                float(np.float32(s.below)) for s in every if s.column == i and s.below is not None
            )
            for i in {split.column for split in every}
        }

    def promise(self, rows: np.ndarray) -> float:
        """By how many standard errors a cross-fitted smooth policy beats the rules, or minus
        infinity if it hardly differs. It is the better of the trees' and a ridge regression's."""
        evidence, some = self.evidence, self.among(rows)[:_MOST_ROWS]
        scores, here = self.cautious[some], evidence.here[some]
        inputs = evidence.inputs(evidence.data.columns)[here]
        inputs = np.column_stack([np.ones(len(here)), *map(standardised, inputs.T)])
        linear, fold = np.zeros_like(scores), evidence.fold[here]
        for inside in (fold == each for each in np.unique(fold)):
            linear[inside] = inputs[inside] @ fqe.Regression(inputs, 1.0 * ~inside).fit(scores)
        usual, found = tree.actions(self.rules(rows), self.values[some]), [-np.inf]
        for chosen in (linear.argmax(axis=1), self._expected[some].argmax(axis=1)):
            gains = np.diff(np.take_along_axis(scores, np.c_[usual, chosen], axis=1))[:, 0]
            error = np.linalg.norm(np.bincount(evidence.unit[here], gains))
            found += [gains.sum() / error] if error and (chosen != usual).mean() > 0.03 else []
        return float(max(found))

    def modifiers(self, rows: np.ndarray) -> set[Column]:
        """The columns that seem to bear on which action is best, alone or in pairs."""
        some, own = self.among(rows)[:_MOST_ROWS], self.evidence.data.columns
        common = np.argsort(-np.bincount(self.evidence.action))[: models.MOST_LEVELS]
        scores, found = self.advantages[some][:, common], set(self.splits(rows))
        scores = scores - scores.mean(axis=1, keepdims=True)
        bins = [
            binned(cells, 32 if c.kind == "category" else 4)
            for c, cells in zip(own, self.values[some].T, strict=False)
        ]

        def tells(groups: np.ndarray, errors: np.ndarray, tests: int) -> bool:
            return min(p_value(x, groups) for x in errors.T) * len(common) * tests**0.5 < 0.1

        scores -= scores.mean(axis=0)
        found |= {c for c, each in zip(own, bins, strict=True) if tells(each, scores, len(own))}
        if len(own) <= _MOST_PAIRED:  # some columns matter only together
            for i, j in itertools.combinations(range(len(own)), 2):
                alone = np.column_stack(
                    [residuals(residuals(x, bins[i]), bins[j]) for x in scores.T]
                )
                if tells(bins[i] * (bins[j].max() + 1) + bins[j], alone, len(own) ** 4):
                    found |= {own[i], own[j]}
        return found


def _later_values(evidence: Evidence, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """What each row could expect after its reward, and how much more it got. Where actions show no
    bearing on that, it is only noise, and is left out."""
    here, action, known = evidence.here, evidence.action, evidence.known
    steps = len(evidence.horizon) if evidence.data.episodes.timed else 8 / (1.001 - gamma)
    horizon = gamma ** np.arange(np.clip(steps, 2, fqe.MOST_STEPS))
    if not evidence.sequential or not (fit := evidence.own(horizon, by_step=False)):
        return np.zeros(len(here)), np.zeros(len(here))
    expected, later = fit.expected[here], evidence.goes_on * fit.later[evidence.after]
    surprise = residuals((later - expected) * known, 1 * known)
    groups = [evidence.rewards[here].argmax(axis=1), 0 * action]
    groups += [binned(x[here], 3) for x in evidence.features.outlook.T]
    found = surprise * (min(p_value(surprise, numbered(action, x)) for x in groups) < 0.02)
    # An effect that takes some steps, and leaves no trace in the state, shows in later TD errors.
    errors = (evidence.reward + later - fit.later[here] / max(gamma, 1e-9)) * evidence.shown
    errors, counted = residuals(errors, numbered(evidence.step, evidence.shown)), surprise
    common = np.argsort(-np.bincount(action))[:4]
    luck = ((action[:, None] == common) - evidence.behaviour[here][:, common]).T
    for decay in DECAYS:
        longer = surprise + evidence.onward(errors, gamma * decay)
        sums = np.array([evidence.by_unit(each * (longer - counted)) for each in luck])
        if (abs(sums.sum(axis=1)) > 3 * np.linalg.norm(sums, axis=1)).any():
            found = counted = longer
    return expected * (known | ~evidence.ended), found
