"""Which kind of exploration suits a task, from where random play gets to and what it meets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qlearn.agent.probes import random_play
from qlearn.agent.probes.random_play import RandomStep
from qlearn.agent.settings import Settings
from qlearn.tasks.task import Task

MOST_NUMBERS = 4096  # in an observation; larger ones are pictures, whose steps are slow
MOSTLY_NEW, FEW_NEW = 0.8, 0.35  # of the observations
CLEARLY_MORE = 1.5
RARE = 0.01  # of the steps
SMALL_COST = 0.01  # a larger one may be what the task is about, and a bonus must not drown it


class Coverage(NamedTuple):
    repeats_help: bool  # repeated random actions get further than single ones
    is_hazardous: bool = False  # most steps have a reward, and random ones soon end an episode
    counts_help: bool = False  # rewards are rare, and observations recur enough to be counted
    one_hot: bool = False  # no observation has more than one number that isn't zero


def measure(task: Task, settings: Settings, longest_hold: int) -> Coverage | None:
    count = random_play.allowance(task, settings) // 2
    if not count or task.compiled or sum(leaf.size for leaf in task.leaves) > MOST_NUMBERS:
        return None
    if not (single := random_play.play(task, settings, count)):
        return None
    reached, rewards = _reached(single), np.array([step.reward for step in single])
    if reached > MOSTLY_NEW * count:  # so counting them tells nothing
        lengths = {step.age for step in single if step.terminated}
        is_hazardous = len(lengths) > 1 and bool(np.mean(rewards != 0) > 0.5)
        return Coverage(repeats_help=not is_hazardous, is_hazardous=is_hazardous)
    repeated = random_play.play(task, settings, count, longest_hold)
    # Where nearly every step has a cost, untried actions already look the best.
    sparse = bool(np.mean(rewards > 0) < RARE and np.mean(rewards == 0) > 0.25)
    sparse &= bool(rewards.min() >= -SMALL_COST)
    one_hot = all(sum(map(np.count_nonzero, step.observation)) <= 1 for step in single)
    return Coverage(
        repeats_help=_reached(repeated) > CLEARLY_MORE * reached,
        counts_help=sparse and (one_hot or reached < FEW_NEW * count),
        one_hot=one_hot,
    )


def _reached(steps: Iterable[RandomStep]) -> int:
    return len({b"".join(leaf.tobytes() for leaf in step.next_observation) for step in steps})
