"""Independent seeds, all derived from a run's one seed."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    LEARNING = 0
    ENVIRONMENT = 1
    WEIGHTS = 2
    SELECTION = 3  # of the best policy, during training
    EVALUATION = 4
    PROBE = 5
    TEACHER = 6


def derive(seed: int, *path: int) -> int:
    """A seed of 31 bits, since some environments take no more."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)
