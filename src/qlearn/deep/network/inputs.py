"""How an observation's parts reach the network: as one vector, and any number of images."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf

SMALLEST_SIDE = 5  # of an image; smaller tensors are read as vectors
LARGE_SIDE = 48
MOST_CATEGORIES = 1_000_000


class Observation(NamedTuple):
    """Observations, with any leading axes."""

    vector: Any  # float32: the Boxes' numbers, then each discrete value counted from 0
    images: tuple[Any, ...]  # each of its `Image.shape`, in its own type


@dataclass(frozen=True)
class Image:
    part: int
    axes: tuple[int, ...]  # that put height and width first
    picture: tuple[int, int, int]  # height, width, channels
    dtype: np.dtype
    block: int  # see `fold`

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, channels = self.picture
        return -(-height // self.block), -(-width // self.block), channels * self.block**2

    def encode(self, array: Any, xp: Any) -> Any:
        array = array.transpose(0, *(axis + 1 for axis in self.axes))
        return fold(array.reshape(array.shape[0], *self.picture).astype(self.dtype), self.block, xp)


def fold(images: Any, block: int, xp: Any) -> Any:
    """Move each square of `block` pixels into the channels, padding so that no edge is lost.

    A strided convolution begins with this. A large image is stored so, since doing it to a
    replayed batch of bytes would take longer than the convolution itself.
    """
    if block == 1:
        return images
    batch, height, width, channels = images.shape
    rows, columns = -(-height // block), -(-width // block)
    if (rows * block, columns * block) != (height, width):
        spare = (0, rows * block - height), (0, columns * block - width)
        images = xp.pad(images, ((0, 0), *spare, (0, 0)))
    images = images.reshape(batch, rows, block, columns, block * channels).transpose(0, 1, 3, 2, 4)
    return images.reshape(batch, rows, columns, block * block * channels)


@dataclass(frozen=True)
class Inputs:
    boxes: tuple[int, ...]  # which parts
    numbers: int  # in them
    discrete: tuple[int, ...]  # which parts
    starts: tuple[int, ...]  # of each entry in them
    counts: tuple[int, ...]
    images: tuple[Image, ...]

    @classmethod
    def of(cls, parts: list[Leaf], channels: str | None, folds: bool = True) -> "Inputs":
        found = {i: _image(i, part, channels, folds) for i, part in enumerate(parts)}
        images = {i: image for i, image in found.items() if image}
        flat = [(i, part) for i, part in enumerate(parts) if i not in images]
        boxes = [(i, part) for i, part in flat if part.starts is None]
        discrete = [(i, part) for i, part in flat if part.starts is not None]
        counts = tuple(int(n) for _, part in discrete for n in part.counts)
        if sum(counts) > MOST_CATEGORIES:
            raise QlearnError(
                f"A network takes up to {MOST_CATEGORIES:,} discrete values as inputs, and this "
                f"task has {sum(counts):,}. Use algo='q', or give the numbers as a Box."
            )
        return cls(
            boxes=tuple(i for i, _ in boxes),
            numbers=sum(part.size for _, part in boxes),
            discrete=tuple(i for i, _ in discrete),
            starts=tuple(int(n) for _, part in discrete for n in part.starts),
            counts=counts,
            images=tuple(images.values()),
        )

    @property
    def width(self) -> int:
        return self.numbers + len(self.counts)

    @property
    def large(self) -> bool:
        return any(min(image.picture[:2]) >= LARGE_SIDE for image in self.images)

    @property
    def step_bytes(self) -> int:
        return 4 * self.width + sum(math.prod(i.shape) * i.dtype.itemsize for i in self.images)

    def encode(self, arrays: list[Any], xp: Any = np) -> Observation:
        """Takes one array for each part, with a batch axis. `xp` is NumPy or JAX's NumPy."""
        batch = arrays[0].shape[0]
        pieces = [arrays[i].reshape(batch, -1) for i in self.boxes]
        if self.discrete:
            digits = xp.concat([arrays[i].reshape(batch, -1) for i in self.discrete], axis=1)
            pieces.append(digits - np.array(self.starts, np.int32))
        if len(pieces) != 1:
            pieces = [xp.concat([xp.zeros((batch, 0), np.float32), *pieces], axis=1)]
        images = tuple(image.encode(arrays[image.part], xp) for image in self.images)
        return Observation(pieces[0].astype(np.float32), images)

    def zeros(self, *batch: int, xp: Any = np) -> Observation:
        images = tuple(xp.zeros((*batch, *image.shape), image.dtype) for image in self.images)
        return Observation(xp.zeros((*batch, self.width), np.float32), images)


def _image(index: int, part: Leaf, channels: str | None, folds: bool) -> Image | None:
    shape, rank = part.shape, len(part.shape)
    if rank < 2 or (part.counts is not None and type(part.space).__name__ != "MultiBinary"):
        return None
    top = rank - 2  # the axis of the height
    if rank > 2:
        first, last = shape[-3], shape[-1]
        if channels is None and first == last and min(shape[-3:]) >= SMALLEST_SIDE:
            raise QlearnError(
                f"The channels of an image of shape {shape} could be first or last. "
                "Say which, with channels='first' or channels='last'."
            )
        if channels is None:
            square_first, square_last = first == shape[-2], last == shape[-2]
            channels = "last" if square_first or (last < first and not square_last) else "first"
        top -= channels == "last"
    height, width = shape[top : top + 2]
    if min(height, width) < SMALLEST_SIDE:
        return None
    axes = (top, top + 1, *(axis for axis in range(rank) if axis not in (top, top + 1)))
    own = part.space.dtype
    dtype = own if own.itemsize <= 4 else np.dtype(np.float32)  # JAX has no wider types
    block = 4 if folds and min(height, width) >= LARGE_SIDE else 1
    return Image(index, axes, (height, width, part.size // (height * width)), dtype, block)
