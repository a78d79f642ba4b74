"""The user's own modules, for workers that may see none of the user's files."""

import contextlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from qlearn.tasks.fingerprint import is_own


class Module(NamedTuple):
    file: str
    source: bytes
    search_path: list[str] | None  # of a package


def _is_own_source(module: object) -> bool:
    return str(getattr(module, "__dict__", {}).get("__file__")).endswith(".py") and is_own(module)


def own_modules() -> dict[str, Module]:
    """The source of each loaded module that no package installed, and of the packages above it."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name in ("__main__", "__mp_main__") or not _is_own_source(module):
            continue
        with contextlib.suppress(OSError):
            file = str(module.__file__)
            found[name] = Module(file, Path(file).read_bytes(), _search_path(name))
            while name := name.rpartition(".")[0]:
                found.setdefault(name, Module(name, b"", _search_path(name) or []))
    return found


def _search_path(name: str) -> list[str] | None:
    path = getattr(sys.modules.get(name), "__dict__", {}).get("__path__")
    return None if path is None else list(path)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the user's modules from the payload, so every trial runs the code as it was when
    the study began."""

    def __init__(self) -> None:
        self._modules: dict[str, Module] = {}

    def serve(self, modules: dict[str, Module]) -> None:
        for name in self._modules:
            sys.modules.pop(name, None)
        self._modules = modules
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file, _, search_path = self._modules[name]
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=search_path
        )

    def get_filename(self, name: str) -> str:
        return self._modules[name].file

    def get_data(self, path: str) -> bytes:
        for module in self._modules.values():
            if module.file == path:
                return module.source
        return Path(path).read_bytes()


serve = _Finder().serve
