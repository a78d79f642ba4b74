"""`qlearn.estimate`: what a policy would earn, by a log that it did not learn from."""

import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from qlearn.agent.agent import Agent, AnyAgent
from qlearn.errors import QlearnError, nearest
from qlearn.logs import copies, environments
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.fqe import Value
from qlearn.logs.judging.verdict import CANT_TELL, Estimate, conclude
from qlearn.logs.reading.columns import NOT_LOGGED, Label, indices, joined
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import explained, p_value, residuals
from qlearn.logs.task import Logged

Function = Callable[[dict[str, object]], object]
_MOST_CALLS = 500_000  # of a function that draws its action at random


@runtime_checkable
class Derived(Protocol):
    """A policy that was made from an agent, and so is cross-fitted with it."""

    agent: AnyAgent

    def probabilities(
        self, data: Decisions, observations: np.ndarray, copy: AnyAgent | None
    ) -> np.ndarray:
        """Its own, or those of what is made in the same way from a copy of the agent."""


AnyPolicy = AnyAgent | Derived | Function | Label | tuple[Label, ...]


class Choices(NamedTuple):
    """A policy's probability of each action, at each observation of a log's evidence."""

    own: np.ndarray
    honest: np.ndarray | None = None  # if it learned from the log: each fold's are those of a copy
    scored: np.ndarray | None = None  # the rows that had no part in learning or choosing those

    def value(self, evidence: Evidence) -> Value:
        return evidence.value(self.own if self.honest is None else self.honest, self.scored)


def estimate(policy: AnyPolicy, data: Decisions, against: AnyPolicy | None = None) -> Estimate:
    """The mean return of an episode under a policy, from the log's own starts and for its horizon,
    and its gain over the log's own decisions, or over the policy that it is set `against`.

    A policy is an agent, rules from `simplify`, one fixed action, or a function that takes a row as
    a dict and returns an action, or a dict from actions to their probabilities. An agent is never
    scored on rows that it learned from: there, each fold judges a copy that learned without it.

    This holds only if nothing that the log doesn't record drove its choices of action.
    """
    if not isinstance(data, Decisions):
        raise QlearnError(f"estimate needs a qlearn.Dataset, not {data!r:.60}. Make one from it.")
    data.require_few_actions()
    policy = _owner(policy)
    if against is None and isinstance(policy, Agent) and isinstance(policy.task, Logged):
        kept = policy.task.record.findings
        if (kept.get("steps"), kept.get("log")) == (
            policy.steps,
            data.fingerprint,
        ) and "fixed" in kept:
            return Estimate.from_json(kept["estimate"])
    evidence = Evidence.of(data)
    ours = choices(policy, evidence)
    theirs = None if against is None else choices(_owner(against), evidence)
    is_fixed = isinstance(against, str | numbers.Real | np.bool_ | tuple)
    name = (
        f"always {joined(against) if isinstance(against, tuple) else against}"
        if is_fixed
        else "the other policy"
    )
    found = _compared(evidence, ours, theirs, name if theirs else "the log")
    return replace(found, doubts=tuple(_doubts(evidence, found, ours, theirs)))


def _owner(policy: AnyPolicy) -> AnyPolicy:
    """`agent.act` has learned from the same rows as the agent."""
    owner = getattr(policy, "__self__", None)
    return owner if isinstance(owner, Agent | Derived) else policy


def choices(policy: AnyPolicy, evidence: Evidence) -> Choices:
    data = evidence.data
    agent = policy.agent if isinstance(policy, Derived) else policy
    if not (isinstance(agent, Agent) and isinstance(agent.task, Logged)):
        return Choices(_probabilities(policy, data, evidence.observations))

    def ask(copy: AnyAgent | None, observations: np.ndarray) -> np.ndarray:
        if isinstance(policy, Derived):
            return policy.probabilities(data, observations, copy)
        task = (copy or agent).task
        assert isinstance(task, Logged)
        return task.as_logged(task.choices((copy or agent).policy, data, observations), data)

    own, by_fold = ask(None, evidence.observations), copies.of(agent, data)
    if not by_fold:
        return Choices(own)
    honest = own.copy()
    for fold, copy in by_fold.items():
        if (inside := evidence.fold == fold).any():
            honest[inside] = ask(copy, evidence.observations[inside]) if copy else 0
    # Where every copy has the same fixed action, no row made a difference, and so all may count.
    is_fixed = (honest == own[0]).all()
    return Choices(own, honest, is_fixed | (evidence.fold[evidence.here] > 0))


def _compared(evidence: Evidence, ours: Choices, theirs: Choices | None, name: str) -> Estimate:
    if theirs and (scored := ours.scored if theirs.scored is None else theirs.scored) is not None:
        both = scored if ours.scored is None else scored & ours.scored  # so that they are paired
        ours, theirs = ours._replace(scored=both), theirs._replace(scored=both)
    value, lead = ours.value(evidence), 0.0
    if ours.honest is not None and not np.array_equal(ours.honest, ours.own):
        # The agent had more rows than its copies, but on those rows it looks better than it is.
        itself = evidence.value(ours.own)
        lead = itself.mean - value.mean if itself.slack < np.inf else 0.0
    other = theirs.value(evidence) if theirs else evidence.logged
    found = conclude(evidence, value, other, name, lead / 2)
    return replace(found, cross_fitted=ours.honest is not None)


def _doubts(
    evidence: Evidence, found: Estimate, ours: Choices, theirs: Choices | None
) -> Iterator[str]:
    """The data can't show whether a column was known before the action. So where the answer hangs
    on one, this gives the answer under the other reading too."""
    for names, was_known, other in _other_readings(evidence):
        again = _compared(other, ours, theirs, found.against)
        (low, high), (their_low, their_high) = found.gain_interval, again.gain_interval
        if again.verdict == found.verdict and (
            found.verdict == CANT_TELL or (low <= their_high and their_low <= high)
        ):
            continue
        listed = " and ".join(map(repr, names[:4])) + f" and {len(names) - 4} more" * (
            len(names) > 4
        )
        taken, otherwise = (
            ("known before", "filled in after")
            if was_known
            else ("filled in after", "known before")
        )
        yield f"That takes {listed} as {taken} the action. If {otherwise} it, {again.finding}."


def _other_readings(evidence: Evidence) -> list[tuple[list[str], bool, Evidence]]:
    """Columns that may have been filled in after the action, whether they are taken as known
    before it, and the evidence under the other reading."""
    data, present, action = evidence.data, evidence.present, evidence.action
    if _other_readings in data.kept:
        return data.kept[_other_readings]
    found = data.kept[_other_readings] = []
    if aside := list(data.set_aside):
        found.append(([c.name for c in aside], False, Evidence(data, present + aside)))
    if evidence.moved or evidence.needs_counting:
        return found  # a state that the last action moved was there before this one
    outcome, usual = residuals(evidence.reward, action), action == np.bincount(action).argmax()
    dates = [column for column in present if column.kind == "date"]
    if suspects := [
        column.name
        for column, bins in evidence.choosing.items()
        if not (column.past or column in dates)
        and (p_value(outcome, bins) < 1e-4 or explained(1.0 * usual, bins) > 0.7)
    ]:
        found.append((suspects, True, Evidence(data, dates)))
    return found


def _probabilities(policy: object, data: Decisions, observations: np.ndarray) -> np.ndarray:
    """For each observation, the policy's probability of each of the log's actions."""
    count = len(data.actions)
    found = np.zeros((len(observations), count + 1), np.float32)  # the last is NOT_LOGGED's
    if isinstance(policy, Derived):
        found[:, :count] = policy.probabilities(data, observations, None)
    elif isinstance(policy, Agent):
        chosen = environments.choices(policy, data, observations)
        found[np.arange(len(found)), chosen] = 1
    elif callable(policy):
        _ask(policy, data, observations, found)
    elif not isinstance(policy, str | numbers.Real | np.bool_ | tuple):
        raise QlearnError(f"A policy is an agent, a function or one action, not {policy!r:.60}.")
    else:
        found[:, indices([policy], data.actions)] = 1
    if not found[:, :NOT_LOGGED].any():
        given = (
            "any of this policy's actions"
            if callable(policy) or isinstance(policy, Agent)
            else repr(policy)
        )
        hint = nearest(str(policy), map(str, data.actions))
        raise QlearnError(f"The log never took {given}.{hint} Its actions: {data.actions!r:.200}.")
    if data.legal is not None:  # the log has no evidence on what was not allowed
        rows = observations < len(data)
        found[rows, :count] *= data.legal[observations[rows]]
    return found[:, :count]


def _ask(function: Function, data: Decisions, observations: np.ndarray, found: np.ndarray) -> None:
    """A function that draws at random is asked many times, which costs no logged rows."""
    sample = list(_rows(data, observations[:200]))
    draws = any(repr(function(dict(row))) != repr(function(dict(row))) for row in sample)
    repeats = int(np.clip(_MOST_CALLS // len(observations), 1, 50)) if draws else 1
    places: dict[object, int] = {}
    for shares, row in zip(found, _rows(data, observations), strict=True):
        for _ in range(repeats):
            answer = function(dict(row))
            if isinstance(answer, np.ndarray) and answer.size == 1:
                answer = answer.item()
            weights = (
                answer
                if isinstance(answer, Mapping)
                else {answer: 1}
                if np.isscalar(answer) or isinstance(answer, tuple)
                else {}
            )
            if not (abs(sum(weights.values()) - 1) < 1e-3 and min(weights.values()) >= 0):
                raise QlearnError(
                    f"The policy returned {answer!r:.60}. Return an action, or a dict from actions "
                    "to probabilities that sum to 1."
                )
            for label, weight in weights.items():
                if label not in places:
                    places[label] = int(indices([label], data.actions)[0])
                shares[places[label]] += weight / repeats


def _rows(data: Decisions, observations: np.ndarray) -> Iterator[dict[str, object]]:
    """Each as a dict by column. The entries of an array column come as that array too."""
    columns = [*data.columns, *data.past]
    names, arrays = [column.name for column in columns], {c.array for c in columns} - {None}
    entries = {str(a): [i for i, c in enumerate(columns) if c.array == a] for a in arrays}
    for some in np.array_split(observations, len(observations) // 10_000 + 1):
        values = data.read(columns, some)
        cells = [column.shown(each) for column, each in zip(columns, values.T, strict=True)]
        if previous := [
            each for c, each in zip(columns, cells, strict=True) if c.past and c.kind == "category"
        ]:
            labels = dict(zip(map(joined, zip(data.actions)), data.actions, strict=True))
            previous[0][:] = [labels.get(str(word)) if word else None for word in previous[0]]
        for row, *shown in zip(values, *cells, strict=True):
            whole = {name: row[places] for name, places in entries.items()}
            yield dict(zip(names, shown, strict=True)) | whole
