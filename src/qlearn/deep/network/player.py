"""Greedy play from Python, with the memory that it carries between calls."""

from typing import Any

import jax
import numpy as np

from qlearn.agent.evaluation import Actor, greedy
from qlearn.deep.config import NetworkSpec
from qlearn.deep.network import policy as policies
from qlearn.deep.network.policy import Memory, Policy
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf, read_many


class Player:
    """Each row of a batch is an episode of its own."""

    def __init__(self, shape: NetworkSpec) -> None:
        self._shape = shape
        self._look = policies.compiled_look(shape)
        self.reset()

    def reset(self) -> None:
        self._memory: Memory | None = None
        self._batch = 0

    def values(self, policy: Policy, arrays: list[np.ndarray]) -> np.ndarray:
        """Look, without advancing memory."""
        return self._see(policy, arrays)[0]

    def choose(
        self, policy: Policy, arrays: list[np.ndarray], legal: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The greedy actions, and all the values."""
        q, memory = self._see(policy, arrays)
        actions = greedy(q, legal)
        if memory.frames or memory.core is not None:
            self._memory, self._batch = policies.remember(memory, actions.astype(np.int32)), len(q)
        return actions, q

    def actor(self, policy: Policy, parts: list[Leaf], lanes: int) -> Actor:
        """For evaluation. Idle lanes are padded, so that one batch size is all that compiles."""

        def act(playing: list[int], seen: list[Any], masks: list[Any], first: list[bool]) -> Any:
            source = np.zeros(lanes, int)
            source[playing] = range(len(playing))
            if self._memory is not None and any(first):
                self._memory = jax.tree.map(np.array, self._memory)
                for array in jax.tree.leaves(self._memory):
                    array[np.array(playing)[first]] = 0
            legal = None
            if any(mask is not None for mask in masks):
                everything = np.ones(self._shape.actions, bool)
                legal = np.array([everything if m is None else m for m in masks])[source]
            actions, q = self.choose(policy, [a[source] for a in read_many(parts, seen)], legal)
            return actions[playing].tolist(), q[playing, actions[playing]].tolist()

        return act

    def _see(self, policy: Policy, arrays: list[np.ndarray]) -> tuple[np.ndarray, Memory]:
        batch, memory = len(arrays[0]), self._memory
        if memory is None:
            memory = policies.no_memory(self._shape, batch)
        elif batch != self._batch:
            raise QlearnError(
                f"The agent remembers {self._batch} episodes and was given {batch} observations. "
                "Call reset() before changing the size of the batch."
            )
        q, memory = self._look(policy, memory, self._shape.inputs.encode(arrays))
        return np.asarray(q), memory
