"""A list of rows that share one encoder: a set, or candidates, of which an action picks one.

Rows meet only in their mean and their maximum (Zaheer et al., 2017). So their order changes
nothing, the weights suit any length, and the time for a step grows in proportion to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.layers import Array, Dense, layer_norm
from qlearn.errors import QlearnError

ROW_TAILS = 2  # see `scaling.with_tails`
SET_WIDTH = 32


@dataclass(frozen=True, kw_only=True)
class Rows:
    """It is stored as (rows, columns + 1). The last number is 1, and padding is all zeros."""

    leaf: int
    rows: int
    columns: int
    is_sequence: bool  # its leaf is in that form already; in an array, zeros alone mark padding
    mask: int | None = None  # the leaf of a mask that marks more padding
    # For candidates: how many of the last actions have a value of their own where there is no row.
    extras: int | None = None
    guessed_rows: int = 0  # for an array that only looks like a list: see `weights.Guess`

    def encode(self, leaves: Sequence[Array], xp: ModuleType) -> Array:
        batch, length = leaves[self.leaf].shape[:2]
        if length != self.rows == self.guessed_rows:
            raise QlearnError(
                f"An array has {length:,} rows, and its space has {self.rows:,}. "
                "Make the two agree."
            )
        if length > self.rows:
            fix = "Give each row an action, or set read_as='set' if the rows are not the actions."
            raise QlearnError(
                f"A list has {length:,} rows, and this run has room to learn from {self.rows:,}. "
                + ("Raise longest_list." if self.extras is None else fix)
            )
        rows = leaves[self.leaf].reshape(batch, length, self.columns + self.is_sequence)
        rows = rows.astype(np.float32)
        if not self.is_sequence:
            rows = xp.concat([rows, xp.sign(xp.abs(rows).max(axis=2, keepdims=True))], axis=2)
        if self.mask is not None and not (self.is_sequence or self.guessed_rows):
            shown = leaves[self.mask][:, :length, None].astype(np.float32)
            rows = xp.concat([rows[..., :-1] * shown, shown], axis=2)
        padding = xp.zeros((batch, self.rows - length, self.columns + 1), np.float32)
        return xp.concat([rows, padding], axis=1)

    def with_room(self, length: int) -> Self:
        """For acting on a longer list. Few sizes are ever compiled."""
        if length == self.rows or (length < self.rows and not self.guessed_rows):
            return self
        return replace(self, rows=2 ** max(length - 1, self.rows).bit_length())

    def in_order(self, q: np.ndarray, given: np.ndarray, width: int | None) -> np.ndarray:
        """A value for each of `width` actions, from those of the padded list: the rows' first, and
        the extras' last. `given` is the leaf."""
        length = given.shape[1]
        usual = max(length, self.rows) if self.is_sequence else length + (self.extras or 0)
        places = np.arange(width or usual)
        is_row = places < (given[..., -1].sum(axis=1)[:, None] if self.is_sequence else length)
        places = np.where(is_row, places, places + q.shape[-1] - len(places))
        return np.take_along_axis(q, places.reshape(-1, *[1] * (q.ndim - 2), places.shape[-1]), -1)

    def width(self, first: int) -> int:
        """Of a row's features, given that of the first hidden layer."""
        return SET_WIDTH if self.extras is None else first

    def describe(self) -> str:
        if self.extras is None:
            return "a set of rows, in any order"
        return "candidates, with a row for each action" + ", too" * bool(self.guessed_rows)


class RowWeights(NamedTuple):
    row: Dense
    from_vector: Dense | None  # the rest of the observation says what to look for in a row
    second: Dense
    from_context: Dense | None  # a gain and a shift for each of a candidate's features

    @classmethod
    def new(
        cls, part: Rows, inputs: int, vector: int, first: int, last: int, rng: np.random.Generator
    ) -> Self:
        """`first` is the width of the first hidden layer, and `last` that of the head's input."""
        size, scored = part.width(first), part.extras is not None
        return cls(
            Dense.new(inputs, size, rng, gain=math.sqrt(3 * inputs / part.columns)),
            Dense.new(vector, size, rng) if vector else None,
            Dense.new(size, last if scored else size, rng, gain=math.sqrt(3)),
            Dense.new(last, 2 * last, rng) if scored else None,
        )

    def encoded(self, rows: Array, vector: Array) -> jax.Array:
        """Each row's features. A candidate's second layer waits for the context."""
        x = self.row(rows)
        x = jax.nn.relu(x + self.from_vector(vector)[:, None] if self.from_vector else x)
        return x if self.from_context else jax.nn.relu(self.second(x))

    def in_context(self, encoded: Array, context: Array) -> jax.Array:
        assert self.from_context is not None
        gain, shift = jnp.split(self.from_context(context)[:, None], 2, axis=2)
        return jax.nn.relu(layer_norm(self.second(encoded) * (1 + gain) + shift))


def pooled(encoded: Array, present: Array) -> jax.Array:
    """The count is given by a number that levels off, so that a far longer list is no outlier."""
    x, count = encoded * present, present.sum(axis=1)
    mean = x.sum(axis=1) / jnp.maximum(count, 1)
    return jnp.concat([mean, x.max(axis=1), 4 * jax.lax.rsqrt(count + 1)], axis=1)
