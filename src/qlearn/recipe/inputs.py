"""Which kind of part each leaf of an observation is read as."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from qlearn.deep.network.encoders import USUAL_CODES
from qlearn.deep.network.images import LARGE_SIDE, ArrayLayout, Grid, Image, Picture
from qlearn.deep.network.inputs import MOST_TAILS, Codes, Inputs, Numbers, Part, Text
from qlearn.deep.settings import NetworkSettings
from qlearn.errors import QlearnError
from qlearn.recipe import lists, marks
from qlearn.recipe.rows import Draft
from qlearn.tasks.observations import Leaf
from qlearn.tasks.task import Task

SMALLEST_SIDE = 5  # of anything that is convolved
PICTURE_SIDE = 16
TABLE_SIDE = 24  # a table of floats is seldom so wide
MOST_CODES = 256  # in each channel of a grid
MOST_EMBEDDED = 2**14  # a grid's entries times its usual codes; a larger grid is read as amounts
MOST_ONE_HOT = 1_000_000
FINEST = 1e-5  # a range of this share of a number has only about 100 values in float32


def add(draft: Draft[NetworkSettings]) -> None:
    draft.default("An outlier's size, and every code, may matter.", clip_inputs=False)
    draft.default("Most games can be played from a picture of this size.", picture_side=84)
    lists.add(draft)
    if "encoder" not in draft.rules:
        marks.add_centre(draft, read(draft.task, draft.settings))
    draft.default("No grid has a mark that actions were seen to move.", centre_on=())


def add_origins(draft: Draft[NetworkSettings]) -> Inputs:
    """The last rule for inputs, after which they are known."""
    inputs = read(draft.task, draft.settings, "encoder" in draft.rules)
    numbers = [part for part in inputs.parts if isinstance(part, Numbers)]
    is_wide = any(np.dtype(draft.task.leaves[p.leaf].space.dtype).itemsize > 4 for p in numbers)
    if draft.lacks("origins") and is_wide and not inputs.large and (facts := draft.ask()):
        seen = np.hstack([facts.observations[p.leaf].reshape(-1, p.size) for p in numbers])
        spread, first = np.ptp(seen.astype(float), axis=0), seen[0].astype(float)
        if (is_lost := (spread > 0) & (spread < FINEST * abs(first))).any():
            reason = "In float32, rounding would hide how these numbers vary."
            draft.choose(reason, origins=np.where(is_lost, first, 0).tolist())
    draft.default("A float32 can hold the numbers as they are.", origins=())
    return inputs


def read(task: Task, settings: NetworkSettings, own_encoder: bool = False) -> Inputs:
    leaves, listed = task.leaves, lists.parts(task, settings)
    taken = {i for p in listed.values() if not p.guessed_rows for i in (p.leaf, p.mask)}

    def read_as(kind: str | None) -> Inputs:
        if own_encoder and kind != "numbers":
            kind = "image"  # what an encoder is given follows from shapes alone
        rest = [(i, leaf) for i, leaf in enumerate(leaves) if i not in taken]
        parts = [_image(*each, kind, settings, own_encoder) or _flat(*each) for each in rest]
        return Inputs((*parts, *listed.values()), clips=bool(settings.clip_inputs))

    kind = None if settings.read_as in ("candidates", "set") else settings.read_as
    inputs = read_as(kind)
    if not (inputs.images or kind) and (settings.frames or 1) > 1:
        inputs = read_as("image")  # to ask for stacked frames is to say that there is one
    if sum(inputs.counts) > MOST_ONE_HOT:
        raise QlearnError(
            f"A network takes up to {MOST_ONE_HOT:,} discrete values as inputs, and this "
            f"task has {sum(inputs.counts):,}. Use algo='q', or give the numbers as a Box."
        )
    if settings.origins:
        inputs = _shifted(inputs, settings.origins)
    if settings.centre_on:
        inputs = _centred(inputs, leaves, settings.centre_on)
    if inputs.clips or settings.textbook or own_encoder:
        return inputs
    return replace(inputs, tails=min(inputs.numbers, MOST_TAILS))


def notes(inputs: Inputs, leaves: Sequence[Leaf]) -> list[str]:
    """A sentence on each leaf that could have been read in another way."""
    return [
        f"The {leaf.name} was read as {part.describe()}."
        for part in inputs.parts
        for leaf in [leaves[part.leaf]]
        if not isinstance(part, Codes | Numbers)
        or (isinstance(part, Numbers) and sum(side > 1 for side in leaf.shape) > 1)
    ]


def _flat(index: int, leaf: Leaf) -> Part:
    if leaf.starts is not None:
        return Codes(index, tuple(leaf.starts.tolist()), tuple(leaf.counts.tolist()))
    return (Text if leaf.text else Numbers)(index, leaf.size)


def _image(
    index: int, leaf: Leaf, read_as: str | None, settings: NetworkSettings, own_encoder: bool
) -> Image | None:
    shape, rank = leaf.shape, len(leaf.shape)
    if rank < 2 or not isinstance(leaf.space, spaces.Box | spaces.MultiBinary):
        return None
    top = rank - 2 - (rank > 2 and (settings.channels or _channel_side(shape)) == "last")
    height, width = shape[top : top + 2]
    kind, side = read_as or _kind(leaf, height, width, settings.channels), min(height, width)
    if kind == "numbers" or side < SMALLEST_SIDE:
        return None
    dtype, (low, high) = np.dtype(leaf.space.dtype), _bounds(leaf)
    whole = dtype.kind != "f"
    array = ArrayLayout(
        leaf=index,
        axes=(top, top + 1, *(axis for axis in range(rank) if axis not in (top, top + 1))),
        height=height,
        width=width,
        channels=leaf.size // (height * width),
        dtype=dtype if whole and dtype.itemsize <= 4 else np.dtype(np.float32),
        scales_channels=not whole and read_as != "image",
    )
    if kind == "grid":
        embeds = whole and high - low > 1
        embeds &= leaf.size * min(high - low + 1, USUAL_CODES) <= MOST_EMBEDDED
        most = USUAL_CODES if settings.clip_inputs else MOST_CODES
        first = int(low) if embeds and low > -most else 0
        codes = range(first, min(first + most, int(high) + 1)) if embeds else range(0)
        has_amounts = not codes or high - low >= USUAL_CODES
        is_binary = whole and (low, high) == (0, 1)
        return Grid(**vars(array), codes=codes, has_amounts=has_amounts, is_binary=is_binary)
    if not settings.channels and rank > 2 and shape[-3] == shape[-1] >= SMALLEST_SIDE:
        raise QlearnError(
            f"The channels of an image of shape {shape} could be first or last. "
            "Say which, with channels='first' or channels='last'."
        )
    if own_encoder or side < LARGE_SIDE:
        return Picture(**vars(array), shrink=1, block=1)
    # A mean of flags or of codes would be neither.
    shrinks = settings.picture_side and not (whole and high - low < 255)
    shrink = round(math.sqrt(height * width) / settings.picture_side) if shrinks else 1
    return Picture(**vars(array), shrink=max(min(shrink, side // LARGE_SIDE), 1), block=4)


def _channel_side(shape: tuple[int, ...]) -> str:
    """A square is the image, and failing that, the channels are the shorter axis."""
    first, middle, last = shape[-3:]
    return "last" if first == middle or (last <= first and last != middle) else "first"


def _bounds(leaf: Leaf) -> tuple[float, float]:
    if not isinstance(leaf.space, spaces.Box):
        return 0, 1
    return float(leaf.space.low.min()), float(leaf.space.high.max())


def _kind(leaf: Leaf, height: int, width: int, channels: str | None) -> str:
    (low, high), side, space = _bounds(leaf), min(height, width), leaf.space
    whole = np.dtype(space.dtype).kind != "f"
    if not isinstance(space, spaces.Box) or (whole and high - low < 255):
        return "image" if side >= LARGE_SIDE else "grid"
    # Pixels all have the same bounds, and features seldom do.
    alike = (space.low.max(), space.high.min()) == (low, high)
    has_pixel_bounds = alike and (low, high) in ((0, 255), (0, 1), (-1, 1))
    has_planes = len(leaf.shape) > 2 and (has_pixel_bounds or channels)
    is_deep = leaf.size > height * width
    if side >= TABLE_SIDE and (has_pixel_bounds or has_planes or is_deep or height == width):
        return "image"
    if has_planes or (whole and high - low == 255):
        return "image" if side >= PICTURE_SIDE else "grid"
    return "numbers"  # a small table loses nothing by being flat, and its columns' units may differ


def _shifted(inputs: Inputs, origins: tuple[float, ...]) -> Inputs:
    count = sum(part.size for part in inputs.parts if isinstance(part, Numbers))
    if len(origins) != count:
        raise QlearnError(
            f"origins has {len(origins)} values. Give one for each of {count} numbers."
        )
    rest = iter(origins)
    parts = (
        replace(p, origins=tuple(itertools.islice(rest, p.size))) if isinstance(p, Numbers) else p
        for p in inputs.parts
    )
    return replace(inputs, parts=tuple(parts))


def _centred(inputs: Inputs, leaves: Sequence[Leaf], mark: tuple[int, ...]) -> Inputs:
    grid = next((part for part in inputs.parts if isinstance(part, Grid)), None)
    if grid is None:
        raise QlearnError("centre_on is for an observation that is read as a grid. Drop it.")
    if len(mark) != 2 or not 0 <= mark[0] < grid.channels:
        raise QlearnError(
            f"centre_on takes a channel from 0 to {grid.channels - 1}, and the value that marks "
            f"the agent's cell there, such as centre_on=(0, 1). It was given {mark}."
        )
    low, high = _bounds(leaves[grid.leaf])
    if not low <= mark[1] <= high:
        raise QlearnError(f"The grid's space has no value {mark[1]} to centre on. Fix centre_on.")
    parts = (replace(grid, centre_on=mark) if part is grid else part for part in inputs.parts)
    return replace(inputs, parts=tuple(parts))
