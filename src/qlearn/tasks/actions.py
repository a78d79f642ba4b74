"""Actions as learners see them (indices from 0) and as the environment does, and their masks."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import cast

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks.spaces import Path, assemble, brief, flatten, path_name, pick
from qlearn.tasks.transition import Action, Mask

MOST_ACTIONS = 100_000  # action values, and so the length of a mask
# Past this many combinations, each dimension gets values of its own. Bins are factored sooner,
# because a body's joints add up well and a list of all their combinations is slow to explore.
MOST_LISTED, MOST_LISTED_WITH_BINS = 1024, 64


@dataclass(frozen=True, eq=False)
class ActionLeaf:
    """One array inside an action. Each of its entries is a dimension."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    dims: slice  # its dimensions, among all the action's
    choices: np.ndarray  # a row of values for each dimension, padded with its last value
    binned: np.ndarray  # for each dimension, whether other values lie between its choices
    is_number: bool  # a Discrete space, whose actions are plain ints

    @property
    def name(self) -> str:
        return path_name("action", self.path)


class Actions:
    """Numbers the actions of a space.

    Unfactored, there is one index and one action value for each combination of choices, the last
    dimension changing fastest. Factored, an action is an index for each dimension, and there is
    an action value for each choice in each dimension.
    """

    def __init__(
        self,
        space: spaces.Space,
        bins: int | None = None,
        factored: bool | None = None,
        use_masks: bool = True,
    ) -> None:
        self.space, self.use_masks = space, use_masks
        self.has_met_mask = False  # set by whatever steps the task
        ranges = {path: _range(path, part) for path, part in flatten(space)}
        binned = sum(int(np.count_nonzero(each[2])) for each in ranges.values())
        self.bins = (bins or {1: 9, 2: 5}.get(binned, 3)) if binned else None
        self.leaves: list[ActionLeaf] = []
        self.sizes: tuple[int, ...] = ()
        for path, part in flatten(space):
            self._add_leaf(path, part, *ranges[path])
        if not self.sizes:
            raise QlearnError(f"The action space {brief(space)} is empty. Give it a choice.")
        self.count = math.prod(self.sizes)
        if factored is None:
            factored = self.count > (MOST_LISTED_WITH_BINS if binned else MOST_LISTED)
        self.factored = factored and len(self.sizes) > 1
        self.dimensions = self.sizes if self.factored else (self.count,)
        self.width = sum(self.dimensions)
        _require_few(self.width)
        self.all = np.ones(self.width, bool)
        self._offsets = np.cumsum([0, *self.sizes[:-1]])
        self.value = self._quickest_value()

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Every action by its index, where they are unfactored and the space is one array."""
        return np.asarray(self.batch(np.arange(self.count)))

    def batch(self, indices: np.ndarray, xp: ModuleType = np) -> object:
        """The actions for a batch of indices, as one action whose arrays have a leading axis."""
        if not self.factored:
            indices = xp.asarray(self._combinations)[indices.reshape(-1)]
        arrays = {}
        for leaf in self.leaves:
            chosen = xp.asarray(leaf.choices)[np.arange(len(leaf.choices)), indices[:, leaf.dims]]
            arrays[leaf.path] = chosen.reshape(len(indices), *leaf.shape)
        return assemble(self.space, arrays)

    def index(self, value: object) -> Action:
        """The inverse of `value`. A continuous action goes to its nearest bin."""
        if type(value) is int and isinstance(self.space, spaces.Discrete):
            index = value - int(self.space.start)
            if 0 <= index < self.count:
                return index
        try:
            indices = [i for leaf in self.leaves for i in _nearest(leaf, pick(value, leaf.path))]
        except (LookupError, TypeError, ValueError):
            raise QlearnError(
                f"The action {value!r:.60} is not in the task's space, {brief(self.space)}. "
                "Give it as `act` returned it."
            ) from None
        return tuple(indices) if self.factored else int(np.ravel_multi_index(indices, self.sizes))

    def random(self, rng: np.random.Generator, mask: Mask = None) -> Action:
        """A legal action, each as likely as another."""
        if not self.factored:
            return _draw(rng, range(self.count) if mask is None else mask.nonzero()[0])
        if mask is None:
            return tuple(rng.integers(self.sizes).tolist())
        return tuple(_draw(rng, part.nonzero()[0]) for part in np.split(mask, self._offsets[1:]))

    def names(self) -> list[str]:
        """A label for each action value."""
        if not self.factored and len(self.leaves) == 1 and self.leaves[0].is_number:
            return [str(value) for value in self.values.tolist()]
        labels = [
            [f"{value:.4g}" if leaf.dtype.kind == "f" else str(value) for value in row[:size]]
            for leaf in self.leaves
            for row, size in zip(leaf.choices.tolist(), self.sizes[leaf.dims], strict=True)
        ]
        if self.factored:
            return [f"a{dim}={label}" for dim, row in enumerate(labels) for label in row]
        rows = self._combinations.tolist()
        return [f"[{' '.join(map(list.__getitem__, labels, row))}]" for row in rows]

    def note(self) -> str | None:
        """How the actions were read, unless they were simply listed."""
        notes = []
        if self.bins:
            binned = sum(int(leaf.binned.sum()) for leaf in self.leaves)
            which = "The action's range is" if binned == 1 else f"{binned} action ranges are each"
            notes.append(f"{which} split into {self.bins} values, ends included (action_bins).")
        if self.factored:
            notes.append(
                f"Actions are factored: each of the {self.width:,} choices in their "
                f"{len(self.sizes):,} dimensions has a value, and the chosen ones are averaged."
            )
        return " ".join(notes) or None

    def read_mask(self, mask: object, may_be_empty: bool = False) -> np.ndarray:
        """One boolean for each action value, from any of the usual forms of a mask."""
        legal = self._legal(*self._joined(mask), batch_axes=0)
        if not may_be_empty:
            self._require_choice(legal)
        return legal

    def read_masks(self, masks: object, count: int) -> np.ndarray:
        """A row for each of `count` observations, from one mask for all or one for each."""
        in_parts = isinstance(masks, tuple | Mapping)
        if isinstance(masks, list) and len(masks) == count and not self._is_one_mask(masks):
            return np.array([self.read_mask(mask) for mask in masks]).reshape(count, self.width)
        flags, by_dimension = (
            self._joined(masks) if in_parts or count else (read_flags(masks), False)
        )
        legal = self._legal(flags, by_dimension, batch_axes=int(flags.ndim == 2))
        if legal.ndim == 2 and len(legal) != count:
            raise QlearnError(f"There are {len(legal)} masks for {count} observations. Pair them.")
        self._require_choice(legal)
        return np.broadcast_to(legal, (count, self.width)).copy()

    def is_whole(self, legal: np.ndarray) -> bool:
        """Whether a mask leaves an action: a choice in every dimension."""
        if self.factored:
            return bool(np.logical_or.reduceat(legal, self._offsets, axis=-1).all())
        return bool(np.count_nonzero(legal) if legal.ndim == 1 else legal.any(axis=-1).all())

    @functools.cached_property
    def _combinations(self) -> np.ndarray:
        strides = [math.prod(self.sizes[dim + 1 :]) for dim in range(len(self.sizes))]
        return np.arange(self.count)[:, None] // strides % self.sizes

    def _add_leaf(
        self, path: Path, space: spaces.Space, low: np.ndarray, high: np.ndarray, binned: np.ndarray
    ) -> None:
        sizes = np.where(binned, self.bins or 0, high - low + 1).astype(int)
        _require_few(int(sizes.max(initial=1)))
        steps = np.minimum(np.arange(sizes.max(initial=1)), sizes[:, None] - 1)
        share = steps / np.maximum(sizes - 1, 1)[:, None]
        between = low[:, None] * (1 - share) + high[:, None] * share
        dtype = np.dtype(space.dtype)
        between = between if dtype.kind == "f" else np.rint(between)
        choices = np.where(binned[:, None], between, low[:, None] + steps).astype(dtype)
        dims = slice(len(self.sizes), len(self.sizes) + len(sizes))
        is_number = isinstance(space, spaces.Discrete)
        shape = space.shape or ()
        self.leaves.append(ActionLeaf(path, shape, dtype, dims, choices, binned, is_number))
        self.sizes += tuple(sizes.tolist())

    def _quickest_value(self) -> Callable[[Action], object]:
        """From an index to the environment's action: a new one, since it may be changed."""
        leaf = self.leaves[0]
        if leaf.path:
            return self._value
        if leaf.is_number:
            return cast(Callable[[Action], object], leaf.choices[0].tolist().__getitem__)
        if self.factored:
            rows = np.arange(len(self.sizes))
            return lambda index: leaf.choices[rows, index].reshape(leaf.shape)
        return lambda index: np.array(self.values[index])

    def _value(self, index: Action) -> object:
        indices = np.asarray(index) if self.factored else self._combinations[index]
        parts: dict[Path, object] = {}
        for leaf in self.leaves:
            chosen = leaf.choices[np.arange(len(leaf.choices)), indices[leaf.dims]]
            parts[leaf.path] = chosen.item() if leaf.is_number else chosen.reshape(leaf.shape)
        return assemble(self.space, parts)

    def _is_one_mask(self, masks: list[object]) -> bool:
        lengths = tuple(len(m) if isinstance(m, list | tuple | np.ndarray) else 0 for m in masks)
        return not any(lengths) or (len(self.sizes) > 1 and lengths == self.sizes)

    def _joined(self, mask: object) -> tuple[np.ndarray, bool]:
        """A mask as one array, and whether it came in a part for each dimension."""
        if isinstance(mask, Mapping):
            parts = [mask[key] for key in sorted(mask, key=str)]
        elif isinstance(mask, tuple | list) and len(self.sizes) > 1 and _is_nested(mask):
            parts = list(mask)
        else:
            return read_flags(mask), False
        return np.concatenate([self._joined(part)[0] for part in parts], axis=-1), True

    def _legal(self, flags: np.ndarray, by_dimension: bool, batch_axes: int) -> np.ndarray:
        shape = flags.shape[batch_axes:]
        # Where both forms have one length (2 by 2), the usual per-dimension form is meant.
        if len(self.sizes) > 1 and shape == (sum(self.sizes),):
            if self.factored:
                return flags
            return flags[..., self._combinations + self._offsets].all(axis=-1)
        if shape == (self.count,) and not self.factored:
            return flags
        if self.factored or (by_dimension and len(self.sizes) > 1):
            raise QlearnError(
                f"The action mask has shape {shape}, and the task's dimensions have "
                f"{sum(self.sizes)} choices in all. Give one entry for each choice."
            )
        raise QlearnError(
            f"The action mask has shape {shape}, and the task has {self.count} actions. "
            "Give one entry for each action."
        )

    def _require_choice(self, legal: np.ndarray) -> None:
        if not self.is_whole(legal):
            raise QlearnError(
                "The action mask allows no action. Allow at least one, or end the episode there."
            )


def _range(path: Path, space: spaces.Space) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each dimension: its least value, its greatest, and whether it needs bins."""
    name = path_name("action", path)
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            low = np.ravel(space.start).astype(int)
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            return low, low + sizes.astype(int) - 1, np.zeros(len(low), bool)
        case spaces.MultiBinary():
            low = np.zeros(math.prod(space.shape), int)
            return low, low + 1, low > 0
        case spaces.Box():
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            # Some environments write the largest float32 for "no bound".
            if not (space.is_bounded() and (np.abs([low, high]) < 1e15).all()):
                raise QlearnError(
                    f"The {name} has no bounds, so it can't be split into bins. Give its Box a "
                    "finite low and high, or use gymnasium.wrappers.TransformAction."
                )
            return low, high, high - low > (0 if space.dtype.kind == "f" else MOST_LISTED - 1)
    raise QlearnError(
        f"The {name} is a {type(space).__name__} space, from which qlearn can't choose. Use "
        "Discrete, MultiDiscrete, MultiBinary or Box, through gymnasium.wrappers.TransformAction."
    )


def _require_few(width: int) -> None:
    if width > MOST_ACTIONS:
        shown = f"{width:,}" if width < 10**15 else f"about 1e{len(str(width)) - 1}"
        raise QlearnError(
            f"The task has {shown} actions to list, and the limit is {MOST_ACTIONS:,}. Offer "
            "fewer, or let a network (algo dqn) choose in each dimension of a MultiDiscrete space."
        )


def _nearest(leaf: ActionLeaf, value: object) -> list[int]:
    given = np.asarray(value)
    if given.dtype.kind not in "biuf" or given.size != len(leaf.choices):
        raise ValueError
    numbers, choices = given.astype(float).reshape(-1, 1), leaf.choices.astype(float)
    gaps = np.abs(choices - numbers)
    slack = 1e-6 * np.abs(choices).max(axis=1) if leaf.dtype.kind == "f" else 0
    inside = (choices[:, 0] - slack <= numbers[:, 0]) & (numbers[:, 0] <= choices[:, -1] + slack)
    if not (inside & (leaf.binned | (gaps.min(axis=1) <= slack))).all():
        raise ValueError
    return gaps.argmin(axis=1).tolist()


def _draw(rng: np.random.Generator, choices: range | np.ndarray) -> int:
    return int(choices[int(rng.random() * len(choices))])


def _is_nested(mask: tuple[object, ...] | list[object]) -> bool:
    return bool(mask) and isinstance(mask[0], tuple | list | np.ndarray | Mapping)


def read_flags(mask: object) -> np.ndarray:
    """A new array of booleans. Other numbers may be a list of actions, or terms to add."""
    try:
        given = np.asarray(mask)
        flags = given.astype(bool)
        if given.dtype.kind == "b" or not np.count_nonzero(flags != given):
            return flags
    except (TypeError, ValueError):
        pass
    raise QlearnError(
        f"The action mask {' '.join(repr(mask).split()):.60} is not made of 0 and 1. Give one "
        "entry for each action: 1 (or True) where it is legal, and 0 where it isn't."
    )
