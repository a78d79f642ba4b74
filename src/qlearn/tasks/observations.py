"""An observation of any supported space, taken apart into checked arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks import text
from qlearn.tasks.spaces import Path, is_text, path_name

MASK_KEY = "action_mask"
MOST_ROWS = 1024  # in a list


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array inside an observation."""

    path: Path
    space: spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    starts: np.ndarray | None = None  # the least value of each entry; None for a Box
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of each entry's values
    lengths: tuple[int | None, ...] = ()  # of each Tuple on the path; None for a Dict
    text: bool = False  # whether it is a string, which is read as the numbers of `text.encode`
    varies: bool = False  # whether it is a list, or its mask, and so may have any length
    sequence: spaces.Sequence | None = None  # which is read as the array of `_rows`

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return path_name("observation", self.path)

    @cached_property
    def is_mask(self) -> bool:
        return self.path[:1] == (MASK_KEY,)

    @cached_property
    def _is_whole(self) -> bool:
        return np.dtype(self.space.dtype).kind != "f"

    def pick(self, observation: Any) -> np.ndarray:
        for key, length in zip(self.path, self.lengths, strict=True):
            if length is not None and len(observation) != length:
                raise IndexError
            observation = observation[key]
        if self.sequence:
            return self._rows(self.sequence, observation)
        return text.as_numbers(observation)[..., : self.size] if self.text else observation

    def read(self, observation: object, batch: tuple[int, ...] = ()) -> np.ndarray:
        """This leaf's values, or an error that says what is wrong with them."""
        return self.checked(self.array(observation), batch)

    @property
    def is_keyed(self) -> bool:
        """Whether its key says that it is a list of candidates."""
        is_array = isinstance(self.space, spaces.Box) and self.shape != () and not self.text
        return is_array and self.path[-1:] == ("candidates",)

    def fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and shape[self.varies :] == self.shape[self.varies :]

    def require_shape(self, shape: tuple[int, ...]) -> None:
        if self.varies and not self.is_mask and shape[:1] > (MOST_ROWS,):
            raise QlearnError(
                f"The {self.name} has {shape[0]:,} rows, and a list may have {MOST_ROWS:,}. "
                "Keep the most promising rows."
            )
        if not self.fits(shape):
            raise QlearnError(
                f"The {self.name} has shape {shape}, and its space has {self.shape}. "
                "Make the two agree."
            )

    def checked(self, values: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
        if values.shape != batch + self.shape:
            self.require_shape(values.shape[len(batch) :])
            if values.shape[: len(batch)] != batch:
                raise QlearnError("The parts of a batch of observations must have one length.")
        if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
            raise QlearnError(f"The {self.name} holds NaN or infinity. Give finite numbers.")
        if self.starts is not None and not self.varies:
            if not self._holds(values, self.starts, batch):
                raise QlearnError(
                    f"The {self.name} {np.array2string(values, threshold=8)} is outside its "
                    f"space, {self.space}. Make the two agree."
                )
        elif self._is_whole and values.dtype != self.space.dtype:
            self._require_whole(values)
        return values

    def _rows(self, space: spaces.Sequence, members: Any) -> np.ndarray:
        """Each member's numbers, with discrete values one-hot, and then a 1 that padding lacks."""
        if not len(members):
            return np.zeros((0, self.shape[1]), np.float32)
        if not space.stack:
            arrays = read_many(self._columns, list(members))
        else:
            arrays, is_list = read_batch(self._columns, members)
            if not is_list:
                raise ValueError
        rows, pieces = len(arrays[0]), []
        for leaf, array in zip(self._columns, arrays, strict=True):
            array = array.reshape(rows, leaf.size)
            if leaf.starts is None:
                pieces.append(array)
            else:
                pairs = zip((array - leaf.starts).T, leaf.counts, strict=True)
                pieces += [values[:, None] == np.arange(count) for values, count in pairs]
        return np.concat([*pieces, np.ones((rows, 1))], axis=1, dtype=np.float32)

    @cached_property
    def _columns(self) -> list["Leaf"]:
        return leaves_of(self.sequence.feature_space) if self.sequence else []

    def _holds(self, values: np.ndarray, starts: np.ndarray, batch: tuple[int, ...]) -> bool:
        if not values.ndim:  # one number, for which NumPy would take ten times as long
            index = values.item() - starts.item()
            return 0 <= index < self.counts.item() and not index % 1
        indices = values.reshape(*batch, self.size) - starts
        return not ((indices < 0) | (indices >= self.counts) | (indices % 1 != 0)).any()

    def _require_whole(self, values: np.ndarray) -> None:
        """Learners may store these in the declared type, which must then lose nothing."""
        with np.errstate(invalid="ignore"):
            changed = values[values.astype(self.space.dtype) != values]
        if changed.size:
            raise QlearnError(
                f"The {self.name} holds {changed[0]:g}, which its space's type, "
                f"{self.space.dtype}, can't hold. Declare the Box with dtype=np.float32."
            )

    def array(self, observation: object) -> np.ndarray:
        try:
            is_plain = not (self.path or self.text or self.sequence)
            values = np.asarray(observation if is_plain else self.pick(observation))
        except QlearnError:
            raise
        except (KeyError, IndexError, TypeError, ValueError):
            values = np.asarray(None)
        if values.dtype.kind == "O" and all(isinstance(v, Real | np.bool_) for v in values.flat):
            values = np.array(values.tolist())
        if values.dtype.kind not in "biuf":
            raise QlearnError(
                f"Can't read {self.name} as {'text' if self.text else 'numbers'} from "
                f"{observation!r:.80}. "
                "Give an observation with just the parts that the task's space has."
            )
        return values


def leaves_of(space: spaces.Space, text_width: int = text.WIDTH) -> list[Leaf]:
    """The arrays in a space. Keys are sorted, so a Dict's order never matters."""
    match space:
        case spaces.Tuple() | spaces.Dict():
            length = len(space) if isinstance(space, spaces.Tuple) else None
            keys = sorted(space, key=str) if length is None else range(length)
            return [
                replace(leaf, path=(key, *leaf.path), lengths=(length, *leaf.lengths))
                for key in keys
                for leaf in leaves_of(space[key], text_width)  # type: ignore[index]
            ]
        case spaces.Discrete():
            return [Leaf((), space, np.array([space.start], int), np.array([space.n], int))]
        case spaces.MultiDiscrete():
            return [
                Leaf((), space, space.start.ravel().astype(int), space.nvec.ravel().astype(int))
            ]
        case spaces.MultiBinary():
            size = math.prod(space.shape)
            return [Leaf((), space, np.zeros(size, int), np.full(size, 2))]
        case spaces.Box():
            return [Leaf((), space)]
        case spaces.Sequence():
            columns = sum(x.counts.sum() or x.size for x in leaves_of(space.feature_space))
            longest = spaces.Box(-np.inf, np.inf, (MOST_ROWS, columns + 1))
            return [Leaf((), longest, varies=True, sequence=space)]
    assert is_text(space), "a description holds no other space"
    return [Leaf((), spaces.Box(0, text.HIGHEST, (text_width,), np.float32), text=True)]


def read_batch(leaves: list[Leaf], observation: object) -> tuple[list[np.ndarray], bool]:
    """Read one observation or a batch, and say which it was. Each array gets a batch axis.

    A batch is a list of observations, or one observation whose arrays have a leading axis.
    """
    first = leaves[0]
    has_parts = first.path or first.sequence
    if has_parts and isinstance(observation, list | np.ndarray) and _is_list(observation, leaves):
        return read_many(leaves, list(observation)), True
    values = first.array(observation)
    batched = values.ndim > 0 and first.fits(values.shape[1:])
    batch = values.shape[:1] if batched else ()
    arrays = [first.checked(values, batch)]
    for leaf in leaves[1:]:
        arrays.append(leaf.read(observation, batch))
    return (arrays, True) if batched else ([array[None] for array in arrays], False)


def read_many(leaves: Sequence[Leaf], observations: Sequence[object]) -> list[np.ndarray]:
    """One new array for each leaf, with a row for each observation."""
    try:
        arrays = [_stacked(leaf, [leaf.pick(each) for each in observations]) for leaf in leaves]
        if all(array.dtype.kind in "biuf" for array in arrays):
            batch = (len(observations),)
            return [leaf.checked(array, batch) for leaf, array in zip(leaves, arrays, strict=True)]
    except (LookupError, TypeError, ValueError):
        pass  # one by one, the error names its cause
    try:
        return [_stacked(leaf, [leaf.read(each) for each in observations]) for leaf in leaves]
    except QlearnError:
        raise
    except ValueError:
        raise QlearnError("The arrays in a batch must have one length. Pad them.") from None


def _stacked(leaf: Leaf, arrays: list[np.ndarray]) -> np.ndarray:
    if not (leaf.sequence and arrays):
        return np.array(arrays)
    padded = np.zeros((len(arrays), max(map(len, arrays)), leaf.shape[1]), np.float32)
    for place, rows in zip(padded, arrays, strict=True):
        place[: len(rows)] = rows
    return padded


def _is_list(candidate: Any, leaves: list[Leaf]) -> bool:
    """Whether the first item is a whole observation, and not just a Tuple's first leaf."""
    try:
        for leaf in leaves:
            leaf.read(candidate[0])
    except (QlearnError, IndexError):
        return False
    return True
