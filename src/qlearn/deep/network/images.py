"""Which arrays are pictures, which are grids, and which are only tables of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from qlearn.deep.network.layers import Array, fold
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf

SMALLEST_SIDE = 5  # of anything that is convolved
PICTURE_SIDE = 16
TABLE_SIDE = 24  # a table of floats is seldom so wide
LARGE_SIDE = 48
MOST_CODES = 12  # that get a plane of their own, in each channel of a grid
MOST_ONE_HOT = 2**14  # inputs that a grid's codes may make


@dataclass(frozen=True)
class Image:
    """A leaf that goes through convolutions: a picture, or a grid such as a game's board."""

    leaf: int
    axes: tuple[int, ...]  # that put height and width first
    height: int
    width: int
    channels: int
    dtype: np.dtype  # in replay
    is_grid: bool
    block: int  # see `layers.fold`
    codes: range  # a grid's values that are read one-hot
    has_amounts: bool  # whether its values are also read as numbers
    scales_channels: bool  # each by its own standard deviation, since their units may differ
    is_binary: bool = False  # a grid of zeros and ones, which are read as they are
    centre_on: tuple[int, ...] | None = None  # the channel and value that mark the agent's cell

    @property
    def shape(self) -> tuple[int, int, int]:
        """As it is stored."""
        block = self.block
        channels = self.channels + bool(self.centre_on)
        return -(-self.height // block), -(-self.width // block), channels * block**2

    @property
    def planes(self) -> int:
        """The channels that the network sees of one frame."""
        return self.shape[2] * (len(self.codes) + self.has_amounts)

    @property
    def large(self) -> bool:
        return min(self.height, self.width) >= LARGE_SIDE

    @property
    def is_costly(self) -> bool:
        """Whether its convolutions gain from bfloat16."""
        return self.block > 1 or self.is_grid

    @property
    def default_frames(self) -> int:
        """One grey or colour picture shows no motion. Other channels are planes of state."""
        return 1 if self.is_grid else {1: 4, 3: 2}.get(self.channels, 1)

    def encode(self, array: Array, xp: ModuleType) -> Array:
        if xp is not np and array.dtype.kind == "f" and self.dtype.kind != "f":
            # Compiled code can't check the values, as `Leaf.checked` does.
            raise QlearnError(
                f"The task gives an image of {array.dtype}, and its space says {self.dtype}. "
                "Make the two agree."
            )
        array = self.upright(array)
        if self.centre_on:
            array = _centred(array, *self.centre_on, xp=xp)
        return fold(array.astype(self.dtype), self.block, xp)

    def upright(self, array: Array) -> Array:
        """A batch as (batch, height, width, channels)."""
        array = array.transpose(0, *(axis + 1 for axis in self.axes))
        return array.reshape(len(array), self.height, self.width, self.channels)

    def describe(self) -> str:
        kind = "a picture" if not self.is_grid else "a grid of codes" if self.codes else "a grid"
        channels = "1 channel" if self.channels == 1 else f"{self.channels} channels"
        text = f"{kind}, {self.height} high and {self.width} wide, with {channels}"
        if self.centre_on:
            channel, value = self.centre_on
            text += f", and centred on the cell where channel {channel} is {value}"
        return text


def _centred(grids: Array, channel: int, value: int, *, xp: ModuleType) -> Array:
    """Each grid rolled to put its marked cell in the middle, so that what is learned in one place
    holds in all. One more channel shows where its edges have gone, so nothing is lost."""
    grids = grids.astype(np.float32)
    batch, height, width, _ = grids.shape
    marked = (grids[..., channel] == value).astype(np.float32)
    edges = np.zeros((height, width, 1), np.float32)
    edges[0] = edges[:, 0] = value or 1
    grids = xp.concat([grids, xp.broadcast_to(edges, (batch, *edges.shape))], axis=-1)
    for _ in range(2):  # the rows, and then the columns
        side = grids.shape[1]
        places = np.arange(side, dtype=np.float32)
        place = (marked.max(axis=2) * places).max(axis=1)
        # A product with a permutation matrix, which NumPy, JAX and ONNX all do quickly.
        rolls = (places - places[:, None] + side // 2) % side == place[:, None, None]
        rolled = rolls.astype(np.float32) @ grids.reshape(batch, side, math.prod(grids.shape[2:]))
        grids, marked = rolled.reshape(grids.shape).swapaxes(1, 2), marked.swapaxes(1, 2)
    return grids


def centre_first_grid(
    leaves: Sequence[Leaf], images: tuple[Image, ...], mark: tuple[int, ...]
) -> tuple[Image, ...]:
    grid = next((image for image in images if image.is_grid), None)
    if grid is None:
        raise QlearnError("centre_on is for an observation that is read as a grid. Drop it.")
    if len(mark) != 2 or not 0 <= mark[0] < grid.channels:
        raise QlearnError(
            f"centre_on takes a channel from 0 to {grid.channels - 1}, and the value that marks "
            f"the agent's cell there, such as centre_on=(0, 1). It was given {mark}."
        )
    values = _values(leaves[grid.leaf])
    if not values.low <= mark[1] <= values.high:
        raise QlearnError(f"The grid's space has no value {mark[1]} to centre on. Fix centre_on.")
    return tuple(replace(image, centre_on=mark) if image is grid else image for image in images)


class _Values(NamedTuple):
    """What a leaf's space says of its entries."""

    whole: bool
    low: float
    high: float
    alike: bool  # all have the same bounds, as pixels and cells do and features seldom do

    @property
    def extent(self) -> float:
        return self.high - self.low


def find_images(
    leaves: Sequence[Leaf],
    read_as: str | None,
    channels: str | None,
    stacked: bool,
    own_encoder: bool,
) -> tuple[Image, ...]:
    def find(read_as: str | None) -> tuple[Image, ...]:
        found = (_image(i, leaf, read_as, channels, own_encoder) for i, leaf in enumerate(leaves))
        return tuple(image for image in found if image)

    if own_encoder and read_as != "numbers":
        return find("image")  # what an encoder is given follows from shapes alone
    # To ask for stacked frames is to say that there is an image.
    return find(read_as) or find(read_as or ("image" if stacked else None))


def _image(
    index: int, leaf: Leaf, read_as: str | None, channels: str | None, own_encoder: bool
) -> Image | None:
    shape, rank = leaf.shape, len(leaf.shape)
    if rank < 2 or not isinstance(leaf.space, spaces.Box | spaces.MultiBinary):
        return None
    top = rank - 2 - (rank > 2 and (channels or _channel_side(shape)) == "last")
    height, width = shape[top : top + 2]
    if min(height, width) < SMALLEST_SIDE:
        return None
    values, depth = _values(leaf), leaf.size // (height * width)
    kind = read_as or _kind(values, height, width, depth, rank, channels)
    if kind == "numbers":
        return None
    is_grid = kind == "grid"
    if not (is_grid or channels) and rank > 2 and shape[-3] == shape[-1] >= SMALLEST_SIDE:
        raise QlearnError(
            f"The channels of an image of shape {shape} could be first or last. "
            "Say which, with channels='first' or channels='last'."
        )
    codes = _codes(values, leaf.size) if is_grid else range(0)
    declared = np.dtype(leaf.space.dtype)
    return Image(
        leaf=index,
        axes=(top, top + 1, *(axis for axis in range(rank) if axis not in (top, top + 1))),
        height=height,
        width=width,
        channels=depth,
        dtype=declared if values.whole and declared.itemsize <= 4 else np.dtype(np.float32),
        is_grid=is_grid,
        block=4 if min(height, width) >= LARGE_SIDE and not (own_encoder or is_grid) else 1,
        codes=codes,
        has_amounts=len(codes) <= values.extent,
        scales_channels=not values.whole and read_as != "image",
        is_binary=is_grid and values.whole and (values.low, values.high) == (0, 1),
    )


def _channel_side(shape: tuple[int, ...]) -> str:
    """A square is the image, and failing that, the channels are the shorter axis."""
    first, middle, last = shape[-3:]
    return "last" if first == middle or (last <= first and last != middle) else "first"


def _values(leaf: Leaf) -> _Values:
    if not isinstance(leaf.space, spaces.Box):
        return _Values(whole=True, low=0, high=1, alike=True)
    low, high = leaf.space.low, leaf.space.high
    alike = bool(low.min() == low.max() and high.min() == high.max())
    return _Values(low.dtype.kind != "f", float(low.min()), float(high.max()), alike)


def _kind(
    values: _Values, height: int, width: int, depth: int, rank: int, channels: str | None
) -> str:
    if values.whole and values.extent < 255:
        return "image" if min(height, width) >= LARGE_SIDE else "grid"
    bytes_or_fractions = values.alike and (values.low, values.high) in ((0, 255), (0, 1), (-1, 1))
    looks_drawn = bytes_or_fractions or bool(channels and rank > 2)
    is_bytes = values.whole and values.extent == 255
    if min(height, width) >= TABLE_SIDE and (looks_drawn or height == width or depth > 1):
        return "image"
    if min(height, width) >= PICTURE_SIDE and (is_bytes or (looks_drawn and rank > 2)):
        return "image"
    if is_bytes:
        return "grid"
    # A small table of floats loses nothing by being flat, and its columns may be in any units.
    return "grid" if looks_drawn and rank > 2 else "numbers"


def _codes(values: _Values, size: int) -> range:
    """Whole numbers may name kinds of thing, where 3 is no nearer to 4 than to 9."""
    if not values.whole or values.extent <= 1:
        return range(0)
    first = int(values.low) if values.low > -MOST_CODES else 0
    codes = range(first, min(first + MOST_CODES, int(values.high) + 1))
    return codes if size * len(codes) <= MOST_ONE_HOT else range(0)
