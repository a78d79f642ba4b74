"""`start_from`, where the old run or the new one is on a log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.arrays import Arrays
from qlearn.agent.recipe import Recipe
from qlearn.errors import QlearnError
from qlearn.logs import budget, environments
from qlearn.logs.reading.columns import NOT_LOGGED, indices
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged
from qlearn.tasks.description import Lists
from qlearn.tasks.task import Task


def start(
    old: AnyAgent, task: object, kind: type[AnyAgent], keywords: Mapping[str, Any]
) -> AnyAgent:
    if not isinstance(old.task, Logged):
        raise QlearnError(
            f"start_from learned {old.task.name}, which has no columns to match a log's. Drop it."
        )
    if isinstance(task, Decisions):
        return _onto_log(old, old.task, task, kind, keywords)
    assert isinstance(task, Task)
    record = old.task.record
    environments.require_same_numbers(task, record.encoding.observed)
    if record.learn_from != "transitions" or record.encoding.observed != list(
        record.encoding.columns
    ):
        raise QlearnError(
            "start_from reads other columns than the environment's observation. Learn the log "
            "with learn_from='transitions', from rows that hold all that matters."
        )
    agent = kind(task.with_lists(Lists()), task_args=None, **keywords)  # a log is read flat
    labels = environments.labels(agent.task)
    places = indices(record.actions, labels)
    if NOT_LOGGED in places or not (old.tabular or places.tolist() == list(range(len(labels)))):
        raise QlearnError(
            f"start_from has the actions {list(record.actions)!r:.100}, and {task.name} has "
            f"{labels!r:.100}. Give a log that spells them as the environment does."
        )
    try:
        agent.start_from(
            _table(old, old.task, agent, places) if old.tabular else old.policy.copy().arrays()
        )
    except (KeyError, ValueError) as error:
        raise QlearnError(
            f"The values of start_from don't fit this {agent.title} on {task.name} ({error}). "
            "Learn the log with algo='q' if its observations are discrete, or else algo='dqn'."
        ) from None
    return agent


def _onto_log(
    old: AnyAgent,
    like: Logged,
    data: Decisions,
    kind: type[AnyAgent],
    keywords: Mapping[str, object],
) -> AnyAgent:
    known = like.record.actions
    if new := [
        a
        for a, i in zip(data.actions, indices(data.actions, known), strict=True)
        if i == NOT_LOGGED
    ]:
        raise QlearnError(f"start_from has no values for the actions {new!r:.100}. Drop it.")
    record = like.record
    # The rules of another log would have other thresholds than the old policy's.
    learn_from = "scores" if record.learn_from == "rules" else record.learn_from
    given: dict[str, Any] = {name: value for name, value in keywords.items() if name != "bins"}
    task = Logged.of(data, record.encoding, learn_from, given.get("gamma", record.gamma), known)
    task.record.shares = budget.shares(given.get("budget"), known)
    # What the old run filled in is no choice of the user's.
    had = {k: v for k, v in given.items() if k not in old.given and v == vars(old.settings).get(k)}
    given = {name: given[name] for name in given.keys() - had}
    had |= (
        {"conservatism": vars(old.settings)["conservatism"]}
        if learn_from == record.learn_from
        else {}
    )
    chosen = Recipe.of("chosen", "The run that this one starts from had it.", **had)
    agent = kind(task, task_args=None, chosen=chosen, **given)
    agent.start_from(old.policy.copy().arrays())
    return agent


def _table(old: AnyAgent, log: Logged, agent: AnyAgent, places: np.ndarray) -> Arrays:
    """The old table's values, in the new one's rows."""
    from qlearn.tabular.policy import TablePolicy

    before, policy = old.policy, agent.policy.copy()
    assert isinstance(before, TablePolicy) and isinstance(policy, TablePolicy)
    known = before.table.tried().any(axis=1)
    values = log.record.encoding.middles(before.table.indices[known])
    if policy.table.tiles or np.isnan(values).any():
        raise ValueError("it has tiles, or the log has missing values")
    rows = policy.table.add(policy.table.states.indices(environments.as_leaves(agent.task, values)))
    q = np.full((len(rows), policy.table.actions), -np.inf)
    q[:, places] = before.table.values()[known]
    # What the log had no evidence for may now be tried, and begins just below the rest.
    worst = np.where(q > -np.inf, q, np.inf).min(axis=1, keepdims=True)
    q = np.maximum(q, worst - 0.01 * abs(worst) - 1e-9)
    policy.table.set_values(np.where(policy.table.legal[rows], q, -np.inf), rows)
    return policy.arrays()
