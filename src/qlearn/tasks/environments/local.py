"""Environments in this process, stepped in turn or by threads."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import gymnasium as gym

from qlearn.tasks.actions import Actions
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Start, Transition

SLOW_STEP = 250e-6  # seconds; a quicker step gains less from a process than its messages cost


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalEnvironments:
    def __init__(
        self,
        envs: Sequence[gym.Env],
        actions: Actions,
        release: Callable[[gym.Env], None],
        threads: bool = False,
        advises: bool = False,
    ) -> None:
        self.count, self.steps = len(envs), 0
        self._steppers = [Stepper(env, actions) for env in envs]
        self._release, self._advises = release, advises
        self._pool = ThreadPoolExecutor(self.count) if threads else None
        self._map = self._pool.map if self._pool else map
        self._slow_calls = 0  # less the quick ones

    @classmethod
    def of(cls, task: Task, count: int, threads: bool = False, advises: bool = False) -> Self:
        envs = [task.make() if env else task.env for env in range(count)]
        return cls(envs, task.actions, task.release, threads, advises)

    def reset(self, seeds: Sequence[int]) -> list[Start]:
        return list(self._map(self._reset, range(self.count), seeds))

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        began = time.perf_counter()
        transitions: list[Transition | None] = [*self._map(self._step, range(self.count), actions)]
        self._slow_calls += 1 if time.perf_counter() - began > SLOW_STEP * self.count else -1
        self.steps += self.count
        return transitions

    def restart(self, env: int) -> Start:
        return self._reset(env, None)

    def blame(self, error: BaseException, env: int) -> None:
        self._steppers[env].blame(error, max(self.steps - self.count + env + 1, 1))

    def notes(self) -> list[str]:
        if not (self._advises and self._slow_calls > 0):
            return []
        return [
            "The environment is slow, and ran on one core. If copies of it can run at the same "
            "time, parallel='processes' is quicker and gives the same results."
        ]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        for stepper in self._steppers:
            self._release(stepper.env)

    def _reset(self, env: int, seed: int | None) -> Start:
        stepper = self._steppers[env]
        try:
            return stepper.reset(seed), stepper.mask
        except Exception as error:
            stepper.blame(error, self.steps + 1)
            raise

    def _step(self, env: int, action: Action) -> Transition:
        stepper = self._steppers[env]
        try:
            observation, reward, terminated, truncated = stepper.step(action)
        except Exception as error:
            stepper.blame(error, self.steps + env + 1)
            raise
        discount = 0.0 if terminated else float(stepper.sign)
        return Transition(
            action, reward, discount, truncated, observation, stepper.mask, stepper.info
        )
