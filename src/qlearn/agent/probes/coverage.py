"""Which kind of exploration suits a task, from how many observations random play reaches."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qlearn.agent.probes import random_play
from qlearn.agent.probes.random_play import RandomStep
from qlearn.tasks.task import Task

MOST_NUMBERS = 4096  # in an observation; larger ones are pictures, which seldom come twice
MOSTLY_NEW, FEW_NEW = 0.8, 0.35  # of the observations
CLEARLY_MORE = 1.2
RARE = 0.01  # of the steps
_FIRST_STEPS = 100


class Coverage(NamedTuple):
    repeats_help: bool  # repeated random actions reach more observations than single ones
    counts_help: bool  # rewards are rare, and observations come often enough to be counted
    one_hot: bool  # no observation has more than one number that isn't zero


def measure(task: Task, seed: int, steps: int | None, longest_hold: int) -> Coverage | None:
    """None where counting observations tells nothing, since few of them ever come twice."""
    count = random_play.allowance(task, steps) // 2
    if not count or task.compiled or sum(leaf.size for leaf in task.leaves) > MOST_NUMBERS:
        return None
    single: list[RandomStep] = []
    for step in random_play.play(task, seed, count):
        single.append(step)
        if len(single) == _FIRST_STEPS and _reached(single) == _FIRST_STEPS:
            return None
    reached = _reached(single)
    if reached > MOSTLY_NEW * count:
        return None
    repeated = random_play.play(task, seed, count, longest_hold)
    rewards = np.array([step.reward for step in single])
    # Where nearly every step has a cost, untried actions already look the best.
    sparse = bool(np.mean(rewards > 0) < RARE and np.mean(rewards == 0) > 0.25)
    one_hot = all(sum(map(np.count_nonzero, step.observation)) <= 1 for step in single)
    return Coverage(
        repeats_help=_reached(repeated) > CLEARLY_MORE * reached,
        counts_help=sparse and (one_hot or reached < FEW_NEW * count),
        one_hot=one_hot,
    )


def _reached(steps: Iterable[RandomStep]) -> int:
    return len({b"".join(leaf.tobytes() for leaf in step.next_observation) for step in steps})
