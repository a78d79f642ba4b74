"""Gymnasium spaces as JSON, so that a saved run acts with no environment at hand."""

from typing import Any

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError


def to_json(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            sizes, starts = space.nvec.tolist(), space.start.tolist()
            return {"type": "MultiDiscrete", "nvec": sizes, "start": starts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case spaces.Box():
            return {
                "type": "Box",
                "shape": list(space.shape),
                "dtype": space.dtype.name,
                "low": _bound(space.low),
                "high": _bound(space.high),
            }
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [to_json(part) for part in space]}
        case spaces.Dict():
            keys = sorted(space.keys(), key=str)
            return {"type": "Dict", "spaces": [[key, to_json(space[key])] for key in keys]}
    raise QlearnError(
        f"qlearn can't read a {type(space).__name__} space. Use Box, Discrete, MultiDiscrete or "
        "MultiBinary, or a Tuple or Dict of those."
    )


def from_json(data: dict[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Box":
            shape, dtype = tuple(data["shape"]), np.dtype(data["dtype"])
            if np.prod(shape, dtype=float) > 1e8:
                raise ValueError(f"a Box of shape {shape} is too large")
            low, high = (
                np.broadcast_to(np.array(data[side], dtype), shape) for side in ("low", "high")
            )
            return spaces.Box(low, high, dtype=dtype.type)
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["spaces"]])
        case "Dict":
            return spaces.Dict([(key, from_json(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown space {data['type']!r}")


def _bound(values: np.ndarray) -> Any:
    """One number where all are equal. JSON has no infinity, so that one is written as text."""
    if values.size and (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    plain = values.astype(object)
    plain[np.isposinf(values)] = "inf"
    plain[np.isneginf(values)] = "-inf"
    return plain.tolist()


def brief(space: spaces.Space) -> str:
    """A space on one line, for messages."""
    if isinstance(space, spaces.Box):
        return f"Box{space.shape}"
    return " ".join(str(space).split())[:120]
