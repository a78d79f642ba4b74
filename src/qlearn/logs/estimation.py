"""`qlearn.estimate`: what a policy would earn, by a log that it did not learn from."""

import numbers
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from qlearn.agent import progress
from qlearn.agent.agent import Agent, AnyAgent
from qlearn.errors import QlearnError, nearest
from qlearn.logs import environments, selection
from qlearn.logs.judging import folds
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.verdict import Estimate, conclude
from qlearn.logs.reading.cells import folded
from qlearn.logs.reading.columns import Label
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged, hashes, indices
from qlearn.logs.transitions import NOT_LOGGED

Function = Callable[[dict[str, object]], object]
_MOST_CALLS = 500_000  # of a function that draws its action at random


def estimate(policy: AnyAgent | Function | Label, data: Decisions) -> Estimate:
    """The mean return of an episode under a policy, from the log's own starts and for its horizon.

    The policy is an agent, one fixed action, or a function that takes a row as a dict and returns
    an action, or a dict from actions to their probabilities. An agent is never scored on rows that
    it learned from: there, each fold of episodes judges a copy that learned from the others.

    This holds only if nothing that the log doesn't record drove its choices of action.
    """
    if not isinstance(data, Decisions):
        raise QlearnError(f"estimate needs a qlearn.Dataset, not {data!r:.60}. Make one from it.")
    if isinstance(owner := getattr(policy, "__self__", None), Agent):
        policy = owner  # `agent.act` has learned from the same rows as the agent
    task = policy.task if isinstance(policy, Agent) else None
    if isinstance(policy, Agent) and isinstance(task, Logged):
        record = task.record
        found = hashes(data, record.encoding.columns, record.actions)
        known = record.findings.get("steps") == policy.steps
        if known and record.findings["log"] == data.fingerprint:
            return Estimate.from_json(record.findings["estimate"])
        # A run that began from another's values may have learned from any earlier log too.
        learned = record.sketch.is_same(found) or record.sketch.may_overlap(found)
        if not learned and policy.steps and record.sketch.decisions == found.decisions:
            _require_same_reward(record.roles["reward"][0], data)  # in other units, or corrected
            learned = True
        if policy.steps and (learned or policy.position.warm_start):
            return _cross_fit(policy, task, data)
    rows = folds.Folds(data).every()
    evidence = Evidence(data, rows, seed=0)
    if isinstance(policy, Agent) and isinstance(task, Logged):
        value = task.value(policy.policy, evidence)
    else:
        value = evidence.value(_probabilities(policy, data, evidence.observations))
    return conclude([value], data, rows, cross_fitted=False)


def _require_same_reward(name: str, data: Decisions) -> None:
    if folded(name) != folded(data.roles.reward[0]):
        raise QlearnError(
            f"This agent learned from these very decisions, with the reward {name!r}, so they "
            f"can't judge it by {data.roles.reward[0]!r}. Give episodes that it didn't learn from."
        )


def _cross_fit(agent: AnyAgent, task: Logged, data: Decisions) -> Estimate:
    if agent.position.warm_start:
        progress.tell("This run began from another's values; its folds learn from the log alone.")
    for name in agent.recorded_rules.keys() - agent.rules.keys():
        raise QlearnError(
            f"Cross-fitting learns again, and needs this run's {name}. Name it again."
        )
    dealt, values, scored = folds.Folds(data), [], []
    most = min(selection.MOST_REFIT_ROWS, task.record.sketch.rows)
    length = agent.position.schedule_length
    settings = agent.settings.changed(steps=length, seconds=None)
    with progress.bar("Cross-fitting", folds.COUNT - 1, "folds") as show:
        for fold in range(1, folds.COUNT):
            show(fold - 1, "")
            rows, others = dealt.inside(fold), dealt.outside(fold, most)
            if len(rows) and len(others):
                steps = task.kept_at or agent.steps
                copy = selection.build(type(agent), task.on(data, others), settings, agent.rules)
                values.append(selection.learned_value(copy, Evidence(data, rows, seed=fold), steps))
                scored.append(rows)
    return conclude(values, data, np.concatenate([np.zeros(0, int), *scored]), cross_fitted=True)


def _probabilities(policy: object, data: Decisions, observations: np.ndarray) -> np.ndarray:
    """For each observation, the policy's probability of each of the log's actions."""
    count = len(data.actions)
    found = np.zeros((len(observations), count + 1), np.float32)  # the last is NOT_LOGGED's
    if isinstance(policy, Agent):
        chosen = environments.choices(policy, data, observations)
        found[np.arange(len(found)), chosen] = 1
    elif callable(policy):
        _ask(policy, data, observations, found)
    elif not isinstance(policy, str | numbers.Real | np.bool_):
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
                if np.isscalar(answer)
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
    names, arrays = (
        [column.name for column in data.columns],
        {c.array for c in data.columns} - {None},
    )
    entries = {str(a): [i for i, c in enumerate(data.columns) if c.array == a] for a in arrays}
    for some in np.array_split(observations, len(observations) // 10_000 + 1):
        values = data.values[some]
        cells = [column.shown(each) for column, each in zip(data.columns, values.T, strict=True)]
        for row, *shown in zip(values, *cells, strict=True):
            whole = {name: row[places] for name, places in entries.items()}
            yield dict(zip(names, shown, strict=True)) | whole
