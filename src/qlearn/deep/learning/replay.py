"""Replay: a ring of consecutive steps for each environment, read as windows.

A row is one observation and what was then done and earned; the next row holds the next
observation, so each is stored once. An episode that is cut off gets one more row, for its last
observation. A row is a transition only if it ended its episode or the next row carries it on.
N-step targets, frame stacks and recurrent sequences are all windows of rows.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import StaticConfig
from qlearn.deep.network.inputs import Observation

# The columns of `Rows.step`. PREVIOUS is the action before, or -1 at an episode's start.
ACTION, REWARD, TERMINATED, EXPLORED, PREVIOUS = range(5)


class Rows(NamedTuple):
    seen: Observation
    legal: Any
    step: Any
    core: Any  # the recurrent memory before this observation, or None


class Replay(NamedTuple):
    rows: Rows  # position by position, and within that environment by environment
    cursor: Any  # each ring's next position
    filled: Any


class Window(NamedTuple):
    """Rows around some positions. The first axis is the offset, and the second the batch."""

    places: jax.Array
    exists: jax.Array


def empty_rows(design: StaticConfig, *batch: int, xp: Any = np) -> Rows:
    shape = design.shape
    return Rows(
        seen=shape.inputs.zeros(*batch, xp=xp),
        legal=xp.zeros((*batch, shape.actions), bool),
        step=xp.zeros((*batch, 5), np.float32),
        core=xp.zeros((*batch, shape.memory_size), np.float32) if shape.memory_size else None,
    )


def empty(design: StaticConfig) -> Replay:
    rows = empty_rows(design, design.length * design.envs, xp=jnp)
    return Replay(rows, jnp.zeros(design.envs, jnp.int32), jnp.zeros(design.envs, jnp.int32))


def add(
    design: StaticConfig, replay: Replay, rows: Rows, cut: jax.Array
) -> tuple[Replay, jax.Array]:
    """Write `rows`, which are (2, envs): each environment's step, and the last observation of
    those that were `cut` off. Returns where they went; past the end for those not written."""
    length, envs = design.length, design.envs
    places = _wrap(replay.cursor + np.arange(2)[:, None], length) * envs + np.arange(envs)
    places = jnp.where(cut | np.array([[True], [False]]), places, length * envs).reshape(-1)

    def write(old: jax.Array, new: jax.Array) -> jax.Array:
        new = new.reshape(2 * envs, *old.shape[1:])
        return old.at[places].set(new, mode="drop", wrap_negative_indices=False)

    cursor = _wrap(replay.cursor + 1 + cut, length)
    filled = jnp.minimum(replay.filled + 1 + cut, length)
    return Replay(jax.tree.map(write, replay.rows, rows), cursor, filled), places


def sample_uniform(design: StaticConfig, replay: Replay, uniform: jax.Array) -> jax.Array:
    """Rows that have a successor. `uniform` is (2, batch)."""
    env = (uniform[0] * design.envs).astype(jnp.int32)
    back = 2 + (uniform[1] * (take(replay.filled, env) - 1)).astype(jnp.int32)
    return _wrap(take(replay.cursor, env) - back, design.length) * design.envs + env


def window(design: StaticConfig, replay: Replay, index: jax.Array, offsets: Any) -> Window:
    position, env = jax.lax.div(index, design.envs), jax.lax.rem(index, design.envs)
    ahead = _wrap(take(replay.cursor, env) - 1 - position, design.length)
    behind = take(replay.filled, env) - 1 - ahead
    offsets = offsets.reshape(len(offsets), *[1] * index.ndim)
    places = _wrap(position + offsets, design.length) * design.envs + env
    return Window(places, (offsets <= ahead) & (offsets >= -behind))


def has_its_past(design: StaticConfig, replay: Replay, index: jax.Array) -> Any:
    """Whether the rows that a sample looks back on have not been overwritten."""
    if not design.lookback:
        return True
    never_wrapped = take(replay.filled, jax.lax.rem(index, design.envs)) < design.length
    return never_wrapped | window(design, replay, index, np.array([-design.lookback])).exists[0]


def observe(design: StaticConfig, replay: Replay, index: jax.Array) -> Observation:
    """The observations of a flat batch of rows, with frames stacked as in acting: oldest first,
    and zeros from before the episode began."""
    seen, count = replay.rows.seen, design.shape.frames
    if count == 1:
        return jax.tree.map(lambda array: take(array, index), seen)
    past = window(design, replay, index, np.arange(1 - count, 1))
    first = take(replay.rows.step, past.places)[..., PREVIOUS] < 0
    keep = [~first[age + 1 :].any(axis=0)[:, None, None, None] for age in range(count)]

    def stack(image: jax.Array) -> jax.Array:
        frames = [take(image, places) for places in past.places]
        blank = jnp.zeros((), image.dtype)
        return jnp.concat(
            [jnp.where(*both, blank) for both in zip(keep, frames, strict=True)], axis=-1
        )

    return Observation(take(seen.vector, index), tuple(map(stack, seen.images)))


def take(array: jax.Array, index: jax.Array) -> jax.Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _wrap(position: Any, length: int) -> jax.Array:
    """Modulo, for positions less than one lap out."""
    return position - length * (position >= length) + length * (position < 0)
