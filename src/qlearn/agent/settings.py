"""Settings: each is defined once, and keywords, flags, help and saved runs all read that."""

import ast
import dataclasses
import math
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self, Union, get_args, get_origin

import numpy as np

from qlearn.errors import QlearnError, nearest


def setting(
    about: str, usual: str, *, low: float = -math.inf, high: float = math.inf, default: Any = None
) -> Any:
    """A field. `usual` says in words what the learner picks when the field is left at None."""
    return dataclasses.field(
        default=default, metadata={"about": about, "usual": usual, "low": low, "high": high}
    )


@dataclass(frozen=True, kw_only=True)
class Settings:
    steps: int | None = setting(
        "How many environment steps to learn for. Schedules span them.",
        "until solved, no longer improving, or at the cap",
        low=1,
        high=2**52,
    )
    seed: int = setting("Decides every random number.", "0", low=0, high=2**63 - 1, default=0)
    preset: Literal["default", "textbook"] = setting(
        "`textbook` is the algorithm as first published, with no extras.",
        "`default`",
        default="default",
    )
    gamma: float | None = setting(
        "The discount: what a reward is worth for each step that it lies ahead.",
        "0.99; in a maze, just below 1",
        low=0,
        high=1,
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls, learner: str, values: dict[str, Any]) -> Self:
        for name in values.keys() - cls.names():
            raise QlearnError(
                f"{learner} has no setting {name!r}.{nearest(name, cls.names())} "
                "`qlearn train --help` lists each learner's settings."
            )
        return cls(**values)

    @property
    def textbook(self) -> bool:
        return self.preset == "textbook"

    def filled(self, **defaults: Any) -> Self:
        """A copy with these values wherever the user gave none."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)


def from_text(text: str) -> Any:
    """A value as typed on a command line: 0.5, 200_000, 1e6, true, 64,64 or a plain word."""
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def to_text(value: Any) -> str:
    """The inverse of `from_text`."""
    if isinstance(value, tuple | list) and len(value) > 1:
        return ",".join(repr(item).replace(" ", "") for item in value)
    if isinstance(value, str):
        return value if from_text(value) == value else repr(value)
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _checked(field: dataclasses.Field, value: Any) -> Any:
    try:
        value = _convert(value, field.type)
    except TypeError:
        raise QlearnError(
            f"{field.name} must be {describe_type(field.type)}, not {value!r:.60}."
        ) from None
    low, high = field.metadata["low"], field.metadata["high"]
    for number in value if isinstance(value, tuple) else (value,):
        if isinstance(number, int | float) and not low <= number <= high:
            raise QlearnError(f"{field.name} must be from {low:,} to {high:,}, not {number:,}.")
    return value


def _convert(value: Any, kind: Any) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    flag = isinstance(value, bool | np.bool_)
    if origin in (Union, types.UnionType):
        for option in options:
            try:
                return _convert(value, option)
            except (TypeError, OverflowError):
                continue
    elif origin is Literal:
        if isinstance(value, str) and value in options:
            return value
    elif origin is tuple:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        items = list(value) if several else [value]
        if value is not None and (options[-1] is ... or len(items) == len(options)):
            return tuple(_convert(item, options[0]) for item in items)
    elif kind is bool and flag:
        return bool(value)
    elif (
        kind in (int, float)
        and isinstance(value, int | float | np.integer | np.floating)
        and not flag
    ):
        finite = isinstance(value, int) or math.isfinite(value)
        if finite and (kind is float or value % 1 == 0):
            return kind(value)
    elif kind is type(None) and value is None:
        return None
    raise TypeError


def describe_type(kind: Any) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return " or ".join(describe_type(option) for option in options if option is not type(None))
    if origin is Literal:
        return " or ".join(options)
    if origin is tuple:
        return "a list of whole numbers" if options[0] is int else "a list of (low, high) pairs"
    return {bool: "true or false", int: "a whole number", float: "a number"}[kind]
