"""Actions as learners see them (0, 1, 2, ...) and as the environment does, and their masks."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks.spaces import brief

MOST_ACTIONS = 100_000


class Actions:
    """Numbers the actions of a space. A MultiDiscrete space has one for each combination."""

    def __init__(self, space: spaces.Space) -> None:
        if isinstance(space, spaces.Box):
            raise QlearnError(
                "Q-learning needs discrete actions, and this task's are continuous. "
                "Wrap it in gymnasium.wrappers.DiscretizeAction(env, bins=5)."
            )
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise QlearnError(
                f"qlearn can't take actions from {brief(space)}. Use Discrete or MultiDiscrete."
            )
        self.space = space
        self.sizes: list[int] = np.ravel(
            space.n if isinstance(space, spaces.Discrete) else space.nvec
        ).tolist()
        self.count = math.prod(self.sizes)
        if self.count > MOST_ACTIONS:
            raise QlearnError(
                f"The task has {self.count:,} actions, and the limit is {MOST_ACTIONS:,}. "
                "Offer fewer, or spread the choice over several steps."
            )
        self._digits = np.indices(self.sizes).reshape(len(self.sizes), -1).T
        values = self._digits.reshape(self.count, *(space.shape or ())) + space.start
        self.values: np.ndarray = values.astype(space.dtype)  # by number
        self.all = np.ones(self.count, bool)
        # Each array is a copy, since environments may change the action that they are given.
        self.value: Callable[[int], Any] = (
            (lambda number: self.values[number].copy())
            if space.shape
            else self.values.tolist().__getitem__
        )

    def read_mask(self, mask: Any, may_be_empty: bool = False) -> np.ndarray:
        """One boolean for each action, from any of the usual forms of a mask."""
        several = len(self.sizes) > 1
        if several and isinstance(mask, tuple | list) and len(mask) and np.ndim(mask[0]):
            mask = np.concatenate(mask)
            joint = False
        else:
            # Where both forms have one length (2 by 2), the usual per-dimension form is meant.
            joint = not several or np.size(mask) != sum(self.sizes)
        legal = np.array(mask, bool)
        if legal.shape != (self.count if joint else sum(self.sizes),):
            raise QlearnError(
                f"The action mask has shape {legal.shape}, and the task has {self.count} "
                "actions. Give one entry for each action."
            )
        if not joint:
            offsets = np.cumsum([0, *self.sizes[:-1]])
            legal = np.asarray(legal[self._digits + offsets].all(axis=1))
        if not may_be_empty and not np.count_nonzero(legal):
            raise QlearnError(
                "The action mask allows no action. Allow at least one, or end the episode there."
            )
        return legal


def mask_method(env: gym.Env) -> Callable[[], Any] | None:
    """The environment's `action_masks`, which gives the mask if `info` has no `action_mask`."""
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
