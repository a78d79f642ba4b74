"""A task's environments, stepped side by side wherever they run."""

import multiprocessing
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.adapters.vector import FirstOfVector
from qlearn.tasks.environments.local import SLOW_STEP, LocalEnvironments, usable_cores
from qlearn.tasks.environments.probe import probe
from qlearn.tasks.environments.processes import ProcessEnvironments
from qlearn.tasks.environments.vector import VectorEnvironments
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Start, Transition


class Environments(Protocol):
    count: int
    steps: int  # taken so far, for messages; a run that goes on sets it

    def reset(self, seeds: Sequence[int]) -> list[Start]: ...

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        """None where an environment only reset. An ending holds the true last observation."""

    def restart(self, env: int) -> Start | None:
        """Call this once an ending transition has been read, and again after a None. It gives
        None while the next episode hasn't begun."""

    def blame(self, error: BaseException, env: int) -> None:
        """Add the step to an error about what that environment last gave."""

    def notes(self) -> list[str]:
        """Lines for a summary."""

    def close(self) -> None: ...


def open_environments(task: Task, count: int, parallel: str = "auto") -> Environments:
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
    if parallel == "processes":
        return ProcessEnvironments(task, local=0, remote=[1] * count)
    # In a worker, such as a study's, the other cores have work of their own.
    cores = 1 if multiprocessing.parent_process() else min(usable_cores(), count)
    may_share = parallel == "auto" and cores > 1
    may_be_slow = may_share and task.origin.is_named and not (task.model or task.functional)
    if may_be_slow and (shared := _in_processes_if_slow(task, count, cores)):
        return shared
    advises = may_share and not task.origin.is_named
    return LocalEnvironments.of(task, count, threads=parallel == "threads", advises=advises)


def _in_processes_if_slow(task: Task, count: int, cores: int) -> Environments | None:
    """Nobody asked for processes, so any failure leaves the environments here. If it is the
    environment's own, training will meet it again and can name its step."""
    try:
        first = probe(task, slower_than=SLOW_STEP)
        second = first and probe(task)
        if not (first and second):
            return None
        # An environment that doesn't follow its seed has no episode to compare.
        expected = second if first.episode == second.episode else second._replace(episode=None)
        sizes = [len(share) for share in np.array_split(range(count), cores)]
        return ProcessEnvironments(task, sizes[-1], sizes[:-1], expected)
    except Exception:
        return None
