"""From a user's observations to a policy's inputs, and from its choices to the user's actions."""

from typing import Protocol

import numpy as np

from qlearn.agent.parts import Policy
from qlearn.errors import QlearnError
from qlearn.tasks.observations import read_batch
from qlearn.tasks.task import Task


class Interface(Protocol):
    """A log has its own, which goes by columns and labels in place of spaces."""

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        """The leaves of one observation or a batch, and whether it was a batch."""

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        """The greedy action, or an array of them for a batch."""


class SpaceInterface:
    def __init__(self, task: Task) -> None:
        self._task = task

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        return read_batch(self._task.leaves, observation)

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        task = self._task
        leaves, batched = read_batch(task.leaves, observation)
        if mask is None:
            mask = task.mask_in(observation)
        if mask is None and policy.needs_mask:
            raise QlearnError(
                "This agent learned with action masks, and its values for illegal actions mean "
                "nothing. Give the mask: agent.act(obs, mask)."
            )
        legal = None if mask is None else task.actions.read_masks(mask, len(leaves[0]))
        chosen = policy.act(leaves, legal)
        if batched:
            return task.actions.batch(chosen)
        index = chosen.tolist()[0]
        return task.actions.value(tuple(index) if task.actions.factored else index)
