"""Time and chance inside compiled code.

A clock is three unsigned numbers: the seed, the tick, and how often the tick has wrapped.
Random numbers are a hash of those, so they don't depend on how a run is cut into chunks, and
they fuse into the code that uses them, which JAX's own generators don't on the CPU.
"""

import enum
import math

import jax
import jax.numpy as jnp
import numpy as np


class Draw(enum.IntEnum):
    EXPLORE = 0
    STEP = 1
    RESET = 2
    SAMPLE = 3


def at(seed: int, ticks: int = 0) -> np.ndarray:
    return np.array([seed, ticks % 2**32, ticks // 2**32], np.uint32)


def advance(clock: jax.Array) -> jax.Array:
    wraps = clock[1] == np.uint32(2**32 - 1)
    return clock + jnp.where(np.array([0, 0, 1], bool), wraps, np.array([0, 1, 0], np.uint32))


def ticks(clock: jax.Array) -> jax.Array:
    return clock[1].astype(jnp.float32) + 2.0**32 * clock[2].astype(jnp.float32)


@jax.custom_batching.custom_vmap
def shared(count: jax.Array) -> jax.Array:
    """Marks a count that is the same for all the seeds that advance together. A loop whose bound
    differed between them would copy all that it carries on every turn."""
    return count


@shared.def_vmap
def _first(size: int, batched: list[bool], count: jax.Array) -> tuple[jax.Array, bool]:
    return count[0] if batched[0] else count, False


def uniform(
    clock: jax.Array, draw: Draw, shape: tuple[int, ...], turn: jax.Array | int = 0
) -> jax.Array:
    """Numbers strictly between 0 and 1. `turn` tells apart several draws within one tick."""
    clock = jnp.asarray(clock)
    purpose = 4 * jnp.asarray(turn, jnp.uint32) + np.uint32(draw)
    stream = _mix(_mix(clock[0] + np.uint32(0x9E3779B9) * clock[2]) + purpose)
    places = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = _mix(_mix(_mix(places ^ stream) + clock[1]) ^ clock[0])
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def _mix(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
