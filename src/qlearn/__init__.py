"""Q-learning, from a table on a maze to deep recurrent networks."""

import importlib
from typing import TYPE_CHECKING, Any

from qlearn.agent import display
from qlearn.errors import QlearnError
from qlearn.tasks.registry import register_with_gymnasium

if TYPE_CHECKING:
    from qlearn.agent.agent import Agent
    from qlearn.algorithms.networks import DQN, DRQN, PQN
    from qlearn.algorithms.tables import SARSA, ExpectedSARSA, TabularQ
    from qlearn.deep.rules import Decision, Prediction, Step
    from qlearn.learners import load, train
    from qlearn.logs.dataset import Dataset
    from qlearn.logs.estimation import estimate
    from qlearn.logs.rules.simplify import simplify
    from qlearn.studies.compare import compare
    from qlearn.studies.tune import tune
    from qlearn.tabular.solver import solve
    from qlearn.tasks.compiled import CompiledTask
    from qlearn.tasks.maze import Maze
    from qlearn.tasks.mdp import MDP
    from qlearn.views.explanation import explain
    from qlearn.views.report import report

__version__ = "0.1.0"
__all__ = [
    "DQN",
    "DRQN",
    "MDP",
    "PQN",
    "SARSA",
    "Agent",
    "CompiledTask",
    "Dataset",
    "Decision",
    "ExpectedSARSA",
    "Maze",
    "Prediction",
    "QlearnError",
    "Step",
    "TabularQ",
    "compare",
    "estimate",
    "explain",
    "load",
    "report",
    "simplify",
    "solve",
    "train",
    "tune",
]

# Loaded on first use, so that importing qlearn costs none of Numba, JAX or Matplotlib.
_HOMES = {
    "Agent": "agent.agent",
    "CompiledTask": "tasks.compiled",
    "DQN": "algorithms.networks",
    "DRQN": "algorithms.networks",
    "Dataset": "logs.dataset",
    "Decision": "deep.rules",
    "Prediction": "deep.rules",
    "Step": "deep.rules",
    "MDP": "tasks.mdp",
    "Maze": "tasks.maze",
    "ExpectedSARSA": "algorithms.tables",
    "PQN": "algorithms.networks",
    "SARSA": "algorithms.tables",
    "TabularQ": "algorithms.tables",
    "compare": "studies.compare",
    "estimate": "logs.estimation",
    "explain": "views.explanation",
    "load": "learners",
    "report": "views.report",
    "simplify": "logs.rules.simplify",
    "solve": "tabular.solver",
    "train": "learners",
    "tune": "studies.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qlearn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"qlearn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _as_html(agent: object) -> str:
    return importlib.import_module("qlearn.views.notebook").as_html(agent)


register_with_gymnasium()
display.set_renderer(_as_html)
