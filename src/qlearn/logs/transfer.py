"""`start_from`, where the old run or the new one is on a log."""

from collections.abc import Mapping

import numpy as np

from qlearn.agent import rules as own_rules
from qlearn.agent.agent import AnyAgent
from qlearn.agent.arrays import Arrays
from qlearn.errors import QlearnError
from qlearn.logs import environments, selection
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged, indices
from qlearn.logs.transitions import NOT_LOGGED
from qlearn.tasks.task import Task


def start(
    old: AnyAgent, task: object, kind: type[AnyAgent], keywords: Mapping[str, object]
) -> AnyAgent:
    if not isinstance(old.task, Logged):
        raise QlearnError(
            f"start_from learned {old.task.name}, which has no columns to match a log's. Drop it."
        )
    if isinstance(task, Decisions):
        return _onto_log(old, old.task, task, kind, keywords)
    assert isinstance(task, Task)
    record = old.task.record
    environments.require_same_numbers(task, record.encoding.columns)
    agent = kind(task, task_args=None, **keywords)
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
    rules, given = own_rules.split(keywords)
    # What the old run filled in is no choice of the user's, and follows from the encoding again.
    given = {
        k: v for k, v in given.items() if k in old.given or v != getattr(old.settings, k, None)
    }
    usual = {"conservatism": getattr(old.settings, "conservatism", None)}
    settings = kind.settings_type.of(kind.__name__, usual | given)
    task, settings = selection.task_for(data, kind, settings, like)
    agent = selection.build(kind, task, settings, rules)
    agent.given = {name: getattr(agent.settings, name) for name in given}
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
