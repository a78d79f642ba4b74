"""A maze's rewards and physics, as keywords or as lines of its text."""

import contextlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.values import FLAGS


@dataclass(frozen=True)
class Options:
    step: float = -1.0
    food: float = 1.0
    hurdle: float = -50.0
    lost: float = -50.0
    gold: float | None = None
    cliff: float = -99.0  # with the step's -1, a fall costs 100, as in Sutton and Barto
    wall: float = 0.0
    bump: bool = False
    slip: float = 0.0
    sideways: float = 0.0
    wind: tuple[int, ...] = ()
    numbers_end: bool = True
    max_steps: float | None = None

    @classmethod
    def of(cls, given: Mapping[str, object]) -> Self:
        read = {name: _read(name, value) for name, value in given.items()}
        # What a bump pays would mean nothing if none could happen.
        return cls(**{"bump": bool(read.get("wall")), **read})


NAMES = [field.name for field in fields(Options)]


def _read(name: str, value: object) -> Any:
    what = f"The maze's {name}"
    if name in ("bump", "numbers_end"):
        if str(value).lower() not in FLAGS:
            raise QlearnError(f"{what} is true or false, not {value!r:.40}.")
        return FLAGS[str(value).lower()]
    if name == "wind":
        parts = re.findall(r"[^\s,;\[\]()]+", value) if isinstance(value, str) else value
        if isinstance(value, str) and value.isdigit():  # as tiles may be, with no spaces between
            parts = list(value)
        strengths = [
            read_number(x, what) for x in (parts if isinstance(parts, Iterable) else [parts])
        ]
        if any(strength % 1 for strength in strengths):
            raise QlearnError("The maze's wind is a whole number of rows for each column.")
        return tuple(map(int, strengths))
    if name == "max_steps" and str(value).lower() in ("inf", "none"):
        return math.inf
    number = read_number(value, what)
    if name in ("slip", "sideways") and not 0 <= number <= 1:
        raise QlearnError(f"{what} is a probability from 0 to 1, not {number:g}.")
    return number


def read_number(value: object, what: str) -> float:
    # A comma before three digits could mark thousands or decimals.
    if isinstance(value, str) and not re.search(r"[1-9]\d*,\d{3}$", value):
        above, _, below = value.replace(",", ".").replace("%", "/100").partition("/")
        with contextlib.suppress(ValueError, ZeroDivisionError):
            value = float(above) / float(below or 1)
    if not (isinstance(value, Real | np.number) and math.isfinite(value)):
        raise QlearnError(f"{what} must be a number, not {value!r:.40}.")
    return float(value)
