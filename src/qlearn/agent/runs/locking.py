"""One writer at a time in a folder. The system frees the lock if its process dies."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qlearn.errors import QlearnError

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOCK = ".lock"


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.shown = Path(os.path.expanduser(path))
        self.path = Path(os.path.realpath(self.shown))  # the environment may change directory

    @cached_property
    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.path / LOCK, timeout=0)

    @contextmanager
    def _locked(self, require_ours: Callable[[], None]) -> Iterator[None]:
        try:
            if not (self.path / LOCK).exists():
                require_ours()  # before a lock file is put among someone else's
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except TimeoutError:
            raise QlearnError(
                f"{self.shown} is in use by another process. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise QlearnError(
                f"Can't write to {self.shown}: {error.strerror}. Choose another folder."
            ) from None
        try:
            require_ours()
            yield
        finally:
            self._lock.release()
