"""A task's environments, stepped side by side wherever they run."""

from collections.abc import Sequence
from typing import Protocol

from qlearn.errors import QlearnError
from qlearn.tasks.adapters.vector import FirstOfVector
from qlearn.tasks.environments.actors import Cluster
from qlearn.tasks.environments.plain import PlainEnvironments
from qlearn.tasks.environments.vector import VectorEnvironments
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Start, Transition


class Environments(Protocol):
    count: int
    steps: int  # taken so far, for messages; a run that goes on sets it
    spare_steps: int  # that opening them took, to test them

    def reset(self, seeds: Sequence[int]) -> list[Start]: ...

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        """None where an environment only reset, or was lost. An ending has its last observation."""

    def restart(self, env: int) -> Start | None:
        """Call this once an ending transition has been read, and again after a None. It gives
        None while the next episode hasn't begun."""

    def blame(self, error: BaseException, env: int) -> None:
        """Add the step to an error about what that environment last gave."""

    def notes(self) -> list[str]:
        """Lines for a summary."""

    def close(self) -> None: ...


def open_environments(task: Task, count: int, parallel: str | Cluster = "auto") -> Environments:
    """`parallel` is "auto", "none", "threads" or "processes". It never changes a result."""
    asked = parallel not in ("auto", "none")
    if isinstance(task.env, FirstOfVector):
        if count != task.fixed_envs or asked:
            raise QlearnError(
                f"This vector environment steps its own {task.fixed_envs} environments, and the "
                f"run has envs={count} and parallel={parallel!r}. Leave those two unset."
            )
        return VectorEnvironments(task.env.vector, task.actions)
    if (count > 1 or asked) and task.single:
        raise QlearnError(
            f"An environment object is one environment, and this run steps {count} "
            f"(parallel={parallel!r}). Give its class, or a function that makes one."
        )
    return PlainEnvironments(task, count, parallel)
