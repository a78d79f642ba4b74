"""Choosing the learner, where the user named none."""

import math
from collections.abc import Collection, Mapping

from qlearn.agent import rules as own_rules
from qlearn.agent.recipe import Recipe, RecipeRow
from qlearn.agent.settings import Settings
from qlearn.deep.settings import DQNSettings, DRQNSettings, PQNSettings
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import whole_ranges
from qlearn.tasks.task import Task

MOST_TABLE_CELLS = 200_000  # beyond this, a million steps of Python can't fill a table in
_MOST_ADAM_RATE = 0.01  # a table's usual learning rates would wreck a network
TABLES = ("q", "sarsa", "expected-sarsa")
SETTINGS: dict[str, type[Settings]] = dict.fromkeys(TABLES, TabularSettings)
SETTINGS |= {"dqn": DQNSettings, "drqn": DRQNSettings, "pqn": PQNSettings}


def algo(name: str, reason: str) -> RecipeRow:
    return RecipeRow("algo", name, "chosen", reason)


def asked_for(keywords: Mapping[str, object]) -> RecipeRow | None:
    """A keyword that only one kind of learner takes asks for that kind."""
    exploration = keywords.get("exploration")
    if isinstance(exploration, str) and exploration != "epsilon-greedy":
        return algo(
            "dqn" if exploration == "novelty" else "q", f"It has {exploration} exploration."
        )
    for kind, other in (("drqn", "dqn"), ("pqn", "dqn"), ("q", "dqn"), ("dqn", "q")):
        for name in sorted(keywords.keys() & _keywords(kind) - _keywords(other)):
            return algo(kind, f"It takes {name}, which is set.")
    return None


def suited_to(task: Task) -> RecipeRow:
    """By the spaces alone. The run's first steps may yet show that it needs memory."""
    if task.model:
        return algo("q", f"The task's model is known ({task.model.states:,} states).")
    if any(leaf.sequence or leaf.is_keyed for leaf in task.leaves):
        return algo("dqn", "The observation has a list.")
    if any(leaf.space.dtype.kind == "f" for leaf in task.leaves):
        return algo("dqn", "The observations are continuous.")
    if task.actions.factored:
        return algo("dqn", "The actions have too many combinations for a table.")
    sizes = [float(size) for leaf in task.leaves for size in whole_ranges(leaf)[1]]
    if math.prod(sizes) * task.actions.count <= MOST_TABLE_CELLS:
        return algo("q", f"The task's {math.prod(sizes):,.0f} states fit in a table.")
    if len(sizes) == 1 and task.leaves[0].starts is not None:
        return algo("q", "A network has nothing to generalise from in one Discrete number.")
    return algo("dqn", "The task has too many states for a table.")


def may_change(settled: Recipe, rules: Collection[str]) -> bool:
    """Whether the learner is qlearn's own choice, and one with memory could honour all the rest."""
    chosen = [row.value for row in settled if (row.setting, row.origin) == ("algo", "chosen")]
    asked = asked_for(settled.values())
    rate = settled.values().get("learning_rate")
    suits_only_tables = chosen == ["q"] and isinstance(rate, int | float) and rate > _MOST_ADAM_RATE
    if settled.values().get("avoid_no_ops") or suits_only_tables:
        return False
    return chosen == ["dqn"] or (chosen == ["q"] and not rules and not asked)


def _keywords(kind: str) -> set[str]:
    rules = own_rules.TABLE_RULES if kind in TABLES else own_rules.NETWORK_RULES
    return {*SETTINGS[kind].names(), *rules}
