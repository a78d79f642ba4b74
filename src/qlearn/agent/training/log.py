"""How an agent meets a log of past decisions. `qlearn.logs` fills these in."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Evaluator, Learner, Policy, Source
from qlearn.agent.position import Plan
from qlearn.agent.recipe import Recipe
from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

_BLOCK = 2**17  # rows

# An agent is typed as Any here, since its module imports this one.


class Transitions(NamedTuple):
    """Observations in the order of their episodes. Each that `is_step` has an action and a reward,
    and is followed by the next observation unless it `terminated`."""

    leaves: Callable[[slice], list[np.ndarray]]  # of some, since all at once may be large
    legal: np.ndarray | None
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    is_step: np.ndarray
    weight: np.ndarray  # beside the others with its observation and action; a table's alone

    def blocks(self) -> Iterator[slice]:
        return (slice(first, first + _BLOCK) for first in range(0, len(self.reward), _BLOCK))


class LogSource(abc.ABC):
    """It has no episodes of its own, and nothing to save: a run keeps no rows of its log."""

    settled = False  # whether further updates would change nothing

    @abc.abstractmethod
    def advance(self, steps: int) -> None: ...

    def end_episodes(self) -> None: ...  # noqa: B027

    def close(self) -> None: ...  # noqa: B027

    def restore(self, arrays: Arrays) -> None: ...  # noqa: B027

    def arrays(self) -> Arrays:
        return {}


class LogTask(Task, abc.ABC):
    """A task whose experience is a log. Its steps are updates."""

    warnings: list[str]
    notes: list[str]  # the warnings too

    @abc.abstractmethod
    def plan_for(self, agent: Any) -> Plan: ...

    def require_steps(self) -> None:
        raise QlearnError(
            f"{self.name} is a log, with no environment to play in. Score the agent with "
            "qlearn.estimate(agent, data), or take it into an environment with start_from."
        )

    @abc.abstractmethod
    def act(self, policy: Policy, observation: object, mask: object) -> object:
        """The action as the log spells it, or an array with one for each row."""

    @abc.abstractmethod
    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        """The leaves of a row or a data frame, and whether it was a batch."""

    @abc.abstractmethod
    def make_parts(self, agent: Any, learner: Learner) -> tuple[Source, Evaluator]: ...

    @abc.abstractmethod
    def before_saving(self, agent: Any) -> None:
        """Work out what the report shows, since a run keeps no rows to work it out from."""


class Log(abc.ABC):
    @abc.abstractmethod
    def prepare(
        self, kind: Any, settled: Recipe, rules: Mapping[str, object]
    ) -> tuple[LogTask, Recipe]:
        """The task for that kind of agent, and the settled rows with the log's own added."""

    @abc.abstractmethod
    def conclude(self, agent: Any) -> None:
        """Judge an agent that has learned from this log, and note that in its task."""
