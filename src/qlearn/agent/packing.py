"""Observations of any structure as two arrays, for a checkpoint, which never holds a pickle."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qlearn.agent.arrays import Arrays


def pack(value: object, records: Sequence[type]) -> Arrays:
    """Containers go into JSON, each as a list that begins with its kind, and arrays into one run
    of bytes. Of named tuples, only the `records` keep their class. An object that is no array,
    number or text becomes None."""
    numbers = bytearray()

    def packed(item: Any) -> object:
        if item is None or (isinstance(item, str | int | float) and not hasattr(item, "dtype")):
            return item
        if isinstance(item, Mapping):
            return ["dict", *map(packed, item.items())]
        for kind in (*records, tuple, list, set):
            if isinstance(item, kind):
                return [kind.__name__, *map(packed, item)]  # type: ignore[call-overload]
        array = np.asarray(item if hasattr(item, "__array__") else None)
        if array.dtype.kind not in "biufUS":
            return None
        numbers.extend(array.tobytes())
        return ["array", array.dtype.str, array.shape, len(numbers) - array.nbytes]

    text = json.dumps(packed(value), separators=(",", ":")).encode()
    return {"structure": np.frombuffer(text, np.uint8), "numbers": np.frombuffer(numbers, np.uint8)}


def unpack(arrays: Arrays, records: Sequence[type]) -> Any:
    numbers = arrays["numbers"].tobytes()
    containers = {kind.__name__: kind for kind in (dict, tuple, list, set)}
    classes = {kind.__name__: kind for kind in records}

    def unpacked(item: object) -> Any:
        if not isinstance(item, list):
            return item
        kind, *parts = item
        if kind == "array":
            dtype, shape, offset = parts
            return np.ndarray(shape, dtype, numbers, offset).copy()[()]
        inside = map(unpacked, parts)
        return classes[kind](*inside) if kind in classes else containers[kind](inside)

    return unpacked(json.loads(arrays["structure"].tobytes()))
