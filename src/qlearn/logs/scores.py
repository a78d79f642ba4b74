"""What each action would have earned on each row, and the few rules that follow from that."""

from functools import cached_property

import numpy as np

from qlearn.logs.judging import fqe, models
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.states import standardised
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import binned, numbered, p_value, residuals, thinned
from qlearn.logs.rules import tree

_DEPTH = 3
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
        self.advantages[every, action] += errors / evidence.propensity.clip(
            min=1 / max(100, len(here) ** 0.5)
        )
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
        return self.advantages - (errors - errors[np.bincount(self.evidence.action).argmax()]).clip(
            min=0
        )

    def rules(self, rows: np.ndarray) -> tree.Tree:
        """The best fixed action, but for where these rows clearly show that another is better."""
        some = self.among(rows)
        some = some[thinned(len(some), _MOST_ROWS)]
        if (key := some[:: 1 + len(some) // 100].tobytes()) not in self._trees:
            units = self.evidence.sample.unit[self.evidence.here[some]]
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
        inputs = evidence.inputs(evidence.data.columns)[0][here]
        inputs = np.column_stack([np.ones(len(here)), *map(standardised, inputs.T)])
        linear, fold = np.zeros_like(scores), evidence.fold[here]
        for inside in (fold == each for each in np.unique(fold)):
            linear[inside] = inputs[inside] @ fqe.Regression(inputs, 1.0 * ~inside).fit(scores)
        usual, found = tree.actions(self.rules(rows), self.values[some]), [-np.inf]
        for chosen in (linear.argmax(axis=1), self._expected[some].argmax(axis=1)):
            gains = np.diff(np.take_along_axis(scores, np.c_[usual, chosen], axis=1))[:, 0]
            error = np.linalg.norm(np.bincount(evidence.sample.unit[here], gains))
            found += [gains.sum() / error] if error and (chosen != usual).mean() > 0.03 else []
        return float(max(found))

    def modifiers(self, rows: np.ndarray) -> set[Column]:
        """The columns that seem to bear on which action is best."""
        some, own = self.among(rows)[:_MOST_ROWS], self.evidence.data.columns
        common = np.argsort(-np.bincount(self.evidence.action))[: models.MOST_LEVELS]
        expected, scores = (x[some][:, common] for x in (self._expected, self.advantages))
        expected, scores = (x - x.mean(axis=1, keepdims=True) for x in (expected, scores))
        found = set(self.splits(rows))
        for column, cells in zip(own, self.values[some].T, strict=False):
            bins = binned(cells, 32 if column.kind == "category" else 4)
            if (
                min(p_value(x - x.mean(), bins) for x in scores.T) * len(common)
                < 0.1 / len(own) ** 0.5
            ):
                found.add(column)
        # The trees find columns that matter only together, but they also find some in pure noise.
        if (
            np.mean((scores - scores.mean(axis=0)) * (expected - expected.mean(axis=0)))
            > expected.var(axis=0).mean() / 2
            > 0
        ):
            inputs, owners = self.evidence.inputs(own)
            importance = models.partition(inputs[self.evidence.here[some]], expected, 16)[1]
            found |= {own[i] for i in np.flatnonzero(np.bincount(owners, importance) > 0.03) if own}
        return found


def _later_values(evidence: Evidence, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """What each row could expect after its reward, and how much more it got. Where actions show no
    bearing on that, it is only noise, and is left out."""
    none, sample = np.zeros(len(evidence.rows)), evidence.sample
    steps = (
        len(evidence.horizon)
        if evidence.data.episodes.timed
        else min(8 / (1.001 - gamma), fqe.MOST_STEPS)
    )
    if (
        not evidence.sequential
        or (fit := evidence.own_fit(gamma ** np.arange(max(steps, 2)), by_step=False)) is None
    ):
        return none, none
    expected = fit.expected[sample.here]
    surprise = (sample.goes_on * fit.later[sample.after] - expected) * sample.known
    likeliest = evidence.rewards[sample.here].argmax(axis=1)
    groups = [evidence.action, numbered(evidence.action, likeliest)]
    groups += [numbered(evidence.action, binned(x[sample.here], 3)) for x in evidence.outlook.T]
    surprise = residuals(surprise, 1 * sample.known)
    return expected * (sample.known | ~evidence.ended), surprise if min(
        p_value(surprise, each) for each in groups
    ) < 0.02 else none
