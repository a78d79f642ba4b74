"""Proportional prioritized replay (Schaul et al., 2016), over a wide sum tree.

A wide tree has few levels, so a draw or an update is a few vector operations. Each sum is
recomputed from its children and never adjusted, so rounding can't accumulate.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.learning.replay import take
from qlearn.deep.network.layers import Array

EXPONENT = 0.6
FIRST_CORRECTION = 0.4  # the exponent of the importance weights, which rises to 1
FLOOR = 0.01  # added to each error, in units of the values' standard deviation
_WIDEST = 64


class Tree(NamedTuple):
    levels: tuple[Array, ...]  # leaves first; each is (nodes above, children of each)
    largest: Array  # priority so far, which a new row gets


def empty(capacity: int) -> Tree:
    depth = max(1, math.ceil(math.log(capacity, _WIDEST)))
    width = next(w for w in (8, 16, 32, 48, _WIDEST, 2 * _WIDEST) if w**depth >= capacity)
    levels = []
    for _ in range(depth):
        capacity = -(-capacity // width)
        levels.append(np.zeros((capacity, width), np.float32))
    return Tree(tuple(levels), np.ones((), np.float32))


def assign(tree: Tree, index: Array, priorities: Array) -> Tree:
    """Set leaves. An index may repeat; one past the tree's end is ignored."""
    levels = []
    largest = jnp.maximum(tree.largest, priorities.max())
    for level in map(jnp.asarray, tree.levels):
        index, child = jax.lax.div(index, level.shape[1]), jax.lax.rem(index, level.shape[1])
        level = level.at[index, child].set(priorities, mode="drop", wrap_negative_indices=False)
        levels.append(level)
        priorities = level.at[index].get(mode="clip", wrap_negative_indices=False).sum(axis=1)
        priorities = jnp.where(index < len(level), priorities, 0)
    return Tree(tuple(levels), largest)


def sample(tree: Tree, uniform: Array) -> tuple[Array, Array]:
    """Leaves in proportion to their priorities, and those priorities. `uniform` is (depth, batch):
    a fresh number at each level loses no precision on the way down."""
    index = jnp.zeros(uniform.shape[1], jnp.int32)
    for level, draw in zip(reversed(tree.levels), uniform, strict=True):
        width = level.shape[1]
        children = take(level, index)
        triangle = np.triu(np.ones((width, width), np.float32), 1)
        before = jnp.matmul(children, triangle, precision="highest")
        total = before[:, -1:] + children[:, -1:]
        # The last child with anything in it that begins at or below the draw.
        reached = (before <= draw[:, None] * total) & (children > 0)
        index = index * width + jnp.where(reached, jnp.arange(width), 0).max(axis=1)
    return index, take(tree.levels[0].reshape(-1), index)


def importance(priorities: Array, progress: Array) -> Array:
    """Weights that undo the sampling's bias, scaled so that each batch's largest is 1."""
    priorities = jnp.maximum(priorities, 1e-30)
    correction = FIRST_CORRECTION + (1 - FIRST_CORRECTION) * progress
    return (priorities.min(axis=-1, keepdims=True) / priorities) ** correction


def from_errors(errors: Array, counted: Array) -> Array:
    """A priority for each column of (time, batch) errors; over time, R2D2's blend of the largest
    and the mean. A column with nothing to learn from gets 0."""
    sizes, count = jnp.where(counted, jnp.abs(errors), 0), counted.sum(axis=0)
    blend = 0.9 * sizes.max(axis=0) + 0.1 * sizes.sum(axis=0) / jnp.maximum(count, 1)
    return jnp.where(count > 0, (blend + FLOOR) ** EXPONENT, 0)
