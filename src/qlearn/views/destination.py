"""Writing pages and recordings without replacing a file of the user's."""

import os
from pathlib import Path

from qlearn import files
from qlearn.errors import QlearnError

MARK = b"Made by qlearn"  # near the start of every page and recording


def require_free(path: str | os.PathLike) -> Path:
    """The path, if it holds nothing, or only what qlearn can make again."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            start = file.read(2048)
    except FileNotFoundError:
        return path
    except OSError as error:
        raise QlearnError(f"Can't write {path}: {error.strerror}. Name another file.") from None
    if start and MARK not in start:
        raise QlearnError(f"{path} exists, and qlearn didn't draw it. Name another file.")
    return path


def write(path: str | os.PathLike, contents: bytes) -> Path:
    path = require_free(path)
    files.write(path, contents)
    return path
