"""Random numbers and the count of steps inside compiled code.

An RNG counter is three unsigned numbers: the seed, the step, and how often the step has wrapped.
Random numbers are a hash of those, so they don't depend on how a run is split into chunks, and
they fuse into the code that uses them, which JAX's own generators don't on the CPU.
"""

import enum
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from qlearn.deep.network.layers import Array


class Draw(enum.IntEnum):
    EXPLORE = 0
    STEP = 1
    RESET = 2
    SAMPLE = 3


def counter_at(seed: int, steps: int = 0) -> np.ndarray:
    return np.array([seed, steps % 2**32, steps // 2**32], np.uint32)


def advance(counter: Array, steps: ArrayLike) -> Array:
    seed, step, wraps = counter
    later = step + jnp.asarray(steps, jnp.uint32)
    return jnp.stack([seed, later, wraps + (later < step)])


def steps(counter: Array) -> Array:
    _, step, wraps = counter.astype(jnp.float32)
    return step + 2.0**32 * wraps


@jax.custom_batching.custom_vmap
def shared(count: Array) -> Array:
    """Marks a count that is the same for all vmapped seeds. A loop whose bound differed between
    them would copy all that it carries on every iteration."""
    return count


@shared.def_vmap
def _first(size: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return count[0] if batched[0] else count, False


@jax.jit(static_argnums=(1, 2))  # so that it is traced once for each shape
def uniform(counter: Array, draw: Draw, shape: tuple[int, ...], number: ArrayLike = 0) -> Array:
    """Numbers strictly between 0 and 1. `number` tells apart several draws at one step."""
    seed, step, wraps = counter
    purpose = 4 * jnp.asarray(number, jnp.uint32) + np.uint32(draw)
    stream = mix(mix(seed + np.uint32(0x9E3779B9) * wraps) + purpose)
    places = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = mix(mix(mix(places ^ stream) + step) ^ seed)
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def digest(arrays: list[Array]) -> Array:
    """A hash of each row of some arrays."""
    rows = [x.reshape(len(x), math.prod(x.shape[1:])).astype(jnp.float32) for x in arrays]
    bits = jax.lax.bitcast_convert_type(jnp.concat(rows, axis=1), jnp.uint32)
    return mix(mix(mix(bits) + jnp.arange(bits.shape[1], dtype=jnp.uint32)).sum(axis=1))


@jax.jit
def mix(x: Array) -> Array:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
