"""A network with fixed parameters, which acts from Python."""

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import jax
import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Actor, Choice
from qlearn.deep import runtime
from qlearn.deep.network import memory as memories
from qlearn.deep.network import network, pop_art, saving
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.memory import Memory
from qlearn.deep.network.network import Params
from qlearn.deep.network.spec import NetworkSpec
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.transition import Mask

KERNEL_WEIGHTS = 2**18  # JAX is the quicker for a network with more
KERNEL_PRODUCTS = 2**21  # or for a batch that takes more multiplications
_ENCODER = "weights/encoder/"


class NetworkPolicy:
    """Where it has memory, each row of a batch is an episode of its own."""

    def __init__(
        self, spec: NetworkSpec, params: Params, leaves: Sequence[Leaf], needs_mask: bool = False
    ) -> None:
        self.spec, self.leaves, self.needs_mask = spec, list(leaves), needs_mask
        self.params: Params = jax.tree.map(np.array, params)  # learning changes its own in place
        self.has_memory = spec.has_memory
        self.memory: Memory | None = None
        self._compiled: dict[tuple[int, ...], Callable[..., tuple[jax.Array, Memory]]] = {}
        is_dense = not (spec.has_memory or spec.encoder or spec.inputs.images or spec.inputs.lists)
        is_dense &= not (spec.head.advantage_learning or spec.head.avoids_no_ops)
        self.has_kernel = is_dense and spec.dense_weights <= KERNEL_WEIGHTS
        self._kernel_rows = KERNEL_PRODUCTS // spec.dense_weights if self.has_kernel else -1

    @classmethod
    def from_arrays(cls, spec: NetworkSpec, leaves: Sequence[Leaf], arrays: Arrays) -> Self:
        if spec.encoder:
            names = [name for name in arrays if name.startswith(_ENCODER)]
            spec.encoder.require_match({n.removeprefix(_ENCODER): arrays[n].shape for n in names})
        params = saving.restored(network.init(spec, seed=0), arrays)
        return cls(spec, params, leaves, needs_mask=bool(arrays["needs_mask"]))

    def arrays(self) -> Arrays:
        return saving.named(self.params) | {"needs_mask": np.array(self.needs_mask)}

    def copy(self) -> Self:
        return type(self)(self.spec, self.params, self.leaves, self.needs_mask)

    def reset(self) -> None:
        self.memory = None

    def q_values(self, leaves: list[np.ndarray], legal: np.ndarray | None = None) -> np.ndarray:
        """Beside a Sequence, only the width of `legal` tells how many actions there are."""
        if len(leaves[0]) <= self._kernel_rows:
            return self.kernel(self.spec.inputs.vector(leaves))
        return self._read(self.step, self._recall(len(leaves[0])), leaves, legal)[0]

    def quantiles(self, leaves: list[np.ndarray]) -> np.ndarray:
        """The return's distribution for each action: (batch, quantiles, width), in rising order, at
        the probabilities `spec.head.levels`. This doesn't advance memory."""
        return np.sort(self._read(self._outputs, self._recall(len(leaves[0])), leaves)[0], axis=1)

    def act(self, leaves: list[np.ndarray], legal: np.ndarray | None) -> np.ndarray:
        if len(leaves[0]) <= self._kernel_rows:
            return np.asarray(self.spec.head.greedy(self.q_values(leaves), legal))
        q, memory = self._read(self.step, self._recall(len(leaves[0])), leaves, legal)
        actions = np.asarray(self.spec.head.greedy(q, legal))
        self.memory = memories.remember(memory, actions) if self.has_memory else None
        return actions

    def step(self, memory: Memory, observation: Observation) -> tuple[np.ndarray, Memory]:
        """Q-values for one step of a batch of episodes whose memory the caller keeps."""
        if len(observation.vector) <= self._kernel_rows:
            return self.kernel(np.ascontiguousarray(observation.vector)), memory
        return self._step_in_jax(memory, observation)

    def actor(self, envs: int) -> Actor:
        """Idle environments are padded, so that one batch size is all that compiles."""
        head, count = self.spec.head, envs
        memory = memories.blank(self.spec, count)
        # For so many rows the kernel is no quicker, and a compiled task is spared loading Numba.
        step = self._step_in_jax if count > 16 else self.step

        def choose(
            envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
        ) -> Choice:
            nonlocal memory
            rows, idle, before = np.zeros(count, int), np.ones(count, bool), memory
            rows[envs], idle[envs] = range(len(envs)), False
            if self.has_memory and any(first):
                memory = memories.forget(memory, np.array(first)[rows])
            legal = None
            if any(mask is not None for mask in masks):
                everything = np.ones_like(next(mask for mask in masks if mask is not None))
                legal = np.array([everything if m is None else m for m in masks])[rows]
            leaves = [leaf[rows] for leaf in read_many(self.leaves, observations)]
            q, memory = self._read(step, memory, leaves, legal)
            actions = np.asarray(head.greedy(q, legal))
            if self.has_memory:
                memory = memories.kept_where(idle, before, memories.remember(memory, actions))
            values = head.chosen(q[envs, None], actions[envs])[:, 0].tolist()
            indices = actions[envs].tolist()
            return Choice([*map(tuple, indices)] if head.factored else indices, values)

        return choose

    def _read(
        self,
        step: Callable[[Memory, Observation], tuple[np.ndarray, Memory]],
        memory: Memory,
        leaves: list[np.ndarray],
        legal: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Memory]:
        """A step on lists of any length. With candidates, the number of actions varies too."""
        inputs = self.spec.inputs
        q, memory = step(memory, inputs.with_room(leaves).encode(leaves))
        if (part := inputs.candidates) and len(q):
            q = part.in_order(q, leaves[part.leaf], None if legal is None else legal.shape[1])
        return q, memory

    def _recall(self, batch: int) -> Memory:
        if self.memory is None:
            return memories.blank(self.spec, batch)
        if batch != (remembered := len(jax.tree.leaves(self.memory)[0])):
            raise QlearnError(
                f"The agent remembers {remembered} episodes and was given {batch} observations. "
                "Call reset() before changing the size of the batch."
            )
        return self.memory

    def _step_in_jax(self, memory: Memory, observation: Observation) -> tuple[np.ndarray, Memory]:
        outputs, memory = self._outputs(memory, observation)
        return np.asarray(self.spec.head.values(outputs)), memory

    def _outputs(self, memory: Memory, observation: Observation) -> tuple[np.ndarray, Memory]:
        batch = len(observation.vector)
        if not batch:
            return np.zeros((0, self.spec.head.quantiles, self.spec.head.width), np.float32), memory
        if (size := 2 ** (batch - 1).bit_length()) > batch:  # so that few sizes are ever compiled
            rows = np.arange(size) % batch
            padded = jax.tree.map(lambda x: np.asarray(x)[rows], (memory, observation))
            outputs, memory = jax.tree.map(lambda x: np.asarray(x)[:batch], self._outputs(*padded))
            return outputs, memory
        arguments = self._on_device, memory, observation
        sizes = batch, *(rows.shape[1] for rows in observation.lists)
        if sizes not in self._compiled:
            self._compiled[sizes] = _step_program(self.spec).compiled(*arguments)
        outputs, memory = self._compiled[sizes](*arguments)
        return np.asarray(outputs), memory

    @cached_property
    def _on_device(self) -> Params:
        return jax.device_put(self.params, runtime.device())

    @cached_property
    def kernel(self) -> Callable[[Array], np.ndarray]:
        from qlearn.deep.network import kernel  # a compiled task never needs Numba

        linear, scale = kernel.bind(self.spec, self.params), self.params.values
        if not scale.tails.bend.any():
            return linear
        return lambda vectors: np.asarray(pop_art.expanded(scale, linear(vectors), np))


@functools.lru_cache(maxsize=64)
def _step_program(spec: NetworkSpec) -> runtime.Program[..., tuple[jax.Array, Memory]]:
    return runtime.jit(functools.partial(memories.step, spec), small=not spec.inputs.images)
