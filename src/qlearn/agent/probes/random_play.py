"""Random steps in an environment of their own, which no run counts or learns from."""

import math
import time
from typing import NamedTuple

import numpy as np

from qlearn.agent.seeds import Stream, derive
from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError
from qlearn.tasks.observations import read_many
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action

MOST_STEPS, FEWEST_STEPS = 1500, 400


class RandomStep(NamedTuple):
    observation: list[np.ndarray]  # an array for each leaf
    action: Action
    reward: float
    next_observation: list[np.ndarray]
    terminated: bool
    age: int  # earlier steps in the episode


def allowance(task: Task, settings: Settings) -> int:
    """How many steps a probe may take: up to a tenth of the run's."""
    count = min(MOST_STEPS, settings.first_schedule_length(10 * MOST_STEPS) // 10)
    if count < FEWEST_STEPS or not task.has_environment:
        return 0
    # An only environment may be a device, which must take just the steps that were asked for.
    return 0 if task.single or task.game or task.model else count


def play(task: Task, settings: Settings, count: int, longest_hold: int = 1) -> list[RandomStep]:
    """An action is repeated for n steps or more with probability 1/n, as a network repeats it.
    Where the steps would take over a fortieth of the run's `seconds`, there are none."""
    deadline = time.perf_counter() + (settings.seconds or math.inf) / 40
    steps: list[RandomStep] = []
    seed, env, taken = derive(settings.seed, Stream.PROBE), task.make(), 0
    rng, stepper = np.random.default_rng(seed), Stepper(env, task.actions)
    try:
        now, repeats = read_many(task.leaves, [stepper.reset(seed)]), 0
        while taken < count:
            if time.perf_counter() > deadline:
                return []
            if not repeats:
                draw = int(rng.integers(2**32))
                repeats = min(int(1 / (1 - rng.random())), longest_hold)
            # The same draw gives the same action, for as long as the mask allows it.
            source = rng if longest_hold == 1 else np.random.default_rng(draw)
            age, action = stepper.age, task.actions.random(source, stepper.mask)
            taken, repeats = taken + 1, repeats - 1
            observation, reward, terminated, truncated = stepper.step(action)
            after = read_many(task.leaves, [observation])
            steps.append(RandomStep(now, action, reward, after, terminated, age))
            now = read_many(task.leaves, [stepper.reset()]) if terminated or truncated else after
    except QlearnError as error:
        stepper.blame(error, taken)
        raise
    finally:
        task.release(env)
    return steps
