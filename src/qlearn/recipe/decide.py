"""From a task and the user's settings to a whole recipe."""

from collections.abc import Collection
from typing import NamedTuple

from qlearn.agent.recipe import Recipe
from qlearn.agent.settings import Settings
from qlearn.agent.training.first_steps import Facts
from qlearn.agent.training.log import LogTask
from qlearn.errors import QlearnError
from qlearn.recipe import learner, memory, tables, teams
from qlearn.recipe.rows import Draft
from qlearn.tasks.task import Task


class Decided(NamedTuple):
    algo: str
    recipe: Recipe
    wanted_steps: int  # after which it must be made again, with their facts; 0 if it is final


def decide(
    algo: str, settled: Recipe, task: Task, rules: Collection[str], facts: Facts | None, warm: bool
) -> Decided:
    """The `settled` rows stay as they are. But a learner that was chosen by the spaces alone gives
    way to one with memory, if the facts call for that."""
    draft = Draft(learner.SETTINGS[algo], settled, task, rules, facts, warm)
    _add_for_log(draft)
    if learner.may_change(settled, rules) and (found := memory.needed(draft)):
        row = learner.algo("drqn" if found.recurrent else "dqn", found.reason)
        algo, settled = str(row.value), settled.with_rows([row])
        draft = Draft(learner.SETTINGS[algo], settled, task, rules, facts, warm)
    teams.add(draft)
    if algo in learner.TABLES:
        tables.decide(draft, on_policy=algo != "q")  # type: ignore[arg-type]
    else:
        from qlearn.recipe import networks  # which loads JAX

        networks.decide(draft)  # type: ignore[arg-type]
    return Decided(algo, draft.recipe(), teams.first_steps(draft))


def _add_for_log(draft: Draft[Settings]) -> None:
    if isinstance(draft.task, LogTask):
        from qlearn.recipe import logs  # which other runs have no need to load

        logs.add(draft)
    elif draft.settings.budget or draft.settings.learn_from:
        raise QlearnError("budget and learn_from are for a log, and this task is none. Drop them.")
