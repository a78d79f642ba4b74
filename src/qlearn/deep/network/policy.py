"""A policy: the network's weights and the scales of its inputs and values. And acting with one."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import NetworkSpec
from qlearn.deep.network import network
from qlearn.deep.network.inputs import Observation

FURTHEST = 10.0  # standard deviations; inputs are clipped there


class Policy(NamedTuple):
    weights: Any
    inputs: Any  # a row of means and a row of variances: for each number, then for each pixel
    outputs: Any  # a value is outputs[0] + outputs[1] * what the network says


class Memory(NamedTuple):
    """What acting carries from one step to the next. All zeros is an episode's start."""

    core: Any  # None without a recurrent core
    previous: Any  # the previous action's number plus 1; None likewise
    frames: tuple[Any, ...]  # each image's earlier frames; empty unless they are stacked


def new_policy(shape: NetworkSpec, seed: int) -> Policy:
    weights = network.flatten(network.Network(shape, np.random.default_rng(seed)))
    pixels = sum(math.prod(image.shape) for image in shape.inputs.images)
    inputs = np.zeros((2, 0 if shape.plain else shape.inputs.numbers + pixels), np.float32)
    return Policy(weights, inputs, np.array([0, 1], np.float32))


def copy(policy: Policy) -> Policy:
    """A policy to keep: learning changes the arrays of its own in place."""
    return jax.device_put(jax.tree.map(np.array, policy))


def no_memory(shape: NetworkSpec, batch: int) -> Memory:
    frames = tuple(
        np.zeros((batch, *image.shape[:2], image.shape[2] * (shape.frames - 1)), image.dtype)
        for image in shape.inputs.images
        if shape.frames > 1
    )
    if not shape.memory_size:
        return Memory(None, None, frames)
    return Memory(
        np.zeros((batch, shape.memory_size), np.float32), np.zeros(batch, np.int32), frames
    )


def forget(memory: Memory, first: jax.Array) -> Memory:
    def clear(x: jax.Array) -> jax.Array:
        return jnp.where(first.reshape(-1, *[1] * (x.ndim - 1)), jnp.zeros_like(x), x)

    return jax.tree.map(clear, memory)


def remember(memory: Memory, actions: Any) -> Memory:
    return memory if memory.previous is None else memory._replace(previous=actions + 1)


def values(
    shape: NetworkSpec, policy: Policy, seen: Observation, previous: Any = None, core: Any = None
) -> tuple[jax.Array, Any]:
    """Q-values in the task's units, for raw observations whose frames are already stacked."""
    net = network.unflatten(shape, policy.weights)
    if shape.narrow:
        net = network.narrowed(net)
    outputs, core = net(_scaled(shape, policy.inputs, seen), previous, core)
    return (outputs if shape.plain else policy.outputs[0] + policy.outputs[1] * outputs), core


def look(
    shape: NetworkSpec, policy: Policy, memory: Memory, seen: Observation
) -> tuple[jax.Array, Memory]:
    """Q-values for one step of a batch of episodes, and their memory after it."""
    frames = memory.frames
    if frames:
        stacks = tuple(jnp.concat(both, axis=-1) for both in zip(frames, seen.images, strict=True))
        frames = tuple(s[..., -f.shape[-1] :] for s, f in zip(stacks, frames, strict=True))
        seen = seen._replace(images=stacks)
    if memory.core is None:
        return values(shape, policy, seen)[0], memory._replace(frames=frames)
    q, core = values(shape, policy, seen, memory.previous[None] - 1, memory.core)
    return q, Memory(core[0], memory.previous, frames)


@functools.lru_cache(maxsize=64)
def compiled_look(shape: NetworkSpec) -> Any:
    return jax.jit(functools.partial(look, shape))


def best_action(q: jax.Array, legal: jax.Array) -> jax.Array:
    return jnp.where(legal, q, -jnp.inf).argmax(axis=-1)


def _scaled(shape: NetworkSpec, statistics: jax.Array, seen: Observation) -> Observation:
    inputs, count = shape.inputs, shape.inputs.numbers
    vector, images = seen.vector[:, :count], [x.astype(jnp.float32) for x in seen.images]
    if shape.plain:
        both = zip(images, inputs.images, strict=True)
        images = [x * (1 / 255) if image.dtype == np.uint8 else x for x, image in both]
    else:
        sizes = [count, *(math.prod(image.shape) for image in inputs.images)]
        of_numbers, *of_images = jax.lax.split(statistics, sizes, axis=1)
        vector = _standard(vector, of_numbers[0], of_numbers[1])
        # Taking each pixel's mean away leaves what moves. Left in, a bright, still background
        # drowns a small ball, and the network learns a constant.
        for i, (image, (mean, variance)) in enumerate(zip(inputs.images, of_images, strict=True)):
            means = jnp.concat([mean.reshape(image.shape)] * shape.frames, axis=-1)
            images[i] = _standard(images[i], means, variance.mean())
    if inputs.counts:
        owners = count + np.repeat(np.arange(len(inputs.counts)), inputs.counts)
        meanings = np.concatenate([np.arange(n, dtype=np.float32) for n in inputs.counts])
        digits = seen.vector[:, count:] if len(inputs.counts) == 1 else seen.vector[:, owners]
        vector = jnp.concat([vector, (digits == meanings).astype(jnp.float32)], axis=1)
    return Observation(vector, tuple(images))


def _standard(x: jax.Array, mean: jax.Array, variance: jax.Array) -> jax.Array:
    # Below a millionth of its mean, a float32's variation is only rounding.
    shrink = jax.lax.rsqrt(variance + jnp.square(1e-6 * mean) + 1e-30)
    return jnp.clip((x - mean) * shrink, -FURTHEST, FURTHEST)
