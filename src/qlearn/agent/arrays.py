"""Named arrays and a small JSON header in one safetensors file, with checksums."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from qlearn.errors import QlearnError

Arrays = Mapping[str, np.ndarray]
_SMALL_FILE = 2**26  # bytes


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file makes its reader raise into one clear error."""
    try:
        yield
    except Exception as error:
        if isinstance(error, QlearnError) and str(error).startswith(str(path)):
            raise
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        cause = f"{cause} is missing" if isinstance(error, KeyError) else str(cause)
        raise QlearnError(
            f"{path} is damaged or unreadable ({' '.join(cause.split()):.160}). "
            "Restore it from a copy, or train again."
        ) from None


def write(path: Path, arrays: Arrays, header: Mapping[str, object]) -> None:
    # safetensors reads an array's memory as if it were in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    sums = {name: _checksum(array) for name, array in arrays.items()}
    text = json.dumps({"header": header, "checksums": sums}, sort_keys=True)
    path.touch()
    mode = path.stat().st_mode  # the user's usual permissions; safetensors makes a private file
    try:
        save_file(arrays, path, metadata={"qlearn": f"{zlib.crc32(text.encode())} {text}"})
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(mode)


class ArrayFile(Mapping[str, np.ndarray]):
    """It never keeps its file open, since Windows would then let no one replace it. A small file
    is read at once. A large one gives an array only when asked, so replay is never held twice."""

    def __init__(self, path: Path, lazy: bool = False) -> None:
        self.path = path
        with reading(path), _opened(path) as file:
            self._stamp = file.metadata()["qlearn"]
            self.checksum, text = self._stamp.split(" ", 1)
            if int(self.checksum) != zlib.crc32(text.encode()):
                raise ValueError("its header fails its checksum")
            contents = json.loads(text)
            self.header: dict[str, object] = contents["header"]
            self._sums: dict[str, int] = contents["checksums"]
            at_once = not lazy and path.stat().st_size <= _SMALL_FILE
            self._read = {name: file.get_tensor(name) for name in self._sums if at_once}

    def __getitem__(self, name: str) -> np.ndarray:
        expected = self._sums[name]
        with reading(self.path):
            array = self._read[name].copy() if self._read else self._fetch(name)
            if _checksum(array) != expected:
                raise ValueError(f"{name} fails its checksum")
        return array

    def _fetch(self, name: str) -> np.ndarray:
        with _opened(self.path) as file:
            if file.metadata()["qlearn"] != self._stamp:
                raise QlearnError(f"{self.path} has changed since it was loaded. Load it again.")
            return file.get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._sums

    def __iter__(self) -> Iterator[str]:
        return iter(self._sums)

    def __len__(self) -> int:
        return len(self._sums)


class Lazy(Mapping[str, np.ndarray]):
    """Arrays that are each made only when asked for."""

    def __init__(self, makers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self._makers = makers

    def __getitem__(self, name: str) -> np.ndarray:
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(arrays: Arrays, prefix: str) -> Arrays:
    """The inverse of `prefixed`."""
    names = [name for name in arrays if name.startswith(f"{prefix}/")]
    return Lazy({name[len(prefix) + 1 :]: partial(arrays.__getitem__, name) for name in names})


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


def fitted(array: np.ndarray, like: Shaped, name: str) -> np.ndarray:
    """The array, if it has the shape and type that the run's settings call for."""
    if array.shape != like.shape or array.dtype != like.dtype:
        raise ValueError(f"{name} has shape {array.shape}, and the run needs {like.shape}")
    return array


def _opened(path: Path) -> safe_open:
    # A mapped file would count as memory a second time, and crash if it were cut short.
    return safe_open(path, "numpy", backend="pread")


def _checksum(array: np.ndarray) -> int:
    layout = zlib.crc32(f"{array.dtype.name}{array.shape}".encode())
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, layout)
