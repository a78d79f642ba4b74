"""Gymnasium spaces: their parts, and their JSON, so that a run acts with no environment."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError
from qlearn.tasks import values

Path = tuple[Hashable, ...]  # the keys and indices that lead to a part of a Dict or Tuple


def flatten(space: spaces.Space) -> list[tuple[Path, spaces.Space]]:
    """The parts of a space. Keys are sorted, so a Dict's order never matters."""
    if isinstance(space, spaces.Dict):
        parts = [(key, space[key]) for key in sorted(space, key=str)]
    elif isinstance(space, spaces.Tuple):
        parts = list(enumerate(space))  # type: ignore[arg-type]
    else:
        return [((), space)]
    return [((key, *path), leaf) for key, part in parts for path, leaf in flatten(part)]


def assemble(space: spaces.Space, parts: Mapping[Path, object], path: Path = ()) -> object:
    """The member of a space that has these values at the paths of `flatten`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, parts, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, parts, (*path, i)) for i, part in enumerate(space))
    return parts[path]


def blank(space: spaces.Space) -> object:
    """The member that stands for no observation: as near to zero as the space allows."""

    def least(part: spaces.Space) -> object:
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            return part.start
        if isinstance(part, spaces.Box):
            return np.zeros_like(part.low).clip(part.low, part.high)
        return "" if is_text(part) else np.zeros(part.shape or 0, np.int8)

    return assemble(space, {path: least(part) for path, part in flatten(space)})


def pick(member: Any, path: Path) -> object:
    for key in path:
        member = member[key]
    return member


def path_name(whole: str, path: Path) -> str:
    return ".".join([whole, *map(str, path)])


def is_text(space: spaces.Space) -> bool:
    """Gymnasium's Text, or another space of strings, such as MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


def to_json(space: spaces.Space, name: str = "observation") -> values.JsonObject:
    match space:
        case spaces.Discrete():
            data: values.JsonObject = {"n": int(space.n), "start": int(space.start)}
            return {"type": "Discrete"} | data | _unusual_dtype(space)
        case spaces.MultiDiscrete():
            data = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete"} | data | _unusual_dtype(space)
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
            parts = [to_json(part, f"{name}.{i}") for i, part in enumerate(space)]
            return {"type": "Tuple", "spaces": parts}
        case spaces.Dict():
            keys = sorted(space.keys(), key=str)
            pairs = [[_key(key), to_json(space[key], f"{name}.{key}")] for key in keys]
            return {"type": "Dict", "spaces": pairs}
        case spaces.Sequence() if all(
            part.shape is not None for _, part in flatten(space.feature_space)
        ):
            row = to_json(space.feature_space, name)
            return {"type": "Sequence", "row": row, "stack": space.stack}
    if is_text(space):
        return {"type": "Text"}
    fix = "Turn it into a Box of fixed size with gymnasium.wrappers.TransformObservation"
    if isinstance(space, spaces.OneOf):
        fix = "Turn it into a Box with gymnasium.wrappers.FlattenObservation"
    if name != "observation":
        fix += ", or drop it with FilterObservation"
    raise QlearnError(f"The {name} is a {type(space).__name__} space, which can't be read. {fix}.")


def from_json(data: values.JsonObject) -> spaces.Space:
    match data["type"]:
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], **_dtype_keyword(data))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], **_dtype_keyword(data))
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
        case "Text":
            return spaces.Text(100)  # text of any length and alphabet is read
        case "Sequence":
            return spaces.Sequence(from_json(data["row"]), stack=bool(data["stack"]))
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["spaces"]])
        case "Dict":
            # A key that is a list can only have been a tuple.
            pairs = [(values.decode(key), from_json(part)) for key, part in data["spaces"]]
            return spaces.Dict([(tuple(k) if isinstance(k, list) else k, v) for k, v in pairs])  # type: ignore[misc]
    raise ValueError(f"unknown space {data['type']!r}")


def layout(space: spaces.Space, varying: Collection[int] = ()) -> list[object]:
    """What must agree for one policy to serve two spaces: all but bounds and dtypes, and the
    lengths of the `varying` parts."""
    found: list[object] = []
    for i, (path, part) in enumerate(flatten(space)):
        if isinstance(part, spaces.Sequence):
            found.append((path, part.stack, layout(part.feature_space)))
        elif i in varying:
            found.append((path, part.shape and part.shape[1:]))
        else:
            kept = {k: v for k, v in to_json(part).items() if k not in ("low", "high", "dtype")}
            found.append((path, kept))
    return found


def _key(key: object) -> values.Json:
    try:
        return values.encode(key)
    except values.UnsavableError:
        raise QlearnError(f"A Dict space has the key {key!r:.60}. Use text or numbers.") from None


def _unusual_dtype(space: spaces.Space) -> values.JsonObject:
    return {} if space.dtype == np.int64 else {"dtype": np.dtype(space.dtype).name}


def _dtype_keyword(data: values.JsonObject) -> values.JsonObject:
    return {"dtype": np.dtype(data["dtype"]).type} if "dtype" in data else {}


def _bound(bounds: np.ndarray) -> values.Json:
    """One number where all are equal. JSON has no infinity, so that one is written as text."""
    if bounds.size and (bounds == bounds.flat[0]).all():
        bounds = np.asarray(bounds.flat[0])
    plain = bounds.astype(object)
    plain[np.isposinf(bounds)] = "inf"
    plain[np.isneginf(bounds)] = "-inf"
    return plain.tolist()


def brief(space: spaces.Space) -> str:
    """A space on one line, for messages."""
    if isinstance(space, spaces.Box):
        return f"Box{space.shape}"
    return " ".join(str(space).split())[:120]
