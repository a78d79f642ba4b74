"""A digest of an object's code and state, which is the same in every process."""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)
_IMMUTABLE_TYPE = 1 << 8  # CPython's Py_TPFLAGS_IMMUTABLETYPE
# Caches, line numbers, and generators that are seeded before they are used.
_IRRELEVANT = {
    *("_np_random", "_np_random_seed", "_abc_impl", "_cached_spec", "__dict__", "__weakref__"),
    *("__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__"),
    *("__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__"),
    *("__annotate_func__", "__annotations_cache__", "__static_attributes__"),
}


def fingerprint(thing: object) -> str | None:
    """Equal digests mean equal behaviour. None where that can't be shown, as with an open socket.

    The user's own functions and classes count by their code, defaults, closures and the globals
    that they use. Installed ones count by their name and their package's version.
    """
    hasher = _Hasher()
    try:
        hasher.add(thing)
    except Exception:  # an object may refuse in any way to give up its state
        return None
    return hasher.digest.hexdigest()


def is_own(module: object) -> bool:
    """Whether a module is the user's code, and not an installed package's."""
    names = getattr(module, "__dict__", {})
    if file := names.get("__file__"):
        return not str(file).startswith(_INSTALLED)
    return module is None or getattr(names.get("__spec__"), "origin", None) is None


class _Hasher:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._visited: dict[int, tuple[int, object]] = {}  # keeps them alive, so ids stay unique

    def add(self, thing: Any) -> None:
        kind = type(thing)
        if thing is None or thing is ... or kind in (bool, int, float, complex, str, bytes):
            self._write(repr(thing))
        elif kind is tuple:
            self._add_all("tuple", *thing)
        elif kind in (set, frozenset):
            self._add_all("set", *sorted(fingerprint(item) or _fail() for item in thing))
        elif id(thing) in self._visited:
            self._write(f"again {self._visited[id(thing)][0]}")
        else:
            self._visited[id(thing)] = len(self._visited), thing
            self._add_object(thing)

    def _add_object(self, thing: Any) -> None:
        kind = type(thing)
        if kind is list:
            self._add_all("list", *thing)
        elif kind in (dict, types.MappingProxyType):
            self._add_all("dict", *(pair for pair in thing.items() if pair[0] not in _IRRELEVANT))
        elif isinstance(thing, types.ModuleType):
            public = {k: v for k, v in vars(thing).items() if not k.startswith("__")}
            self._add_all("module", public if is_own(thing) else _release(thing.__name__))
        elif name := _installed_name(thing):
            self._add_all("installed", name, _release(thing.__module__))
        elif isinstance(thing, type):
            self._add_all("class", thing.__qualname__, thing.__bases__, dict(vars(thing)))
        elif kind is types.FunctionType:
            self._add_function(thing)
        elif kind is types.CodeType:
            names = thing.co_names, thing.co_varnames, thing.co_freevars, thing.co_argcount
            self._add_all("code", thing.co_code, thing.co_consts, thing.co_exceptiontable, names)
        elif kind is types.MethodType:
            self._add_all("method", thing.__func__, thing.__self__)
        elif kind is property:
            self._add_all("property", thing.fget, thing.fset)
        elif kind is functools.cached_property:
            self.add(thing.func)
        elif kind.__name__ == "_tuplegetter":  # a field of a named tuple
            self._write("field")
        elif kind is np.ndarray or kind.__name__ == "ArrayImpl":  # JAX's
            array = np.asarray(thing)
            self._write(f"array {array.dtype} {array.shape}")
            if array.dtype.hasobject:
                self.add(array.tolist())
            else:
                self.digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        elif hasattr(thing, "__wrapped__"):  # jitted, cached, or a static or class method
            self._add_all("wrapped", kind.__name__, thing.__wrapped__)
        else:
            self._add_state(thing)

    def _add_state(self, thing: object) -> None:
        reducer = copyreg.dispatch_table.get(type(thing))
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if isinstance(reduced, str):
            self._add_all("global", reduced)
            return
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        # A reduction may hold only the constructor's arguments, as Gymnasium's EzPickle does.
        has_arguments_only = hasattr(thing, "_ezpickle_args")
        self._add_all("object", *parts, vars(thing) if has_arguments_only else None)

    def _add_function(self, function: types.FunctionType) -> None:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet filled
                cells.append(cell.cell_contents)
        defaults = function.__defaults__, function.__kwdefaults__
        self._add_all("function", function.__code__, defaults, tuple(cells))
        home = sys.modules.get(function.__globals__.get("__name__", ""))
        if _is_installed(home) and vars(home) is function.__globals__:
            return
        for step in _instructions(function.__code__):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                self.add(function.__globals__.get(step.argval))
            elif step.opname == "IMPORT_NAME" and step.argval:
                self.add(_own_sources(step.argval.partition(".")[0]))

    def _add_all(self, label: str, *things: object) -> None:
        self._write(f"{label} {len(things)}")
        for thing in things:
            self.add(thing)

    def _write(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _is_installed(module: object) -> bool:
    """A prompt's definitions belong to __main__, whichever program that is."""
    return not is_own(module) and getattr(module, "__name__", None) != "__main__"


def _installed_name(thing: object) -> str | None:
    """The name by which an installed package offers this very object."""
    if not callable(thing):
        return None
    home = sys.modules.get(getattr(thing, "__module__", None) or "")
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
    if home is None or not _is_installed(home) or not isinstance(name, str):
        return None
    found = functools.reduce(lambda owner, key: getattr(owner, key, None), name.split("."), home)  # type: ignore[arg-type,return-value]
    # Many types that are written in C can't be reached by their own name.
    is_compiled = isinstance(thing, type) and bool(thing.__flags__ & _IMMUTABLE_TYPE)
    return f"{home.__name__}.{name}" if found is thing or is_compiled else None


def _release(module: str) -> tuple[str, str]:
    package = sys.modules.get(module.partition(".")[0])
    return module, str(getattr(package, "__dict__", {}).get("__version__"))


def _own_sources(name: str) -> tuple[bytes, ...]:
    """The text of a module or package that a function imports as it runs, if it is the user's."""
    spec = None if name == "__main__" else importlib.util.find_spec(name)
    if not (spec and spec.origin and spec.has_location) or spec.origin.startswith(_INSTALLED):
        return ()
    path = Path(spec.origin)
    files = sorted(path.parent.rglob("*.py")) if spec.submodule_search_locations else [path]
    return tuple(file.read_bytes() for file in files)


def _fail() -> str:
    raise TypeError
