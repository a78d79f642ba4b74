"""The forms in which people write a mask, read as one array."""

from collections.abc import Mapping

import numpy as np

from qlearn.errors import QlearnError


def joined(mask: object, sizes: tuple[int, ...]) -> np.ndarray:
    """A mask may come in parts: one for each dimension, or for each key of a Dict space."""
    if isinstance(mask, Mapping):
        parts = [mask[key] for key in sorted(mask, key=str)]
    elif isinstance(mask, tuple | list) and len(sizes) > 1 and _is_nested(mask):
        parts = list(mask)
    else:
        return read_flags(mask)
    return np.concatenate([np.atleast_1d(joined(part, sizes)) for part in parts], axis=-1)


def is_one_mask(items: list[object], sizes: tuple[int, ...]) -> bool:
    """Whether a list holds one mask's entries or parts, and not several masks."""
    lengths = tuple(len(item) if _is_nested([item]) else 0 for item in items)  # type: ignore[arg-type]
    return not any(lengths) or (len(sizes) > 1 and lengths == sizes)


def _is_nested(mask: tuple[object, ...] | list[object]) -> bool:
    return bool(mask) and isinstance(mask[0], tuple | list | np.ndarray | Mapping)


def read_flags(mask: object) -> np.ndarray:
    """A new array of booleans. Other numbers may be a list of actions, or terms to add."""
    try:
        given = np.asarray(mask)
        flags = given.astype(bool)
        if given.dtype.kind == "b" or not np.count_nonzero(flags != given):
            return flags
    except (TypeError, ValueError):
        pass
    raise QlearnError(
        f"The action mask {' '.join(repr(mask).split()):.60} is not made of 0 and 1. Give one "
        "entry for each action: 1 (or True) where it is legal, and 0 where it isn't."
    )
