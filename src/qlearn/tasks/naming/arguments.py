"""Task arguments, checked against the constructor that is to take them."""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping

from qlearn.errors import QlearnError, nearest
from qlearn.tasks.values import FLAGS


def checked(
    name: str,
    create: Callable[..., object],
    arguments: Mapping[str, object],
    registered: Mapping[str, object] | None = None,
) -> dict[str, object]:
    """The arguments, with text read as the flag or the number that its parameter stands for."""
    registered = registered or {}
    if signature := _signature(create):
        try:
            signature.bind(**{**registered, **arguments})
        except TypeError as error:
            unknown = [key for key in arguments if key not in signature.parameters]
            hint = nearest(str(unknown[0]), signature.parameters) if unknown else ""
            takes = ", ".join(signature.parameters) or "none"
            raise QlearnError(f"{name}: {error}.{hint} Its task arguments: {takes}.") from None
    known, converted = parameters(create), dict(arguments)
    for key, value in arguments.items():
        if isinstance(value, str):
            kinds = _kinds(known.get(key), registered.get(key))
            converted[key] = _from_text(f"{name}'s {key}", value, kinds)
    return converted


def parameters(create: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """By name, with those of the base classes to which a class passes its other keywords."""
    found: dict[str, inspect.Parameter] = {}
    for each in create.__mro__ if isinstance(create, type) else [create]:
        own = dict(signature.parameters) if (signature := _signature(each)) else {}
        found = own | found
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
            break
    return found


def _signature(create: Callable[..., object]) -> inspect.Signature | None:
    try:
        return inspect.signature(create)
    except ValueError:  # written in C
        return None


def _kinds(parameter: inspect.Parameter | None, registered: object) -> set[str]:
    """The names of the types that a parameter is annotated with, or defaults to."""
    kinds = {type(registered).__name__}
    if parameter:
        kinds |= {type(parameter.default).__name__, *re.findall(r"\w+", str(parameter.annotation))}
    return kinds


def _from_text(what: str, text: str, kinds: set[str]) -> object:
    if kinds & {"str", "Literal"}:
        return text
    if "bool" in kinds:
        if text.strip().lower() not in FLAGS:  # any other text would count as true
            raise QlearnError(f"{what} is true or false, not {text!r:.40}.")
        return FLAGS[text.strip().lower()]
    if kinds & {"int", "float"}:
        with contextlib.suppress(ValueError):
            return int(text) if "int" in kinds and text.lstrip("-").isdigit() else float(text)
    return text
