"""Ordinary environments, stepped side by side: in turn, by threads, or in processes."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from qlearn.tasks.environments.actors import ActorLostError, Actors, Cluster
from qlearn.tasks.environments.group import SLOW_STEP, Group
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Start, Transition


class PlainEnvironments:
    def __init__(self, task: Task, count: int, parallel: str | Cluster) -> None:
        self.count, self.steps = count, 0
        self._group = Group(task, count, parallel, training=True)
        self._steppers, self._value = self._group.steppers, task.joint_actions.value
        self.spare_steps = self._group.spare_steps
        self._pool = ThreadPoolExecutor(count) if parallel == "threads" else None
        self._map = self._pool.map if self._pool else map
        self._slow_calls = 0  # less the quick ones

    def reset(self, seeds: Sequence[int]) -> list[Start]:
        return list(self._map(self._reset, range(self.count), seeds))

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        began = time.perf_counter()
        if self._group.processes:
            self._group.submit(dict(enumerate(map(self._value, actions))))
        if isinstance(self._group.processes, Actors):
            actions = self._group.processes.taken(actions)
        transitions = [*self._map(self._step, range(self.count), actions)]
        self._slow_calls += 1 if time.perf_counter() - began > SLOW_STEP * self.count else -1
        self.steps += self.count
        return transitions

    def restart(self, env: int) -> Start:
        return self._reset(env, None)

    def blame(self, error: BaseException, env: int) -> None:
        self._steppers[env].blame(error, max(self.steps - self.count + env + 1, 1))

    def notes(self) -> list[str]:
        if processes := self._group.processes:
            return [f"The {self.count} environments were stepped in {processes.count} processes."]
        if not (self._group.is_held_back and self._slow_calls > 0):
            return []
        return [
            "The environment is slow, and ran on one core. If copies of it can run at the same "
            "time, parallel='processes' is quicker and gives the same results."
        ]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._group.close()

    def _reset(self, env: int, seed: int | None) -> Start:
        stepper = self._steppers[env]
        try:
            return stepper.reset(seed), stepper.mask
        except Exception as error:
            stepper.blame(error, self.steps + 1)
            raise

    def _step(self, env: int, action: Action) -> Transition | None:
        stepper = self._steppers[env]
        try:
            observation, reward, terminated, truncated = stepper.step(action)
        except ActorLostError:
            return None
        except Exception as error:
            stepper.blame(error, self.steps + env + 1)
            raise
        discount = 0.0 if terminated else float(stepper.sign)
        return Transition(
            action, reward, discount, truncated, observation, stepper.mask, stepper.info
        )
