"""What acting carries from one step of an episode to the next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network import network
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Params
from qlearn.deep.network.spec import NetworkSpec


class Memory(NamedTuple):
    """For a batch of episodes. All zeros is an episode's start."""

    core: Array | None  # None without a recurrent core
    previous: Array | None  # the previous action's index plus 1; None likewise
    frames: tuple[Array, ...]  # each image's earlier frames, or the vector's, if they are stacked


def blank(spec: NetworkSpec, batch: int) -> Memory:
    frames = tuple(
        np.zeros((batch, *image.shape[:2], image.shape[2] * (spec.frames - 1)), image.dtype)
        for image in spec.inputs.images
        if spec.frames > 1
    )
    if spec.vector_frames > 1:
        frames = (np.zeros((batch, (spec.inputs.width + 1) * (spec.frames - 1)), np.float32),)
    if not spec.memory_size:
        return Memory(None, None, frames)
    core = np.zeros((batch, spec.memory_size), np.float32)
    return Memory(core, np.zeros((batch, *spec.head.action_shape), np.int32), frames)


def forget(memory: Memory, first: Array) -> Memory:
    """Clear the episodes that begin now. With NumPy's `first`, NumPy does it."""
    xp = np if isinstance(first, np.ndarray) else jnp

    def clear(x: Array) -> Array:
        return xp.where(first.reshape(-1, *[1] * (x.ndim - 1)), np.zeros((), x.dtype), x)

    return jax.tree.map(clear, memory)


def kept_where(idle: np.ndarray, before: Memory, after: Memory) -> Memory:
    """An episode that takes no step keeps the memory that it had."""
    if not idle.any():
        return after
    return jax.tree.map(np.add, forget(after, idle), forget(before, ~idle))


def remember(memory: Memory, actions: Array) -> Memory:
    if memory.previous is None:
        return memory
    return memory._replace(previous=actions.astype(np.int32) + 1)


def step(
    spec: NetworkSpec, params: Params, memory: Memory, observation: Observation
) -> tuple[jax.Array, Memory]:
    """The head's outputs for one step of a batch of episodes, and their memory after it."""
    if spec.vector_frames > 1:
        ones = np.ones((len(observation.vector), 1), np.float32)
        stack = jnp.concat([*memory.frames, observation.vector, ones], axis=1)
        observation = observation._replace(vector=stack)
        memory = memory._replace(frames=(stack[:, spec.inputs.width + 1 :],))
    elif memory.frames:
        pairs = list(zip(memory.frames, observation.images, strict=True))
        stacks = tuple(jnp.concat([earlier, now], axis=-1) for earlier, now in pairs)
        kept = (stack[..., now.shape[-1] :] for stack, (_, now) in zip(stacks, pairs, strict=True))
        observation, memory = observation._replace(images=stacks), memory._replace(frames=(*kept,))
    if memory.core is None or memory.previous is None:
        return network.forward(spec, params, observation), memory
    sequence = jax.tree.map(lambda x: x[None], observation)
    outputs, cores = network.unroll(spec, params, sequence, memory.previous[None] - 1, memory.core)
    return outputs[0], memory._replace(core=cores[0])
