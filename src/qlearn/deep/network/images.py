"""The parts of an observation that go through convolutions: pictures and grids."""

import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from qlearn.deep.network.layers import Array, Convolution, fold
from qlearn.errors import QlearnError

LARGE_SIDE = 48  # from which a picture gets the convolutions of Mnih et al. (2015)


@dataclass(frozen=True, kw_only=True)
class ArrayLayout:
    leaf: int
    axes: tuple[int, ...]  # that put height and width first
    height: int
    width: int
    channels: int
    dtype: np.dtype  # in replay
    scales_channels: bool  # each by its own standard deviation, since their units may differ

    @property
    def large(self) -> bool:
        return min(self.height, self.width) >= LARGE_SIDE

    def upright(self, array: Array) -> Array:
        """A batch as (batch, height, width, channels)."""
        if not isinstance(array, np.ndarray) and array.dtype.kind == "f" != self.dtype.kind:
            # Compiled code can't check the values, as `Leaf.checked` does.
            raise QlearnError(
                f"The task gives an image of {array.dtype}, and its space says {self.dtype}. "
                "Make the two agree."
            )
        array = array.transpose(0, *(axis + 1 for axis in self.axes))
        return array.reshape(len(array), self.height, self.width, self.channels)

    def _sides(self) -> str:
        channels = "1 channel" if self.channels == 1 else f"{self.channels} channels"
        return f"{self.height} high and {self.width} wide, with {channels}"


@dataclass(frozen=True, kw_only=True)
class Picture(ArrayLayout):
    shrink: int  # each square of this side becomes one pixel
    block: int  # see `layers.fold`

    @property
    def shape(self) -> tuple[int, int, int]:
        """As it is stored."""
        side = self.shrink * self.block
        return -(-self.height // side), -(-self.width // side), self.channels * self.block**2

    @property
    def layers(self) -> list[Convolution]:
        if self.block == 1:
            return _small_layers(self.shape)
        # On the folded picture, the first layer is one of 8 by 8 with a stride of 4.
        layers = [Convolution(32, 2, 1), Convolution(64, 4, 2)]
        while min(sides_after(layers, self.shape)) > 12:
            layers.append(Convolution(64, 4, 2))
        return [*layers, Convolution(64, 3, 1)]

    def encode(self, array: Array, xp: ModuleType) -> Array:
        array = self.upright(array)
        if self.shrink > 1:
            array = _shrunk(array, self.shrink, self.dtype.kind != "f", xp)
        return fold(array.astype(self.dtype), self.block, xp)

    def describe(self) -> str:
        return f"a picture, {self._sides()}" + f", shrunk {self.shrink} times" * (self.shrink > 1)


@dataclass(frozen=True, kw_only=True)
class Grid(ArrayLayout):
    """Such as a game's board."""

    codes: range  # the values that each have an embedding, since 3 may be no nearer to 4 than to 9
    has_amounts: bool  # whether its values are read as numbers, with or without that
    is_binary: bool  # zeros and ones, which need no scaling
    centre_on: tuple[int, ...] = ()  # the channel and value that mark the agent's cell

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels + bool(self.centre_on)

    @property
    def layers(self) -> list[Convolution]:
        """Codes are embedded first, since what a cell holds means the same wherever it is."""
        return [Convolution(16, 1, 1)] * bool(self.codes) + _small_layers(self.shape)

    def encode(self, array: Array, xp: ModuleType) -> Array:
        array = self.upright(array)
        if self.centre_on:
            array = _centred(array, *self.centre_on, xp=xp)
        return array.astype(self.dtype)

    def describe(self) -> str:
        text = f"a grid{' of codes' * bool(self.codes)}, {self._sides()}"
        if self.centre_on:
            text += ", and centred on the cell where channel {} is {}".format(*self.centre_on)
        return text


Image = Picture | Grid


def sides_after(layers: list[Convolution], shape: tuple[int, ...]) -> tuple[int, int]:
    height, width = shape[:2]
    for layer in layers:
        height, width = layer.side_after(height), layer.side_after(width)
    return height, width


def _small_layers(shape: tuple[int, ...]) -> list[Convolution]:
    layers: list[Convolution] = []
    while min(sides_after(layers, shape)) > 12:
        layers.append(Convolution(16 * (len(layers) + 1), 4, 2))
    return layers or [Convolution(16, 3, 1)]


def _shrunk(pictures: Array, side: int, rounded: bool, xp: ModuleType) -> Array:
    """The mean of each square, so that a thing of one pixel still shows."""
    for _ in range(2):  # the rows, and then the columns
        if spare := -pictures.shape[1] % side:
            pictures = xp.concat([pictures, *[pictures[:, -1:]] * spare], axis=1)
        lines = (pictures[:, first::side] for first in range(1, side))
        pictures = sum(lines, pictures[:, ::side].astype(np.float32)).swapaxes(1, 2)
    if rounded:  # A sum is whole, so with a quarter more no library can round a tie differently.
        return xp.floor((pictures + (side**2 / 2 + 0.25)) / side**2)
    return pictures / side**2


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
