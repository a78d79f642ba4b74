"""An observation of any supported space, taken apart into checked arrays."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array inside an observation."""

    path: tuple[Any, ...]
    space: Any
    starts: Any = None  # an array with the least value of each entry; None for a Box
    counts: Any = None
    lengths: tuple[int | None, ...] = ()  # of each Tuple on the path; None for a Dict

    @property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(["observation", *map(str, self.path)])

    def pick(self, observation: Any) -> Any:
        for key, length in zip(self.path, self.lengths, strict=True):
            if length is not None and len(observation) != length:
                raise IndexError
            observation = observation[key]
        return observation

    def read(self, observation: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """This part's values, or an error that says what is wrong with them."""
        return self.checked(self._array(observation), batch)

    def require_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise QlearnError(
                f"The {self.name} has shape {shape}, and its space has {self.shape}. "
                "Make the two agree."
            )

    def checked(self, values: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
        self.require_shape(values.shape[len(batch) :])
        if values.shape[: len(batch)] != batch:
            raise QlearnError("The parts of a batch of observations must have one length.")
        if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
            raise QlearnError(f"The {self.name} holds NaN or infinity. Give finite numbers.")
        if self.starts is not None:
            digits = values.reshape(*batch, self.size) - self.starts
            if ((digits < 0) | (digits >= self.counts) | (digits % 1 != 0)).any():
                raise QlearnError(
                    f"The {self.name} {np.array2string(values, threshold=8)} is outside its "
                    f"space, {self.space}. Make the two agree."
                )
        return values

    def _array(self, observation: Any) -> np.ndarray:
        try:
            values = np.asarray(self.pick(observation))
        except (KeyError, IndexError, TypeError, ValueError):
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise QlearnError(
                f"Can't read {self.name} as numbers from {observation!r:.80}. "
                "Give an observation with just the parts that the task's space has."
            )
        return values


def leaves_of(space: spaces.Space) -> list[Leaf]:
    """The arrays in a space. Keys are sorted, so a Dict's order never matters."""
    match space:
        case spaces.Tuple() | spaces.Dict():
            length = len(space) if isinstance(space, spaces.Tuple) else None
            keys: Any = sorted(space, key=str) if length is None else range(length)
            return [
                replace(part, path=(key, *part.path), lengths=(length, *part.lengths))
                for key in keys
                for part in leaves_of(space[key])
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
    return [Leaf((), space)]


def read_batch(parts: list[Leaf], observation: Any) -> tuple[list[np.ndarray], bool]:
    """Read one observation or a batch, and say which it was. Each array gets a batch axis.

    A batch is a list of observations, or one observation whose arrays have a leading axis.
    """
    first = parts[0]
    if first.path and isinstance(observation, list | np.ndarray) and _is_list(observation, parts):
        return read_many(parts, list(observation)), True
    shape = first._array(observation).shape
    if len(shape) == len(first.shape) + 1 and shape[1:] == first.shape:
        return [part.read(observation, shape[:1]) for part in parts], True
    return [part.read(observation)[None] for part in parts], False


def read_many(parts: list[Leaf], observations: list[Any]) -> list[np.ndarray]:
    """One new array for each part, with a row for each observation."""
    try:
        arrays = [np.array([part.pick(each) for each in observations]) for part in parts]
        if all(array.dtype.kind in "biuf" for array in arrays):
            batch = (len(observations),)
            return [part.checked(array, batch) for part, array in zip(parts, arrays, strict=True)]
    except (LookupError, TypeError, ValueError):
        pass  # one by one, the error names its cause
    return [np.stack([part.read(each) for each in observations]) for part in parts]


def _is_list(candidate: Any, parts: list[Leaf]) -> bool:
    """Whether the first item is a whole observation, and not just a Tuple's first part."""
    try:
        for part in parts:
            part.read(candidate[0])
    except (QlearnError, IndexError):
        return False
    return True
