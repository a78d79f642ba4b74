"""Q-learning, from a table on a maze to deep recurrent networks."""

import importlib
from typing import TYPE_CHECKING, Any

from qlearn.agent import display
from qlearn.errors import QlearnError as QlearnError
from qlearn.tasks.registry import register_with_gymnasium

if TYPE_CHECKING:
    from qlearn.agent.agent import Agent as Agent
    from qlearn.algorithms.networks import DQN as DQN
    from qlearn.algorithms.networks import DRQN as DRQN
    from qlearn.algorithms.networks import PQN as PQN
    from qlearn.algorithms.tables import SARSA as SARSA
    from qlearn.algorithms.tables import ExpectedSARSA as ExpectedSARSA
    from qlearn.algorithms.tables import TabularQ as TabularQ
    from qlearn.deep.rules import Decision as Decision
    from qlearn.deep.rules import Prediction as Prediction
    from qlearn.deep.rules import Step as Step
    from qlearn.learners import load as load
    from qlearn.learners import train as train
    from qlearn.logs.dataset import Dataset as Dataset
    from qlearn.logs.estimation import estimate as estimate
    from qlearn.logs.rules.simplify import simplify as simplify
    from qlearn.studies.compare import compare as compare
    from qlearn.studies.tune import tune as tune
    from qlearn.tabular.solver import solve as solve
    from qlearn.tasks.compiled import CompiledTask as CompiledTask
    from qlearn.tasks.maze import Maze as Maze
    from qlearn.tasks.mdp import MDP as MDP
    from qlearn.views.explanation import explain as explain
    from qlearn.views.report import report as report

__version__ = "0.3.0"

# Loaded on first use, so that importing qlearn costs none of Numba, JAX or Matplotlib.
_MODULES = {
    "agent.agent": ["Agent"],
    "algorithms.networks": ["DQN", "DRQN", "PQN"],
    "algorithms.tables": ["ExpectedSARSA", "SARSA", "TabularQ"],
    "deep.rules": ["Decision", "Prediction", "Step"],
    "learners": ["load", "train"],
    "logs.dataset": ["Dataset"],
    "logs.estimation": ["estimate"],
    "logs.rules.simplify": ["simplify"],
    "studies.compare": ["compare"],
    "studies.tune": ["tune"],
    "tabular.solver": ["solve"],
    "tasks.compiled": ["CompiledTask"],
    "tasks.maze": ["Maze"],
    "tasks.mdp": ["MDP"],
    "views.explanation": ["explain"],
    "views.report": ["report"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted([*_HOMES, "QlearnError"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qlearn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"qlearn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _as_html(agent: object) -> str:
    return importlib.import_module("qlearn.views.notebook").as_html(agent)


register_with_gymnasium()
display.as_html = _as_html
