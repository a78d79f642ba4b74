"""The values that each dimension of an action space offers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks.spaces import Path, flatten, path_name

MOST_ACTIONS = 100_000  # action values, and so the length of a mask
MOST_WHOLE_NUMBERS = 1024  # in a dimension of an integer Box; a wider one gets bins


@dataclass(frozen=True, eq=False)
class ActionLeaf:
    """One array inside an action. Each of its entries is a dimension."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    dims: slice  # its dimensions, among all the action's
    sizes: tuple[int, ...]  # how many choices each has
    choices: np.ndarray  # a row of values for each dimension, padded with its last value
    binned: np.ndarray  # for each dimension, whether other values lie between its choices
    is_box: bool
    is_number: bool  # a Discrete space, whose actions are plain ints

    @property
    def name(self) -> str:
        return path_name("action", self.path)

    def entry_names(self) -> list[str]:
        """By the keys that lead to it, such as "arm.torque[2]"."""
        key = ".".join(map(str, self.path))
        return [key + "".join(f"[{i}]" for i in index) for index in np.ndindex(self.shape)]

    def nearest(self, value: object) -> list[int]:
        """Each entry's choice. Raises ValueError if the value is outside the space."""
        given = np.asarray(value)
        if given.dtype.kind not in "biuf" or given.size != len(self.choices):
            raise ValueError
        numbers, choices = given.astype(float).ravel(), self.choices.astype(float)
        gaps = np.abs(choices - numbers[:, None])
        slack = 1e-6 * np.abs(choices).max(axis=1) if self.dtype.kind == "f" else 0
        inside = (choices[:, 0] - slack <= numbers) & (numbers <= choices[:, -1] + slack)
        if not (inside & (self.binned | (gaps.min(axis=1) <= slack))).all():
            raise ValueError
        return gaps.argmin(axis=1).tolist()


class _Ranges(NamedTuple):
    """An entry for each dimension."""

    low: np.ndarray
    high: np.ndarray
    binned: np.ndarray


def leaves_of(space: spaces.Space, bins: int | None) -> tuple[list[ActionLeaf], int | None]:
    """The leaves, and the number of bins if any dimension has them. Where none needs bins, asking
    for them says that the whole numbers are amounts, of which so many values are enough."""
    parts = [(path, part, _ranges(path, part)) for path, part in flatten(space)]
    if bins and not any(ranges.binned.any() for *_, ranges in parts):
        for *_, ranges in parts:
            ranges.binned[:] = ranges.high - ranges.low >= bins
    binned = sum(int(ranges.binned.sum()) for *_, ranges in parts)
    bins = bins or {1: 9, 2: 5}.get(binned, 3)
    leaves: list[ActionLeaf] = []
    for path, part, ranges in parts:
        leaves.append(_leaf(path, part, ranges, bins, leaves[-1].dims.stop if leaves else 0))
    return leaves, bins if binned else None


def require_few(width: int) -> None:
    if width > MOST_ACTIONS:
        shown = f"{width:,}" if width < 10**15 else f"about 1e{math.log10(width):.0f}"
        raise QlearnError(
            f"The task has {shown} actions to list, and the limit is {MOST_ACTIONS:,}. Offer "
            "fewer, or let a network (algo dqn) choose in each dimension of a MultiDiscrete space."
        )


def _ranges(path: Path, space: spaces.Space) -> _Ranges:
    name = path_name("action", path)
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            low = np.ravel(space.start).astype(int)
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            return _Ranges(low, low + sizes.astype(int) - 1, np.zeros(len(low), bool))
        case spaces.MultiBinary():
            low = np.zeros(math.prod(space.shape), int)
            return _Ranges(low, low + 1, np.zeros(len(low), bool))
        case spaces.Box():
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            # Some environments write the largest float32 for "no bound".
            if not (space.is_bounded() and (np.abs([low, high]) < 1e15).all()):
                raise QlearnError(
                    f"The {name} has no bounds, so it can't be split into bins. Give its Box a "
                    "finite low and high, or use gymnasium.wrappers.TransformAction."
                )
            is_wide = high > low if space.dtype.kind == "f" else high - low >= MOST_WHOLE_NUMBERS
            return _Ranges(low, high, is_wide)
    raise QlearnError(
        f"The {name} is a {type(space).__name__} space, from which qlearn can't choose. Use "
        "Discrete, MultiDiscrete, MultiBinary or Box, through gymnasium.wrappers.TransformAction."
    )


def _leaf(path: Path, space: spaces.Space, ranges: _Ranges, bins: int, first: int) -> ActionLeaf:
    low, high, binned = (array[:, None] for array in ranges)
    sizes = np.where(binned, bins, high - low + 1).astype(int)
    require_few(int(sizes.max(initial=1)))
    steps = np.minimum(np.arange(sizes.max(initial=1)), sizes - 1)
    share = steps / np.maximum(sizes - 1, 1)
    between, dtype = low * (1 - share) + high * share, np.dtype(space.dtype)
    choices = np.where(binned, between if dtype.kind == "f" else np.rint(between), low + steps)
    return ActionLeaf(
        path=path,
        shape=space.shape or (),
        dtype=dtype,
        dims=slice(first, first + len(sizes)),
        sizes=tuple(sizes.ravel().tolist()),
        choices=choices.astype(dtype),
        binned=ranges.binned,
        is_box=isinstance(space, spaces.Box),
        is_number=isinstance(space, spaces.Discrete),
    )
