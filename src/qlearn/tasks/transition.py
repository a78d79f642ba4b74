"""One step of one environment, as learners are given it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# An action's index, counted from 0. Factored actions have an index for each dimension.
Action = int | tuple[int, ...]
# One boolean for each action value, true where legal. None means that all are.
Mask = np.ndarray | None
Info = Mapping[str, object]
Start = tuple[object, Mask]  # an episode's first observation, and its mask


class Transition(NamedTuple):
    action: Action
    reward: float
    # What the next state's value is multiplied by, beside gamma: 1 as a rule, 0 after a
    # termination, and -1 where the turn passes to the opponent.
    discount: float
    truncated: bool
    next_observation: object  # as the environment gave it, which may later reuse the array
    next_mask: Mask
    info: Info
