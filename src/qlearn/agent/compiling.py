"""Compiling with Numba. All use of its private or little-documented parts is in this file."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])
Result = TypeVar("Result")
_njit: Any = numba.njit  # whose annotations leave out the private options


class _Cache(FunctionCache):
    """Before it loads any code, Numba's own cache imports all that compiling could need, which is
    a third of a short command's time. Running needs only Numba's runtime."""

    def load_overload(self, sig: object, target_context: object) -> object:
        rtsys.initialize(target_context)
        with self._forgetting_on_failure():
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: object, data: object) -> None:
        with self._forgetting_on_failure():
            self._save_overload(sig, data)

    @contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        """A damaged entry or a full disk costs only compiling. The index goes, since it may now
        point to another signature's code."""
        try:
            yield
        except Exception:
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def compiled(function: Function, **options: Any) -> Function:
    """A function that Python calls, cached wherever there is a folder to keep a cache in."""
    # Numba notices changes only to the function's own file, so its cache is named for them all.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    dispatcher = _njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # a read-only install with no writable home
        dispatcher._cache = _Cache(function)
    return dispatcher


def lean(function: Function) -> Function:
    """`compiled`, for a function that allocates nothing. It then counts no references to its
    arrays, which would cost more than a table's update does."""
    return compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A function that allocates nothing, compiled into its callers. Python can still call it."""
    return register_jitable(forceinline=True, _nrt=False, error_model="numpy")(function)


def pasted(function: Function) -> Function:
    """`inlined` before anything is optimised, so a caller's constant can unroll its loops."""
    return register_jitable(inline="always", _nrt=False, error_model="numpy")(function)


def called(function: Function) -> Function:
    """`inlined`, but kept out of a loop that it would only lengthen."""
    return register_jitable(_nrt=False, error_model="numpy")(function)


def uncached(function: Function, allocates: bool = False, **options: Any) -> Function:
    """For users' functions and the loops that take them, which no later process could look up."""
    plain = getattr(function, "py_func", function)
    return _njit(error_model="numpy", forceinline=True, _nrt=allocates, **options)(plain)


def result_type(function: Callable[..., object], *examples: object) -> numba.types.Type:
    """Compile for arguments like these."""
    types = tuple(map(numba.typeof, examples))
    dispatcher = cast(Any, function)
    dispatcher.compile(types)
    return dispatcher.overloads[types].signature.return_type


def bound(
    function: Callable[..., Result], first: tuple[object, ...], *examples: object
) -> Callable[..., Result]:
    """The function with its first arguments given, and the others to be like the examples.
    Calls skip Numba's look at each argument's type, which takes longer than the call."""
    entry_point = cast(Any, function).compile(tuple(map(numba.typeof, (*first, *examples))))
    return partial(entry_point, *first)


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))
