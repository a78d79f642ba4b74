"""The learners by name, and choosing one for a task."""

import importlib
from collections.abc import Mapping
from typing import NamedTuple

from qlearn.agent import rules as own_rules
from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import Recipe
from qlearn.agent.settings import Settings
from qlearn.agent.training.log import Log
from qlearn.errors import QlearnError, nearest
from qlearn.recipe import learner
from qlearn.tasks.task import Task

_TITLES = {"q": "TabularQ", "sarsa": "SARSA", "expected-sarsa": "ExpectedSARSA"}


class Algorithm(NamedTuple):
    """What is known of a learner without loading Numba or JAX."""

    title: str  # the name of its class
    settings: type[Settings]
    tabular: bool

    @property
    def rule_names(self) -> tuple[str, ...]:
        return own_rules.TABLE_RULES if self.tabular else own_rules.NETWORK_RULES

    @property
    def agent_type(self) -> type[AnyAgent]:
        module = "qlearn.algorithms.tables" if self.tabular else "qlearn.algorithms.networks"
        return getattr(importlib.import_module(module), self.title)


ALGORITHMS = {
    name: Algorithm(_TITLES.get(name, name.upper()), settings, tabular=name in learner.TABLES)
    for name, settings in learner.SETTINGS.items()
}


def algorithm(name: object) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        hint = nearest(str(name), ALGORITHMS)
        if "dyna" in str(name).lower():
            hint = " For Dyna-Q, use q with planning_steps."
        raise QlearnError(f"algo must be one of {', '.join(ALGORITHMS)}, not {name!r}.{hint}")
    return ALGORITHMS[name]


def pick(task: Task | Log, keywords: Mapping[str, object], algo: str | None = None) -> Recipe:
    """The row of the learner for a task, unless `algo` names it, and any chosen on the way."""
    if isinstance(task, Log):
        from qlearn.recipe import logs

        return logs.choose(task, keywords, algo, lambda name: algorithm(name).agent_type)
    return Recipe([] if algo else [learner.asked_for(keywords) or learner.suited_to(task)])
