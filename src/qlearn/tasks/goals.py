"""Tasks whose observation holds a goal, as Gymnasium-Robotics' do."""

import math
from collections.abc import Callable, Mapping
from typing import Self, cast

import gymnasium as gym
import numpy as np

from qlearn.tasks.task import Task
from qlearn.tasks.transition import Transition

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def goal(step: Transition, key: str) -> object:
    return cast(Mapping[str, object], step.next_observation)[key]


class Goals:
    """What a step would have brought under another goal. The environment's functions are given
    one step at a time, as its own `step` gives them, so they need not be vectorised."""

    def __init__(self, env: gym.Env) -> None:
        self._reward, self._ends = (_method(env, f"compute_{x}") for x in ("reward", "terminated"))
        self._best_going_on = -math.inf  # the highest reward of a real step that ended nothing

    @classmethod
    def of(cls, task: Task) -> Self | None:
        achieved, desired = (
            [(leaf.path[1:], leaf.shape) for leaf in task.leaves if leaf.path[:1] == (key,)]
            for key in (ACHIEVED, DESIRED)
        )
        has_goals = achieved and achieved == desired and task.has_environment and not task.game
        return cls(task.env) if has_goals and _method(task.env, "compute_reward") else None

    def outcome(self, step: Transition, desired: object) -> tuple[float, bool]:
        """The reward, and whether the goal ends the episode. With no `compute_terminated`, it does
        if the reward is higher than any after which a real episode has gone on."""
        assert self._reward
        arguments = goal(step, ACHIEVED), desired, step.info
        reward = float(np.asarray(self._reward(*arguments)).item())
        if self._ends:
            return reward, bool(self._ends(*arguments))
        return reward, reward > self._best_going_on

    def explains(self, before: Transition, step: Transition) -> bool:
        """Whether `compute_reward` gives a real step's reward. The step may show a new goal."""
        for each in (step, before):
            reward = self.outcome(step, goal(each, DESIRED))[0]
            if math.isclose(reward, step.reward, rel_tol=1e-3, abs_tol=1e-6):
                if step.discount:
                    self._best_going_on = max(self._best_going_on, reward)
                return True
        return False


def _method(env: gym.Env, name: str) -> Callable[..., object] | None:
    """Gymnasium-Robotics' base class declares each, and a subclass may leave one abstract."""
    found = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return None if getattr(found, "__isabstractmethod__", False) else found
