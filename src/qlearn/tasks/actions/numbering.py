"""The numbering of a space's actions."""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import cast

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks.actions import masks as forms
from qlearn.tasks.actions.leaves import leaves_of, require_few
from qlearn.tasks.observations import Leaf
from qlearn.tasks.spaces import Path, assemble, brief, pick
from qlearn.tasks.transition import Action, Mask

# Past this many combinations, each dimension gets values of its own. Bins are factored sooner,
# because a body's joints add up well and a list of all their combinations is slow to explore.
MOST_LISTED, MOST_LISTED_WITH_BINS = 1024, 64
FEWEST_AMOUNTS = 5  # in a dimension, for its order to be worth using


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
        self.sequence: Leaf | None = None  # one whose rows are the actions
        self.leaves, self.bins = leaves_of(space, bins)
        self.sizes: tuple[int, ...] = tuple(size for leaf in self.leaves for size in leaf.sizes)
        if not self.sizes:
            raise QlearnError(f"The action space {brief(space)} is empty. Give it a choice.")
        self.count: int = math.prod(self.sizes)
        if factored is None:
            factored = self.count > (MOST_LISTED_WITH_BINS if self.bins else MOST_LISTED)
        self.factored: bool = factored and len(self.sizes) > 1
        self.dimensions: tuple[int, ...] = self.sizes if self.factored else (self.count,)
        self.width: int = sum(self.dimensions)
        require_few(self.width)
        self.all: np.ndarray = np.ones(self.width, bool)
        self.offsets: np.ndarray = np.cumsum([0, *self.sizes[:-1]])  # of each dimension's choices
        self.value: Callable[[Action], object] = self._quickest_value()

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Every action by its index, where they are unfactored and the space is one array."""
        return np.asarray(self.batch(np.arange(self.count)))

    @property
    def amounts(self) -> tuple[bool, ...]:
        """For each dimension, whether its space says that its choices lie along a scale."""
        scales = np.concatenate([leaf.binned | leaf.is_box for leaf in self.leaves])
        return tuple((scales & (np.array(self.sizes) >= FEWEST_AMOUNTS)).tolist())

    @property
    def ordered(self) -> tuple[bool, ...]:
        """The dimensions that `ordered=True` is about: the amounts, or all if there are none."""
        return self.amounts if any(self.amounts) else tuple(size > 1 for size in self.sizes)

    def batch(self, indices: np.ndarray, xp: ModuleType = np) -> object:
        """The actions for a batch of indices, as one action whose arrays have a leading axis."""
        if not self.factored:
            indices = xp.asarray(self.combinations)[indices.reshape(-1)]
        arrays = {}
        for leaf in self.leaves:
            chosen = xp.asarray(leaf.choices)[np.arange(len(leaf.choices)), indices[:, leaf.dims]]
            arrays[leaf.path] = chosen.reshape(len(indices), *leaf.shape)
        return assemble(self.space, arrays)

    def index(self, value: object) -> Action:
        """The inverse of `value`. A continuous action goes to its nearest bin."""
        if type(value) is int and isinstance(self.space, spaces.Discrete) and not self.bins:
            index = value - int(self.space.start)
            if 0 <= index < self.count:
                return index
        try:
            indices = [i for leaf in self.leaves for i in leaf.nearest(pick(value, leaf.path))]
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
        return tuple(_draw(rng, part.nonzero()[0]) for part in np.split(mask, self.offsets[1:]))

    def names(self) -> list[str]:
        """A label for each action value."""
        if not self.factored and len(self.leaves) == 1 and self.leaves[0].is_number:
            return [str(value) for value in self.values.tolist()]
        labels = [
            [f"{value:.4g}" if leaf.dtype.kind == "f" else str(value) for value in row[:size]]
            for leaf in self.leaves
            for row, size in zip(leaf.choices.tolist(), leaf.sizes, strict=True)
        ]
        if self.factored:
            keyed = isinstance(self.space, spaces.Dict)
            entries = [name for leaf in self.leaves for name in leaf.entry_names()]
            return [
                f"{entries[dim] if keyed else f'a{dim}'}={label}"
                for dim, row in enumerate(labels)
                for label in row
            ]
        rows = self.combinations.tolist()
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
        if (
            type(mask) is np.ndarray
            and mask.shape == self.sizes
            and mask.ndim == mask.itemsize == 1
        ):
            # The usual form, read at every step. Bytes are quicker to check than a small array.
            raw = mask.tobytes()
            if 1 in raw and not raw.strip(b"\0\1"):
                return mask.astype(bool)
        legal = self._legal(forms.joined(mask, self.sizes), batch_axes=0)
        if not may_be_empty:
            self._require_choice(legal)
        return legal

    def read_masks(self, masks: object, count: int) -> np.ndarray:
        """A row for each of `count` observations, from one mask for all or one for each."""
        if isinstance(masks, list) and not (masks and forms.is_one_mask(masks, self.sizes)):
            legal = np.array([self.read_mask(mask) for mask in masks], bool).reshape(-1, self.width)
        else:
            flags = forms.joined(masks, self.sizes)
            legal = self._legal(flags, batch_axes=int(flags.ndim == 2))
        if legal.ndim == 2 and len(legal) != count:
            raise QlearnError(f"There are {len(legal)} masks for {count} observations. Pair them.")
        self._require_choice(legal)
        return np.broadcast_to(legal, (count, self.width)).copy()

    def rows_mask(self, observation: object) -> Mask:
        """What a Sequence of candidates allows, where the task gives no mask."""
        if self.sequence is None:
            return None
        return np.arange(self.width) < (len(self.sequence.read(observation)) or self.width)

    def is_whole(self, legal: np.ndarray) -> bool:
        """Whether a mask leaves an action: a choice in every dimension."""
        if self.factored:
            return bool(np.logical_or.reduceat(legal, self.offsets, axis=-1).all())
        return bool(np.count_nonzero(legal) if legal.ndim == 1 else legal.any(axis=-1).all())

    @functools.cached_property
    def combinations(self) -> np.ndarray:
        """A row for each, with its choice in each dimension."""
        strides = [math.prod(self.sizes[dim + 1 :]) for dim in range(len(self.sizes))]
        return np.arange(self.count)[:, None] // strides % self.sizes

    def _quickest_value(self) -> Callable[[Action], object]:
        """From an index to the environment's action: a new one, since it may be changed."""
        leaf = self.leaves[0]
        if leaf.path:
            return self._value
        if leaf.is_number:
            return cast(Callable[[Action], object], leaf.choices[0].tolist().__getitem__)
        if self.factored:
            return functools.partial(self._factored_array, np.arange(len(self.sizes)))
        return self._listed_array

    def _factored_array(self, dims: np.ndarray, index: Action) -> np.ndarray:
        leaf = self.leaves[0]
        return leaf.choices[dims, index].reshape(leaf.shape)

    def _listed_array(self, index: Action) -> np.ndarray:
        return np.array(self.values[index])

    def _value(self, index: Action) -> object:
        indices = np.asarray(index) if self.factored else self.combinations[index]
        parts: dict[Path, object] = {}
        for leaf in self.leaves:
            chosen = leaf.choices[np.arange(len(leaf.choices)), indices[leaf.dims]]
            parts[leaf.path] = chosen.item() if leaf.is_number else chosen.reshape(leaf.shape)
        return assemble(self.space, parts)

    def _legal(self, flags: np.ndarray, batch_axes: int) -> np.ndarray:
        shape = flags.shape[batch_axes:]
        # Where both forms have one length (2 by 2), the usual per-dimension form is meant.
        if len(self.sizes) > 1 and shape == (sum(self.sizes),):
            if self.factored:
                return flags
            return np.asarray(flags.take(self.combinations + self.offsets, -1).all(axis=-1))
        if shape == (self.count,) and not self.factored:
            return flags
        if self.factored:
            raise QlearnError(
                f"The action mask has shape {shape}, and the task's dimensions have "
                f"{sum(self.sizes)} choices in all. Give one entry for each choice."
            )
        by_dimension = ", or for each choice in each dimension" if len(self.sizes) > 1 else ""
        raise QlearnError(
            f"The action mask has shape {shape}, and the task has {self.count} actions. "
            f"Give one entry for each action{by_dimension}."
        )

    def _require_choice(self, legal: np.ndarray) -> None:
        if not self.is_whole(legal):
            raise QlearnError(
                "The action mask allows no action. Allow at least one, or end the episode there."
            )


def _draw(rng: np.random.Generator, choices: range | np.ndarray) -> int:
    return int(choices[int(rng.random() * len(choices))])
