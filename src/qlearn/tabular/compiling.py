"""Numba's decorator, with its cache wherever there is a folder to keep one in."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable home
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """For functions that allocate nothing: they then skip counting references to their arrays."""
    return compiled(function, forceinline=True, _nrt=False)
