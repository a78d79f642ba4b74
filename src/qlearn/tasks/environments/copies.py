"""Whether a task's environments are independent copies of one task."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks import wrappers
from qlearn.tasks.actions import Actions
from qlearn.tasks.environments.generators import Generators
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

_STEPS = 8  # in one replay
_CONFIRMATIONS = 10  # of a difference, since a generator that ignores the seed may mimic one

Trace = list[str | None]  # a digest of each answer
_SCALERS = gym.ObservationWrapper, gym.RewardWrapper


def is_trusted(task: Task) -> bool:
    """Whether its environments are known to depend on their seeds alone."""
    return bool(task.model or task.compiled or task.functional or task.description.kind == "atari")


class Replays:
    """Plays the same few random actions from the same seeds, again and again."""

    def __init__(self, actions: Actions, seconds: float = math.inf) -> None:
        self._actions, self._deadline, self.steps = actions, time.perf_counter() + seconds, 0

    def alone(self, env: gym.Env) -> Trace:
        return list(self._answers(env))

    def repeats(self, env: gym.Env) -> bool:
        return self.alone(env) == self.alone(env)

    def in_turns(self, first: gym.Env, second: gym.Env) -> tuple[Trace, Trace]:
        """The second starts later, so that the two would disturb any state that they share."""
        delayed = itertools.chain([None, None], self._answers(second))
        ours, theirs = zip(*itertools.zip_longest(self._answers(first), delayed), strict=True)
        return list(ours[:-2]), list(theirs[2:])

    def _answers(self, env: gym.Env) -> Iterator[str | None]:
        stepper, generators = Stepper(env, self._actions), Generators(env)
        rng = np.random.default_rng(0)
        over = True
        answer: tuple[object, ...]
        for call in range(_STEPS + 1):
            if time.perf_counter() > self._deadline:
                raise TimeoutError
            with generators:
                generators.seed(call)
                if over:
                    answer, over = (stepper.reset(call),), False
                else:
                    answer = stepper.step(self._actions.random(rng, stepper.mask))
                    over, self.steps = any(answer[2:]), self.steps + 1
            yield fingerprint(answer)


def check(task: Task, envs: int, seconds: float) -> int:
    """Refuse a task whose copies can't stand in for one another, and return the steps that this
    took. Where they share a simulator and one environment is enough, the task keeps to one.
    After `seconds`, it has the benefit of the doubt."""
    if not task.has_environment or is_trusted(task) or task.fixed_envs:
        return 0
    replays = Replays(task.joint_actions, seconds)
    try:
        shared, refusal = _compare_new(replays, task)
    except Exception:
        try:
            _compare_new(replays, task)
        except Exception:  # out of time, or a fault that training will meet too, and can place
            return replays.steps
        raise  # it came only once, and would otherwise pass unseen
    if refusal:
        raise refusal
    if shared and envs > 1:
        raise QlearnError(
            f"Stepping one copy of {task.name} changes another, so they share a simulator. Make "
            "the simulator in the constructor, or give envs=1."
        )
    if shared:
        task.keep_to_one()
    return replays.steps


def _compare_new(replays: Replays, task: Task) -> tuple[bool, QlearnError | None]:
    with contextlib.ExitStack() as stack:
        first, second = task.make(), task.make()
        for env in (first, second):
            stack.callback(task.release, env)
        return _compare(replays, first, second, task.name)


def _compare(
    replays: Replays, first: gym.Env, second: gym.Env, name: str
) -> tuple[bool, QlearnError | None]:
    """Whether the two share their state, and any other reason to refuse them."""
    alone = replays.alone(first)
    ours, theirs = replays.in_turns(first, second)
    if alone == ours == theirs:
        return False, None
    for _ in range(_CONFIRMATIONS):
        if replays.alone(first) != alone:
            # It doesn't follow its seed, so differences show nothing, unless a wrapper made them.
            for layer in wrappers.layers(first) if alone == theirs else ():
                if isinstance(layer, _SCALERS) and replays.repeats(layer.env):
                    return False, wrappers.refusal(type(layer).__name__)
            return False, None
        if replays.in_turns(first, second) != (ours, theirs):
            return False, None
    if ours != alone:
        return True, None
    return False, QlearnError(
        f"Two copies of {name} answer differently to the same seed and actions, so a policy would "
        "be scored on another problem than it learned. Draw the problem in reset, or give one "
        "environment object in place of its class or name."
    )
