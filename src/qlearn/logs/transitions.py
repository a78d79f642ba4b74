"""A log's rows, laid out for a learner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.reading.columns import NOT_LOGGED, Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT
from qlearn.logs.reading.statistics import residuals
from qlearn.logs.rules import tree
from qlearn.logs.scores import Scores

_MOST_PENALTIES = 250_000
_MOST_WEIGHT = 20.0


class Steps(NamedTuple):
    """An entry for each step to learn from. A row of the log may give several."""

    rows: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    weight: np.ndarray
    forgets: np.ndarray  # whether its past is hidden, as it may be when the policy acts

    @classmethod
    def of(cls, data: Decisions, rows: np.ndarray) -> "Steps":
        """The rows as they were logged."""
        logged = data.action[rows], data.reward[rows], data.episodes.terminated[rows]
        return cls(rows, *logged, np.ones(len(rows), np.float32), np.zeros(len(rows), bool))

    def at(self, places: np.ndarray) -> "Steps":
        return Steps(*(column[places] for column in self))

    def then(self, more: "Steps") -> "Steps":
        return Steps(*map(np.concatenate, zip(self, more, strict=True)))


class Layout(NamedTuple):
    """As `Transitions`, with the index of each observation in place of its leaves."""

    observations: np.ndarray
    forgets: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    is_step: np.ndarray
    weight: np.ndarray


def lay_out(data: Decisions, steps: Steps, codes: np.ndarray) -> Layout:
    """`codes` has the learner's index for each of the log's actions."""
    rows, action, following = steps.rows, codes[steps.action], data.episodes.next[steps.rows]
    is_step = (steps.terminated | (following != NO_NEXT)) & (action != NOT_LOGGED)
    # A next observation that is not the following row gets a place of its own.
    elsewhere = np.append((following[:-1] != rows[1:]) | steps.forgets[1:], True)
    apart = np.flatnonzero(is_step & ~steps.terminated & elsewhere)
    columns = (
        steps.forgets,
        action.clip(min=0),
        steps.reward,
        steps.terminated,
        is_step,
        steps.weight,
    )
    spaced = (np.insert(each, apart + 1, 0) for each in columns)
    return Layout(np.insert(rows, apart + 1, following[apart]), *spaced)


def of_scores(scores: Scores, rows: np.ndarray) -> Steps:
    """Each row alone, with its outcome. What no choice of action bears on is taken out of that, but
    for its mean in each leaf of the rules, which keeps the values in their units."""
    some = scores.among(rows)
    leaf = tree.places(scores.rules(rows), scores.values[some])
    reward = scores.outcome[some] - residuals(scores.baseline[some], leaf)
    steps = Steps.of(scores.evidence.data, scores.evidence.rows[some])
    return steps._replace(reward=reward, terminated=np.ones(len(some), bool))


def of_rules(scores: Scores, rows: np.ndarray) -> Steps:
    """Each row with its own action and with the rules', which earn their mean score in its leaf."""
    some, rules = scores.among(rows), scores.rules(rows)
    values, steps = scores.values[some], of_scores(scores, rows)
    leaf = np.unique(tree.places(rules, values), return_inverse=True)[1]
    totals = scores.cautious[some] + scores.baseline[some, None]
    means = np.array([totals[leaf == each].mean(axis=0) for each in range(leaf.max() + 1)])
    steps = steps.then(steps._replace(action=tree.actions(rules, values)))
    return steps._replace(reward=means[np.tile(leaf, 2), steps.action])


def weighted(data: Decisions, steps: Steps, read: Sequence[Column], tabular: bool) -> Steps:
    """Where the log chose by something that the learner doesn't read, the rows are weighted as if
    it had not. A network has no use for weights, so it gets so many copies of each row."""
    evidence = Evidence.of(data)
    if tabular and data.propensity is not None:  # a table weighs only the rows of one pair
        return steps._replace(weight=1 / data.propensity[steps.rows])
    unread = [
        c for c in evidence.choosing if c not in read and (not c.past or evidence.telling[c] < 1e-3)
    ]
    if data.propensity is None and not unread:
        return steps
    steps = steps.at(np.isin(steps.rows, evidence.rows))
    if (key := tuple(c for c in read if c in evidence.choosing)) not in data.kept:
        data.kept[key] = evidence.propensities(list(key)) if unread else evidence.behaviour
    visible = data.kept[key]
    ratios = visible[evidence.here, evidence.action] / evidence.propensity
    weight = ratios.clip(1 / _MOST_WEIGHT, _MOST_WEIGHT)[evidence.rows.searchsorted(steps.rows)]
    if tabular:
        return steps._replace(weight=weight)
    # Three on average, so that rounding adds little noise.
    copies = np.diff(np.floor(np.cumsum(3 * weight / weight.mean())), prepend=0).astype(int)
    return steps.at(np.repeat(np.arange(len(copies)), copies))


def penalties(data: Decisions, steps: Steps) -> Steps:
    """Some of these steps again, each with an action that the log never takes there.

    A network would carry that action's value over from elsewhere, and the small weight that suits
    conservative Q-learning on a large log can't hold it down. So it is taught that the action does
    somewhat worse there than what the log did.
    """
    evidence, rows = Evidence.of(data), steps.rows
    rare = evidence.behaviour[evidence.here] < min(0.1 / len(data.actions), 20 / len(evidence.rows))
    rare[np.arange(len(rare)), evidence.action] = False
    rare &= np.isin(evidence.rows, rows)[:, None] & (
        data.legal is None or data.legal[evidence.rows]
    )
    places, actions = np.nonzero(rare)
    count = int(min(len(places) * len(data) / len(rare), len(rows), 4 * _MOST_PENALTIES) / 4)
    some = np.resize(np.random.default_rng(0).permutation(len(places)), count)
    steps = steps.at(rows.searchsorted(evidence.rows[places[some]]))
    penalty = max(data.reward.std(), data.returns.std() / 4) or abs(data.reward).max() or 1.0
    return steps._replace(action=actions[some].astype(np.int32), reward=steps.reward - penalty)
