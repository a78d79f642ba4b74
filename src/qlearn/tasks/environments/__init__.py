"""A task's environments, stepped side by side wherever they run."""

import multiprocessing
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.adapters.vector import FirstOfVector
from qlearn.tasks.environments.local import SLOW_STEP, LocalEnvironments, usable_cores
from qlearn.tasks.environments.processes import ProcessEnvironments
from qlearn.tasks.environments.vector import VectorEnvironments
from qlearn.tasks.stepping import Stepper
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
    may_spread = parallel == "auto" and cores > 1
    if may_spread and task.origin.is_named and _is_slow(task):
        sizes = [len(share) for share in np.array_split(range(count), cores)]
        try:
            return ProcessEnvironments(task, local=sizes[-1], remote=sizes[:-1])
        except (QlearnError, RuntimeError):
            pass  # nobody asked for processes, and this environment can't be made in one
    advises = may_spread and not task.origin.is_named
    return LocalEnvironments.of(task, count, threads=parallel == "threads", advises=advises)


def _is_slow(task: Task) -> bool:
    """Times a few steps of a spare environment, so that no result depends on the timing."""
    if task.model or task.functional:
        return False
    env, rng, times = task.make(), np.random.default_rng(0), list[float]()
    stepper = Stepper(env, task.actions)
    try:
        stepper.reset(0)
        while len(times) < 9 and sum(times) < 0.1:
            action, began = task.actions.random(rng, stepper.mask), time.perf_counter()
            *_, terminated, truncated = stepper.step(action)
            times.append(time.perf_counter() - began)
            if terminated or truncated:
                stepper.reset()
    except Exception:
        return False  # training will meet the same error, and can name its step
    finally:
        task.release(env)
    return float(np.median(times)) > SLOW_STEP
