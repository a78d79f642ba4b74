"""The learners by name, and choosing one for a task."""

import importlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from qlearn.agent import rules as own_rules
from qlearn.agent.agent import AnyAgent
from qlearn.agent.probes import markov
from qlearn.agent.settings import Settings
from qlearn.agent.training.log import Log
from qlearn.deep.settings import DQNSettings, DRQNSettings, PQNSettings
from qlearn.errors import QlearnError, nearest
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import whole_ranges
from qlearn.tasks.task import Task

_FOR_PROBES = ("seed", "steps", "episodes", "seconds")
MOST_TABLE_CELLS = 200_000  # beyond this, a million steps of Python can't fill a table in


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
        module = "qlearn.tabular.agent" if self.tabular else "qlearn.deep.agent"
        return getattr(importlib.import_module(module), self.title)


ALGORITHMS = {
    "q": Algorithm("TabularQ", TabularSettings, tabular=True),
    "sarsa": Algorithm("SARSA", TabularSettings, tabular=True),
    "expected-sarsa": Algorithm("ExpectedSARSA", TabularSettings, tabular=True),
    "dqn": Algorithm("DQN", DQNSettings, tabular=False),
    "drqn": Algorithm("DRQN", DRQNSettings, tabular=False),
    "pqn": Algorithm("PQN", PQNSettings, tabular=False),
}


def algorithm(name: object) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        hint = nearest(str(name), ALGORITHMS)
        if "dyna" in str(name).lower():
            hint = " For Dyna-Q, use q with planning_steps."
        raise QlearnError(f"algo must be one of {', '.join(ALGORITHMS)}, not {name!r}.{hint}")
    return ALGORITHMS[name]


class Pick(NamedTuple):
    algo: str
    reason: str
    settings: Mapping[str, object] = {}  # that go with the choice


def pick(task: Task | Log, keywords: Mapping[str, object]) -> Pick:
    """The learner for a task, where the user named none."""
    asked = _asked_for(keywords)
    if isinstance(task, Log):
        from qlearn.logs import selection

        return Pick(*selection.choose(task, dict(keywords), asked))
    algo, reason = asked or _suited_to(task)
    if asked or keywords.get("preset") == "textbook":
        return Pick(algo, reason)
    common = Settings.of("", {name: keywords.get(name) for name in _FOR_PROBES})
    if found := markov.needs_memory(task, common):
        return _with_memory(found)
    return Pick(algo, reason)


def _with_memory(found: markov.Evidence) -> Pick:
    if not found.recurrent:
        return Pick("dqn", found.reason, {"frames": found.frames})
    if found.frames > 1:
        return Pick("drqn", found.reason, {"frames": found.frames})
    return Pick("drqn", found.reason, {"sequence_length": min(128, max(32, 2 * found.lag))})


def _asked_for(keywords: Mapping[str, object]) -> tuple[str, str] | None:
    """A keyword that only one kind of learner takes asks for that kind."""

    def takes(algo: str, name: str) -> bool:
        return name in (*ALGORITHMS[algo].settings.names(), *ALGORITHMS[algo].rule_names)

    exploration = keywords.get("exploration")
    if isinstance(exploration, str) and exploration not in ("epsilon-greedy", "novelty"):
        return "q", "exploration is set"
    for algo, other in (("drqn", "dqn"), ("pqn", "dqn"), ("q", "dqn"), ("dqn", "q")):
        for name in keywords:
            if takes(algo, name) and not takes(other, name):
                return algo, f"{name} is set"
    return ("dqn", "exploration is set") if exploration == "novelty" else None


def _suited_to(task: Task) -> tuple[str, str]:
    if task.model:
        return "q", f"its model is known ({task.model.states:,} states)"
    if any(leaf.space.dtype.kind == "f" for leaf in task.leaves):
        return "dqn", "its observations are continuous"
    if task.actions.factored:
        return "dqn", "its actions have too many combinations for a table"
    states = math.prod(float(size) for leaf in task.leaves for size in whole_ranges(leaf)[1])
    if states * task.actions.count <= MOST_TABLE_CELLS:
        return "q", f"its {states:,.0f} states fit in a table"
    first, *others = task.leaves
    if not others and first.size == 1 and first.starts is not None:
        return "q", "a network has nothing to generalise from in one Discrete number"
    return "dqn", "it has too many states for a table"
