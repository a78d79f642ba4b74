"""Named arrays and a small JSON header in one safetensors file, with checksums."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from qlearn.errors import QlearnError

Arrays = Mapping[str, np.ndarray]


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


def write(path: Path, arrays: Arrays, header: dict[str, Any]) -> None:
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
    """Reads an array only when asked, from the file as it was when opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            # A mapped file would count as memory a second time, and crash if it were cut short.
            self._file = safe_open(path, "numpy", backend="pread")
            self.checksum, text = self._file.metadata()["qlearn"].split(" ", 1)
            if int(self.checksum) != zlib.crc32(text.encode()):
                raise ValueError("its header fails its checksum")
            contents = json.loads(text)
            self.header: dict[str, Any] = contents["header"]
            self._sums: dict[str, int] = contents["checksums"]

    def __getitem__(self, name: str) -> np.ndarray:
        expected = self._sums[name]
        with reading(self.path):
            array = self._file.get_tensor(name)
            if _checksum(array) != expected:
                raise ValueError(f"{name} fails its checksum")
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._sums

    def __iter__(self) -> Iterator[str]:
        return iter(self._sums)

    def __len__(self) -> int:
        return len(self._sums)


def fitted(array: np.ndarray, like: Any, name: str) -> np.ndarray:
    """The array, if it has the shape and type that the run's settings call for."""
    if array.shape != like.shape or array.dtype != like.dtype:
        raise ValueError(f"{name} has shape {array.shape}, and the run needs {like.shape}")
    return array


def _checksum(array: np.ndarray) -> int:
    layout = zlib.crc32(f"{array.dtype.name}{array.shape}".encode())
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, layout)
