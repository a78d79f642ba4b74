"""Plain Python and NumPy values as JSON, from which they come back exactly."""

import math
from pathlib import Path
from typing import Any

import numpy as np

Json = Any
JsonObject = dict[str, Json]

MOST_ITEMS = 10_000  # a larger value is data, which doesn't belong in a run's description
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)  # as people type them
FLAGS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_CONTAINERS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class UnsavableError(Exception):
    """The value wouldn't come back exactly, or is too large."""


def encode(value: object) -> Json:
    """What JSON lacks is written as an object with one key, such as {"$tuple": [1, 2]}."""
    room = MOST_ITEMS

    def written(value: Any, depth: int) -> Json:
        nonlocal room
        room -= value.size if isinstance(value, np.ndarray) else 1
        kind = type(value)  # a subclass would come back as its base
        if room < 0 or depth > 20 or (kind is str and len(value) > 500 * MOST_ITEMS):
            raise UnsavableError
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is float:
            return {"$float": repr(value)}
        if kind is list:
            return [written(item, depth + 1) for item in value]
        if kind in _CONTAINERS.values():
            items = [written(item, depth + 1) for item in value]
            return {f"${kind.__name__}": items if kind is tuple else sorted(items, key=repr)}
        if kind is range:
            return {"$range": [value.start, value.stop, value.step]}
        if kind is dict:
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: written(item, depth + 1) for key, item in value.items()}
            return {"$dict": [written(list(pair), depth + 1) for pair in value.items()]}
        if isinstance(value, Path):
            return {"$path": str(value)}
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufU":
            room += value.size  # counted again below
            items = written(value.ravel().tolist(), depth + 1)
            shape = list(value.shape) if kind is np.ndarray else None
            return {"$numpy": {"dtype": value.dtype.str, "shape": shape, "items": items}}
        raise UnsavableError

    return written(value, 0)


def decode(data: Json) -> object:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    if not any(key.startswith("$") for key in data):
        return {key: decode(item) for key, item in data.items()}
    [(tag, content)] = data.items()
    match tag[1:]:
        case "float":
            return float(content)
        case "range":
            return range(*content)
        case "dict":
            return {decode(key): decode(item) for key, item in content}
        case "path":
            return Path(content)
        case "numpy":
            dtype = np.dtype(content["dtype"])
            if dtype.kind not in "biufU" or dtype.itemsize > 4 * MOST_ITEMS:
                raise ValueError(f"an array of {dtype}")
            array = np.array(decode(content["items"]), dtype)
            return array[0] if content["shape"] is None else array.reshape(content["shape"])
    return _CONTAINERS[tag[1:]](decode(content))
