"""Writing a file so that, wherever the writing stops, it is whole or as it was."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qlearn.errors import QlearnError

PARTIAL = ".partial"  # ends the name of a folder whose file is still being written


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path`. Raises OSError."""
    path = Path(os.path.realpath(path))
    # In a folder of its own, since a library may make temporary files beside the one it writes.
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}") / "file"
    partial.parent.mkdir(parents=True)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        shutil.rmtree(partial.parent, ignore_errors=True)
    _flush_names(path.parent)


def write(path: Path, contents: bytes | Iterable[bytes]) -> None:
    try:
        with replacing(path) as partial, partial.open("xb") as file:
            file.writelines([contents] if isinstance(contents, bytes) else contents)
    except OSError as error:
        raise QlearnError(
            f"Can't write {path}: {error.strerror or error}. Any earlier file there is whole; "
            "free some space, or choose another place."
        ) from None


def _flush_names(folder: Path) -> None:
    """Make a rename outlast a power cut, on the systems that can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
