"""One step of one environment, as learners are given it."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# An action's index, counted from 0. Factored actions have an index for each dimension.
Action = int | tuple[int, ...]
# One boolean for each action value, true where legal. None means that all are.
Mask = np.ndarray | None
Info = Mapping[str, object]
Start = tuple[object, Mask]  # an episode's first observation, and its mask


class Advice(NamedTuple):
    """What a teacher, which is a function or a log, would have done at a step."""

    action: Action | None  # None where it can't be asked
    pull: float  # toward all advised actions, at present: from 1 down to 0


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
    advice: Advice | None = None

    def copy(self) -> "Transition":
        """To keep. An entry of `info` may be too large to copy, and is shared."""
        observation, mask = copy.deepcopy((self.next_observation, self.next_mask))
        return self._replace(next_observation=observation, next_mask=mask, info=dict(self.info))
