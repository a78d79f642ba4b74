"""Arrays of records in a checkpoint, which holds a plain array for each field."""

from collections.abc import Iterable

import numpy as np

from qlearn.agent.arrays import Arrays, fitted


def columns(name: str, array: np.ndarray, fields: Iterable[str] | None = None) -> Arrays:
    """Views, by their names in the checkpoint."""
    if array.dtype.names is None:
        return {name: array}
    return {f"{name}/{field}": array[field] for field in fields or array.dtype.names}


def fill(views: Arrays, saved: Arrays) -> None:
    for name, view in views.items():
        view[...] = fitted(saved[name], view, name)


def require_below(limit: int, what: str, *indices: np.ndarray) -> None:
    """Compiled code checks no index, so those from a file are checked here."""
    if any(each.size and not 0 <= each.min() <= each.max() < limit for each in indices):
        raise ValueError(f"its {what} don't fit the table")
