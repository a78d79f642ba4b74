"""Replay: one ring of rows, each linked to the rows before and after it in its environment.

A row is one observation and what was then done; the row that follows holds the next observation,
so each is stored once. A truncated episode gets one more row, for its last observation. N-step
targets, frame stacks and recurrent sequences are all windows of linked rows.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import StaticConfig
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec

Tree = TypeVar("Tree")
UNUSED = -1  # in place of a stream, or of a row's number


class Rows(NamedTuple):
    observation: Observation
    legal: Array
    action: Array
    reward: Array
    discount: Array  # as in `Transition`
    explored: Array  # the action was not a greedy one
    first: Array  # of its episode
    is_step: Array  # false for a truncated episode's last observation
    core: Array | None  # the recurrent memory before this observation
    advice: Array | None = None  # a teacher's action plus 1, or 0 for none


class Block(NamedTuple):
    """Rows to insert, oldest first. A stream is one environment's run of episodes.

    A stream beyond those of `Replay.newest` counts `previous` on below 0, into replay's rows.
    """

    rows: Rows
    stream: Array  # UNUSED for a row that is only padding
    previous: Array  # the stream's row before this one; UNUSED if that is already in replay


class Replay(NamedTuple):
    rows: Rows
    following: Array  # a row with no such neighbour has its own place here
    preceding: Array
    cursor: Array
    filled: Array
    newest: Array  # how far behind the cursor each stream's newest row is
    kept: Array | None = None  # so many first rows are demonstrations, which the ring leaves out


class Window(NamedTuple):
    """Linked rows: (time, batch). Past the end of its links, a window repeats its last row."""

    places: Array
    exists: Array


def empty_rows(spec: NetworkSpec, *batch: int) -> Rows:
    return Rows(
        observation=spec.inputs.zeros(*batch),
        legal=np.zeros((*batch, spec.head.width), bool),
        action=np.zeros((*batch, *spec.head.action_shape), np.int32),
        reward=np.zeros(batch, np.float32),
        discount=np.zeros(batch, np.float32),
        explored=np.zeros(batch, bool),
        first=np.zeros(batch, bool),
        is_step=np.zeros(batch, bool),
        core=np.zeros((*batch, spec.memory_size), np.float32) if spec.memory_size else None,
    )


def empty(config: StaticConfig) -> Replay:
    """Compiled environments and those in Python may take turns, so each has a stream of its own."""
    links, zero = np.zeros(config.capacity, np.int32), np.zeros((), np.int32)
    newest = np.full(2 * config.envs, config.capacity, np.int32)
    rows = empty_rows(config.spec, config.capacity)
    if config.imitates:
        return Replay(rows._replace(advice=rows.action), links, links, zero, zero, newest, zero)
    return Replay(rows, links, links, zero, zero, newest)


def insert(replay: Replay, block: Block) -> tuple[Replay, Array]:
    """Also returns where each row went: past the end for padding."""
    capacity, used = len(replay.following), block.stream != UNUSED
    ring = capacity - (0 if replay.kept is None else replay.kept)
    if replay.kept is not None and block.rows.advice is None:
        block = block._replace(rows=block.rows._replace(advice=0 * block.rows.action))
    offsets = jnp.cumsum(used, dtype=jnp.int32) - 1  # from the cursor
    count = offsets[-1] + 1
    known = jnp.clip(block.stream, 0, len(replay.newest) - 1)
    earlier = jnp.where(block.stream > known, block.previous, -take(replay.newest, known))
    before = jnp.where(block.previous < 0, earlier, take(offsets, jnp.maximum(block.previous, 0)))
    before = jnp.where(before >= count - ring, before, offsets)  # unless it is overwritten
    places, preceding = (
        jnp.where(used, _ring_place(replay.cursor, each, capacity, ring), capacity)
        for each in (offsets, before)
    )
    # A row with nothing before it must not be linked to itself over its link to the next.
    linked = jnp.where(before == offsets, capacity, preceding)
    streams = jnp.where(used, block.stream, len(replay.newest))
    newest = jnp.minimum(replay.newest, ring - count) + count
    return replay._replace(
        rows=jax.tree.map(lambda old, new: put(old, places, new), replay.rows, block.rows),
        following=put(put(replay.following, places, places), linked, places),
        preceding=put(replay.preceding, places, preceding),
        cursor=_ring_place(replay.cursor, count, capacity, ring),
        filled=jnp.minimum(replay.filled, capacity - count) + count,
        newest=newest.at[streams].min(count - offsets, mode="drop"),
    ), places


def sample_uniform(replay: Replay, uniform: Array) -> Array:
    """`uniform` is (2, batch): one float32 alone can't tell apart the rows of a large replay."""
    stride = replay.filled * 2.0**-23
    spot = (uniform[0] * replay.filled - stride / 2).astype(jnp.int32)
    return jnp.minimum(spot + (uniform[1] * stride).astype(jnp.int32), replay.filled - 1)


def window(replay: Replay, places: Array, behind: int, ahead: int) -> Window:
    def forward(place: Array, _: None) -> tuple[Array, Window]:
        later = take(replay.following, place)
        return later, Window(later, later != place)

    def back(place: Array, _: None) -> tuple[Array, Window]:
        earlier = take(replay.preceding, place)
        # A row that has since been overwritten no longer leads here.
        earlier = jnp.where(take(replay.following, earlier) == place, earlier, place)
        return earlier, Window(earlier, earlier != place)

    parts = [Window(places[None], jnp.ones((1, len(places)), bool))]
    parts.append(jax.lax.scan(forward, places, length=ahead)[1])
    if behind:
        parts.insert(0, jax.lax.scan(back, places, length=behind, reverse=True)[1])
    return jax.tree.map(lambda *arrays: jnp.concat(arrays), *parts)


def observe(replay: Replay, frames: list[Array]) -> Observation:
    """The observations at the last of these places, with the frames of all stacked as in acting:
    oldest first, and zeros from before the episode began."""
    stored = replay.rows.observation
    if len(frames) == 1:
        return take(stored, frames[0])
    lists = take(stored.lists, frames[-1])
    if not stored.images:
        return Observation(_stacked_vector(replay.rows, jnp.stack(frames, axis=-1)), (), lists)
    first = take(replay.rows.first, jnp.stack(frames))
    kept = [~jnp.any(first[i + 1 :], axis=0)[..., None, None, None] for i in range(len(frames))]

    def stack(image: Array) -> Array:
        blank = jnp.zeros((), image.dtype)
        both = zip(kept, frames, strict=True)
        return jnp.concat([jnp.where(keep, take(image, at), blank) for keep, at in both], axis=-1)

    return Observation(take(stored.vector, frames[-1]), tuple(map(stack, stored.images)), lists)


def _stacked_vector(rows: Rows, places: Array) -> Array:
    ages = np.arange(places.shape[-1], dtype=np.int32)
    start = jnp.where(take(rows.first, places), ages, 0).max(axis=-1, keepdims=True)
    vectors, kept = take(rows.observation.vector, places), (ages >= start)[..., None]
    frames = jnp.concat([jnp.where(kept, vectors, 0), kept.astype(np.float32)], axis=-1)
    return frames.reshape(*places.shape[:-1], -1)


def take(tree: Tree, places: Array) -> Tree:
    """Rows of each array. Unlike indexing, this spends no time on bounds, nor in tracing."""

    def rows(array: Array) -> Array:
        others = tuple(range(places.ndim, places.ndim + array.ndim - 1))
        numbers = jax.lax.GatherDimensionNumbers(others, (0,), (0,))
        return jax.lax.gather(
            array, index, numbers, (1, *array.shape[1:]), mode="promise_in_bounds"
        )

    index = jax.lax.expand_dims(places, [-1])
    return jax.tree.map(rows, tree)


def put(array: Array, places: Array, values: Array) -> Array:
    """Set rows. A place past the end is ignored."""
    numbers = jax.lax.ScatterDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
    return jax.lax.scatter(array, jax.lax.expand_dims(places, [-1]), values, numbers, mode="drop")


def _ring_place(cursor: Array, offset: Array, capacity: int, ring: Array | int) -> Array:
    """For offsets of less than a lap either way, in a ring of the last `ring` rows."""
    place = jnp.where(offset < 0, offset + cursor, offset + (cursor - ring))
    return jnp.where(place < capacity - ring, place + ring, place)
