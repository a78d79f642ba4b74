"""Copies of an agent that learn without some of a log's rows, which can then judge them."""

from collections.abc import Mapping

from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import Recipe
from qlearn.errors import DivergedError, QlearnError
from qlearn.logs.judging import folds
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged, hashes

MOST_ROWS = 1_000_000  # that a copy learns from


def trained(
    kind: type[AnyAgent],
    task: Logged,
    data: Decisions,
    fold: int,
    rows: Recipe,
    rules: Mapping[str, object],
    steps: int | None = None,
) -> AnyAgent | None:
    """An agent with those rows of a recipe, which has learned from the other folds. With too little
    caution a network may diverge, which rules that copy out and must not end the run."""
    if not len(others := Evidence.of(data).outside(fold, min(MOST_ROWS, task.record.sketch.rows))):
        return None
    settled = [
        row
        for row in rows
        if row.value is not None and row.setting not in ("seconds", "replay_size")
    ]
    copy = kind(task.on(data, others), task_args=None, chosen=settled, **rules)
    try:
        return copy.learn(steps, quiet=True)
    except DivergedError:
        return None


def of(agent: AnyAgent, data: Decisions) -> dict[int, AnyAgent | None]:
    """By fold, if the agent learned from any of these rows. The first fold made the run's choices,
    and so has none."""
    task = agent.task
    if not (isinstance(task, Logged) and agent.steps):
        return {}
    if (key := (agent.steps, data.fingerprint)) not in task.copies:
        task.copies = {
            key: _cross_fit(agent, task, data) if _has_learned(agent, task, data) else {}
        }
    return task.copies[key]


def _has_learned(agent: AnyAgent, task: Logged, data: Decisions) -> bool:
    record = task.record
    found, name = hashes(data, record.encoding, record.actions), record.roles["reward"][0]
    if record.sketch.is_same(found) or record.sketch.may_overlap(found):
        return True
    same = record.sketch.decisions == found.decisions  # with rewards in other units, or corrected
    if same and name.casefold() != data.roles.reward[0].casefold():
        raise QlearnError(
            f"This agent learned from these very decisions, with the reward {name!r}, so they "
            f"can't judge it by {data.roles.reward[0]!r}. Give episodes that it didn't learn from."
        )
    # A run that began from another's values may have learned from any earlier log too.
    return same or agent.position.warm_start


def _cross_fit(agent: AnyAgent, task: Logged, data: Decisions) -> dict[int, AnyAgent | None]:
    if agent.position.warm_start:
        progress.tell("This run began from another's values; its folds learn from the log alone.")
    for name in agent.recorded_rules.keys() - agent.rules.keys():
        raise QlearnError(
            f"Cross-fitting learns again, and needs this run's {name}. Name it again."
        )
    length = Recipe.of("given", "As the run had.", steps=agent.position.schedule_length)
    rows = Recipe(
        row
        for row in agent.recipe
        if (row.setting, "optimizer" in agent.rules) != ("learning_rate", True)
    )
    found, steps = {}, task.kept_at or agent.steps
    with progress.bar("Cross-fitting", folds.COUNT - 1, "folds") as show:
        for fold in range(1, folds.COUNT):
            show(fold - 1, "")
            found[fold] = trained(
                type(agent), task, data, fold, rows.with_rows(length), agent.rules, steps
            )
    return found
