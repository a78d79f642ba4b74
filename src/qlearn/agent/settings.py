"""Settings: each is defined once, and keywords, flags, help and saved runs all read that."""

import ast
import dataclasses
import math
import textwrap
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, Union, get_args, get_origin

import numpy as np

from qlearn.errors import QlearnError, nearest

# What other libraries and textbooks call our settings.
_OTHER_NAMES = {
    "alpha": "learning_rate",
    "lr": "learning_rate",
    "step_size": "learning_rate",
    "discount": "gamma",
    "discount_factor": "gamma",
    "lam": "trace_decay",
    "lambda_": "trace_decay",
    "n_step": "trace_decay",  # a table's way to pass a reward back several steps
    "eps": "epsilon",
    "buffer_size": "replay_size",
    "total_timesteps": "steps",
    "n_episodes": "episodes",
    "num_episodes": "episodes",
    "tau": "target_rate",
    "optimiser": "optimizer",
    "start_from": "qlearn.train(task, start_from=...)",
}


_SINGULARS: dict[object, str] = {bool: "true or false", int: "a whole number", float: "a number"}
_SINGULARS[str] = "text"
_PLURALS = {int: "a list of whole numbers", float: "a list of numbers"}


def setting(
    about: str,
    usual: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    default: object = None,
    before: object = dataclasses.MISSING,
    structural: bool = False,
) -> Any:
    """A field. `usual` says in words what the learner picks when the field is left at None.

    `before` is the value for a run that was saved before the setting existed. A `structural`
    setting shapes the policy, so a run that starts from another's values has the same.
    """
    metadata = {"about": about, "usual": usual, "low": low, "high": high}
    metadata |= {"before": before, "structural": structural}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    steps: int | None = setting(
        "How many environment steps to learn for. Schedules span them.",
        "until solved, no longer improving, or at the cap",
        low=1,
        high=2**52,
    )
    episodes: int | None = setting(
        "End the run after this many training episodes.", "no limit", low=1, high=2**52
    )
    seconds: float | None = setting(
        "End the run after this much time. Its result then depends on the machine.",
        "no limit",
        low=1e-3,
    )
    target_score: float | None = setting(
        "End the run once the greedy policy's mean return has surely reached this.",
        "the task's own `reward_threshold`, in a run with no length",
    )
    seed: int = setting("Decides every random number.", "0", low=0, high=2**63 - 1, default=0)
    preset: Literal["default", "textbook"] = setting(
        "`textbook` is the algorithm as first published, with no extras.",
        "`default`",
        default="default",
    )
    gamma: float = setting(
        "The discount: what a reward is worth for each step that it lies ahead.",
        "0.99; in a maze, just below 1",
        low=0,
        high=1,
    )
    action_bins: int | None = setting(
        "How many values each continuous dimension of an action is cut into, both ends included; "
        "where there is none, each range of whole numbers.",
        "with `ordered`, 101 for one dimension, 41 for two or three, else 21; without, 9, 5 for "
        "two, else 3; every whole number",
        low=2,
        high=1000,
        structural=True,
    )
    imitation_steps: int | None = setting(
        "The step by which the pull toward a `start_from` function or `demonstrations` is gone.",
        "200,000, or twice a shorter run; 20,000 on a known model",
        low=1,
        high=2**52,
    )
    ignore_mask: bool | None = setting(
        "Treat every action as legal, as a loop that never looks at the mask does.", "false"
    )
    learn_from: Literal["transitions", "scores", "rules"] | None = setting(
        "On a log: its rows as `transitions`, each row's own outcome as `scores`, or the `rules` "
        "that those scores clearly support.",
        "chosen from held-out episodes",
    )
    budget: dict[str, float] | str | None = setting(  # noqa: RUF009
        "On a log: the greatest share of decisions that each action may have, as in `call=0.2`.",
        "none",
    )
    cooperative: bool | None = setting(
        "Whether several agents all learn for the team's return, and not each for its own.",
        "true where the first steps pay all of them alike",
        structural=True,
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def is_meant(cls, name: str) -> bool:
        """Whether a name is a setting's, here or in other libraries."""
        return name in cls.__dataclass_fields__ or name in _OTHER_NAMES

    @classmethod
    def of(cls, learner: str, values: Mapping[str, object]) -> Self:
        for name in values.keys() - cls.names():
            raise QlearnError(
                f"{learner} has no setting {name!r}.{suggest(name, cls.names())} "
                "`qlearn train --help` lists each learner's settings."
            )
        return cls().changed(**values)

    @classmethod
    def restored(cls, saved: Mapping[str, object]) -> Self:
        """A saved run's settings. One that it lacks gets the value that keeps its behaviour."""
        for name in saved.keys() - cls.names():
            raise ValueError(f"it has the setting {name}, which needs a newer qlearn")
        if saved.get("gamma") is None:
            raise KeyError("gamma")
        before = {field.name: field.metadata["before"] for field in dataclasses.fields(cls)}
        earlier = {
            name: value for name, value in before.items() if value is not dataclasses.MISSING
        }
        return cls().changed(**earlier | dict(saved))

    @classmethod
    def manual(cls) -> str:
        """For `help`."""
        entries = [
            f"{field.name}: {field.metadata['about']} Default: {field.metadata['usual']}."
            for field in dataclasses.fields(cls)
        ]
        indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
        return "\n".join(textwrap.TextWrapper(92, **indents).fill(entry) for entry in entries)  # type: ignore[arg-type]

    @property
    def has_length(self) -> bool:
        return bool(self.steps or self.episodes or self.seconds)

    @property
    def least_length(self) -> int | None:
        """How soon `episodes` or `seconds` may end the run. The first evaluation comes before."""
        lengths = [self.episodes, 500 if self.seconds else None, self.steps]
        return min(filter(None, lengths)) if self.episodes or self.seconds else None

    def first_schedule_length(self, usual: int) -> int:
        """With `episodes` or `seconds` it is a guess, which each evaluation corrects."""
        return self.steps or min(usual, 100 * (self.episodes or usual))

    @property
    def textbook(self) -> bool:
        return self.preset == "textbook"

    def changed(self, **values: Any) -> Self:
        return dataclasses.replace(self, **values)

    def filled(self, **defaults: object) -> Self:
        """A copy with these values wherever the user gave none."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return self.changed(**unset)


def suggest(name: str, names: Iterable[str]) -> str:
    """A hint at the setting that was meant."""
    return f" Did you mean {_OTHER_NAMES[name]}?" if name in _OTHER_NAMES else nearest(name, names)


def whole_number(name: str, value: object, most: int) -> int:
    if isinstance(value, bool) or not (isinstance(value, int | np.integer) and 0 < value <= most):
        raise QlearnError(f"{name} must be a whole number from 1 to {most:,}, not {value!r:.60}.")
    return int(value)


def from_text(text: str) -> object:
    """A value as typed on a command line: 0.5, 200_000, 1e6, true, 64,64 or a plain word."""
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def to_text(value: object) -> str:
    """The inverse of `from_text`."""
    if isinstance(value, tuple | list) and len(value) > 1:
        return ",".join(repr(item).replace(" ", "") for item in value)
    if isinstance(value, str):
        return value if from_text(value) == value else repr(value)
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _checked(field: dataclasses.Field[object], value: object) -> object:
    if value is None:
        return field.default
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
    elif origin is dict:
        if isinstance(value, Mapping):  # with keys that JSON keeps
            keys = (
                " + ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in value
            )
            return {key: _convert(x, float) for key, x in zip(keys, value.values(), strict=True)}
    elif kind is str and isinstance(value, str):
        return value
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


def describe_type(kind: object) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return " or ".join(describe_type(option) for option in options if option is not type(None))
    if origin is Literal:
        return " or ".join(options)
    if origin is dict:
        return "a dict of numbers"
    if origin is tuple:
        return _PLURALS.get(
            options[0],
            "a table of numbers"
            if get_args(options[0])[-1:] == (...,)
            else "a list of (low, high) pairs",
        )
    return _SINGULARS[kind]
