"""An observation as a tuple of typed parts, and the arrays in which they are stored."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, Self, cast

import numpy as np

from qlearn.deep.network.images import Grid, Image, Picture
from qlearn.deep.network.layers import Array
from qlearn.deep.network.lists import Rows
from qlearn.tasks import text

MOST_TAILS = 8  # see `scaling.with_tails`


class Observation(NamedTuple):
    """Observations as replay stores them, with any leading axes. Frames are stacked along the last
    axis. A stacked vector has a 1 after each frame, or all zeros from before its episode began."""

    vector: Array  # float32: the numbers and texts, and then each code counted from 0
    images: tuple[Array, ...]  # each of its own `shape` and `dtype`
    lists: tuple[Array, ...] = ()  # see `Rows`; they are never stacked

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.images + self.lists


@dataclass(frozen=True)
class Numbers:
    leaf: int
    size: int
    origins: tuple[float, ...] = ()  # taken away first, in the numbers' own precision

    def encode(self, array: Array) -> Array:
        array = array.reshape(len(array), self.size)
        return (array - np.array(self.origins) if self.origins else array).astype(np.float32)

    def describe(self) -> str:
        return f"{self.size:,} separate numbers"


@dataclass(frozen=True)
class Text:
    """It is scaled as numbers are, once `tasks.text` has hashed it."""

    leaf: int
    size: int

    def encode(self, array: Array) -> Array:
        """Its digest becomes fractions, since `textbook` scales nothing."""
        is_digest = np.arange(self.size) >= text.WIDTH - text.DIGEST
        return array.astype(np.float32) * np.where(is_digest, 1 / text.HIGHEST, 1).astype(
            np.float32
        )

    def describe(self) -> str:
        return "text"


@dataclass(frozen=True)
class Codes:
    """Discrete values, which are read one-hot."""

    leaf: int
    starts: tuple[int, ...]  # the least value of each entry
    counts: tuple[int, ...]


Part = Numbers | Text | Codes | Grid | Picture | Rows


@dataclass(frozen=True)
class Inputs:
    parts: tuple[Part, ...]
    clips: bool = False  # whether all outliers are read alike
    tails: int = 0  # pairs of further inputs, for the outliers' sizes

    @cached_property
    def images(self) -> tuple[Image, ...]:
        return tuple(part for part in self.parts if isinstance(part, Grid | Picture))

    @cached_property
    def lists(self) -> tuple[Rows, ...]:
        return tuple(part for part in self.parts if isinstance(part, Rows))

    @cached_property
    def candidates(self) -> Rows | None:
        return next((part for part in self.lists if part.extras is not None), None)

    @cached_property
    def guess(self) -> Rows | None:
        return next((part for part in self.lists if part.guessed_rows), None)

    @cached_property
    def as_list(self) -> tuple["Inputs", np.ndarray]:
        """With a guess, what is read beside the rows, and its places in the stored vector."""
        assert self.guess is not None
        flat = [*self._scaled, *self._codes]
        is_kept = [part.leaf not in (self.guess.leaf, self.guess.mask) for part in flat]
        sizes = [len(part.counts) if isinstance(part, Codes) else part.size for part in flat]
        parts = *itertools.compress(flat, is_kept), replace(self.guess, mask=None, guessed_rows=0)
        tails = min(self.tails, Inputs(parts).numbers)
        places = np.flatnonzero(np.repeat(is_kept, np.array(sizes, int)))
        return replace(self, parts=parts, tails=tails), places

    @cached_property
    def numbers(self) -> int:
        return sum(part.size for part in self._scaled)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(count for part in self._codes for count in part.counts)

    @property
    def width(self) -> int:
        """Of the stored vector."""
        return self.numbers + len(self.counts)

    @property
    def features(self) -> int:
        """The vector's width as the first layer takes it."""
        return self.numbers + 2 * self.tails + sum(self.counts)

    @property
    def large(self) -> bool:
        return any(image.large for image in self.images)

    @property
    def only_grids(self) -> bool:
        return {type(image) for image in self.images} == {Grid}

    def vector_frames(self, frames: int) -> int:
        """The vector is stacked only where there is no image."""
        return 1 if self.images else frames

    @property
    def step_bytes(self) -> int:
        return sum(array.nbytes for array in (self.zeros().vector, *self.zeros().arrays))

    def needs_mask(self, observation: Observation, legal: Array) -> Array:
        """For each of a batch, whether its mask tells more than the length of a Sequence does."""
        needs, width = ~legal.all(axis=1), legal.shape[1]
        for part, rows in zip(self.lists, observation.lists, strict=True):
            if part.is_sequence and part.rows >= width:
                needs &= (legal != (rows[:, :width, -1] > 0)).any(axis=1)
        return cast(Array, needs)

    def with_room(self, leaves: Sequence[Array]) -> Self:
        """For acting, which takes longer lists than replay does."""
        if not self.lists:
            return self
        parts = (
            part.with_room(leaves[part.leaf].shape[1]) if isinstance(part, Rows) else part
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))

    def encode(self, leaves: Sequence[Array], xp: ModuleType = np) -> Observation:
        """Takes one array for each leaf, with a batch axis. `xp` is NumPy or JAX's NumPy."""
        lists = tuple(part.encode(leaves, xp) for part in self.lists)
        if (part := self.guess) and part.rows != part.guessed_rows:  # only the rows will be read
            blank, (inputs, places) = self.zeros(len(leaves[0])), self.as_list
            np.asarray(blank.vector)[:, places] = inputs.vector(leaves)
            return blank._replace(lists=lists)
        images = tuple(image.encode(leaves[image.leaf], xp) for image in self.images)
        return Observation(self.vector(leaves, xp), images, lists)

    def vector(self, leaves: Sequence[Array], xp: ModuleType = np) -> Array:
        batch, pieces = len(leaves[0]), [part.encode(leaves[part.leaf]) for part in self._scaled]
        if self._codes:
            codes = [leaves[part.leaf].reshape(batch, len(part.counts)) for part in self._codes]
            pieces.append((xp.concat(codes, axis=1) - self._starts).astype(np.float32))
        if len(pieces) == 1:  # the usual case, where each further call would show in `act`
            return pieces[0]
        return xp.concat(pieces, axis=1) if pieces else xp.zeros((batch, 0), np.float32)

    def zeros(self, *batch: int, xp: ModuleType = np) -> Observation:
        images = tuple(xp.zeros((*batch, *image.shape), image.dtype) for image in self.images)
        lists = tuple(xp.zeros((*batch, p.rows, p.columns + 1), np.float32) for p in self.lists)
        return Observation(xp.zeros((*batch, self.width), np.float32), images, lists)

    @cached_property
    def _scaled(self) -> list[Numbers | Text]:
        return [part for part in self.parts if isinstance(part, Numbers | Text)]

    @cached_property
    def _codes(self) -> list[Codes]:
        return [part for part in self.parts if isinstance(part, Codes)]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.array([start for part in self._codes for start in part.starts], np.int32)
