"""How an observation's leaves reach the network: as one vector, and any number of images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, Protocol, Self

import numpy as np

from qlearn.deep.network.images import Image, centre_first_grid, find_images
from qlearn.deep.network.layers import Array
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf

MOST_CATEGORIES = 1_000_000


class Observation(NamedTuple):
    """Observations as replay stores them, with any leading axes. Frames are stacked along the last
    axis. A stacked vector has a 1 after each frame, or all zeros from before its episode began."""

    vector: Array  # float32: the Boxes' numbers, then each discrete value counted from 0
    images: tuple[Array, ...]  # each of its `Image.shape` and `Image.dtype`


class InputSettings(Protocol):
    @property
    def read_as(self) -> str | None: ...
    @property
    def channels(self) -> str | None: ...
    @property
    def frames(self) -> int | None: ...
    @property
    def centre_on(self) -> tuple[int, ...] | None: ...


@dataclass(frozen=True)
class Inputs:
    boxes: tuple[int, ...]  # which leaves are read as numbers
    numbers: int  # in them
    discrete: tuple[int, ...]  # which leaves are read one-hot
    starts: tuple[int, ...]  # of each entry in them
    counts: tuple[int, ...]
    images: tuple[Image, ...]

    @classmethod
    def of(cls, leaves: Sequence[Leaf], settings: InputSettings, own_encoder: bool = False) -> Self:
        stacked = (settings.frames or 1) > 1
        images = find_images(leaves, settings.read_as, settings.channels, stacked, own_encoder)
        if settings.centre_on:
            images = centre_first_grid(leaves, images, settings.centre_on)
        taken = {image.leaf for image in images}
        flat = {i: leaf for i, leaf in enumerate(leaves) if i not in taken}
        boxes = {i: leaf for i, leaf in flat.items() if leaf.starts is None}
        discrete = {i: leaf for i, leaf in flat.items() if i not in boxes}
        counts = _joined([leaf.counts for leaf in discrete.values()])
        if sum(counts) > MOST_CATEGORIES:
            raise QlearnError(
                f"A network takes up to {MOST_CATEGORIES:,} discrete values as inputs, and this "
                f"task has {sum(counts):,}. Use algo='q', or give the numbers as a Box."
            )
        return cls(
            boxes=tuple(boxes),
            numbers=sum(leaf.size for leaf in boxes.values()),
            discrete=tuple(discrete),
            starts=_joined([leaf.starts for leaf in discrete.values()]),
            counts=counts,
            images=images,
        )

    @property
    def width(self) -> int:
        """Of the stored vector."""
        return self.numbers + len(self.counts)

    @property
    def features(self) -> int:
        """The vector's width once its discrete values are one-hot."""
        return self.numbers + sum(self.counts)

    @property
    def large(self) -> bool:
        return any(image.large for image in self.images)

    @property
    def only_grids(self) -> bool:
        return bool(self.images) and all(image.is_grid for image in self.images)

    @property
    def default_frames(self) -> int:
        return max((image.default_frames for image in self.images), default=1)

    def vector_frames(self, frames: int) -> int:
        """The vector is stacked only where there is no image."""
        return 1 if self.images else frames

    @property
    def step_bytes(self) -> int:
        return 4 * self.width + sum(math.prod(i.shape) * i.dtype.itemsize for i in self.images)

    def encode(self, leaves: Sequence[Array], xp: ModuleType = np) -> Observation:
        """Takes one array for each leaf, with a batch axis. `xp` is NumPy or JAX's NumPy."""
        images = tuple(image.encode(leaves[image.leaf], xp) for image in self.images)
        return Observation(self.vector(leaves, xp), images)

    def vector(self, leaves: Sequence[Array], xp: ModuleType = np) -> Array:
        if self._is_one_box:  # the usual case, where each further call would show in `act`
            return leaves[0].reshape(-1, self.numbers).astype(np.float32)
        batch = len(leaves[0])
        flat = [leaf.reshape(batch, math.prod(leaf.shape[1:])) for leaf in leaves]
        pieces = [flat[i].astype(np.float32) for i in self.boxes]
        if self.discrete:
            indices = xp.concat([flat[i] for i in self.discrete], axis=1) - self._starts
            pieces.append(indices.astype(np.float32))
        return xp.concat(pieces, axis=1) if pieces else xp.zeros((batch, 0), np.float32)

    def zeros(self, *batch: int, xp: ModuleType = np) -> Observation:
        images = tuple(xp.zeros((*batch, *image.shape), image.dtype) for image in self.images)
        return Observation(xp.zeros((*batch, self.width), np.float32), images)

    def notes(self, leaves: Sequence[Leaf], frames: int) -> list[str]:
        """A sentence for the summary on each leaf that could have been read in another way."""
        notes = [f"The {leaves[i.leaf].name} was read as {i.describe()}." for i in self.images]
        for leaf in (leaves[i] for i in self.boxes):
            if leaf.text:
                notes.append(f"The {leaf.name} is text, and was read as the words in it.")
            elif sum(side > 1 for side in leaf.shape) > 1:
                shape = "x".join(map(str, leaf.shape))
                notes.append(f"The {shape} {leaf.name} was read as {leaf.size:,} separate numbers.")
        if frames > 1:
            notes.append(
                f"The network sees the last {frames} observations, so `act` remembers earlier "
                "calls: call `reset()` when an episode begins."
            )
        return notes

    @cached_property
    def _is_one_box(self) -> bool:
        return self.boxes == (0,) and not self.discrete and self.numbers > 0

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.array(self.starts, np.int32)


def _joined(arrays: Sequence[np.ndarray | None]) -> tuple[int, ...]:
    return tuple(int(n) for array in arrays if array is not None for n in array)
