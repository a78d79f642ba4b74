"""The user's own code that a learner is given. A run records its names, and never the code."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping

from qlearn.errors import QlearnError

TABLE_RULES = ("target", "exploration")
NETWORK_RULES = ("encoder", "target", "loss", "exploration", "optimizer")

Rules = dict[str, object]
Options = dict[str, str]  # by a path such as encoder.layers.0.activation
_MOST_LEVELS = 12


def split(keywords: Mapping[str, object]) -> tuple[Rules, dict[str, object]]:
    """The rules among some keywords, and the settings. A word for `exploration` is a setting."""
    given = {name: value for name, value in keywords.items() if value is not None}
    rules = {
        name: value
        for name, value in given.items()
        if name in NETWORK_RULES and not (name == "exploration" and isinstance(value, str))
    }
    return rules, {name: value for name, value in given.items() if name not in rules}


def name_of(rule: object) -> str:
    rule = getattr(rule, "func", rule)  # of a functools.partial
    return str(getattr(rule, "__name__", type(rule).__name__))


def options_of(rules: Rules) -> Options:
    """What tells apart two rules of one name: a function's numeric arguments, and the numbers and
    functions in a module's fields. Text may be secret, and so is left out."""
    found: Options = {}
    for keyword, rule in rules.items():
        if callable(rule) and inspect.isfunction(getattr(rule, "func", rule)):
            for name, parameter in inspect.signature(rule).parameters.items():
                if isinstance(parameter.default, int | float):
                    found[f"{keyword}.{name}"] = f"{parameter.default:g}"
        elif dataclasses.is_dataclass(rule):  # as Equinox modules are
            found.update(_fields(keyword, rule))
    return found


def _fields(path: str, part: object) -> Iterator[tuple[str, str]]:
    if isinstance(part, int | float):
        yield path, f"{part:g}"
    elif path.count(".") > _MOST_LEVELS:
        return
    elif dataclasses.is_dataclass(part):
        for field in dataclasses.fields(part):
            yield from _fields(f"{path}.{field.name}", getattr(part, field.name, None))
    elif isinstance(part, list | tuple):
        for index, item in enumerate(part):
            yield from _fields(f"{path}.{index}", item)
    elif callable(part):
        yield path, name_of(part)


def require_options(rules: Rules, recorded: Options) -> None:
    for path, given in options_of(rules).items():
        if recorded.get(path, given) != given:
            raise QlearnError(
                f"This run's {path} is {recorded[path]}, not {given}. Give the "
                f"{path.partition('.')[0]} that it learned with."
            )


def require_recorded(rules: Rules, recorded: Mapping[str, str]) -> None:
    """Refuse a rule that a saved run didn't learn with."""
    for keyword, rule in rules.items():
        if keyword not in recorded:
            raise QlearnError(
                f"This run has no {keyword} of its own. Leave that out, or begin a new run with "
                "start_from."
            )
        if name_of(rule) != recorded[keyword]:
            raise QlearnError(
                f"This run's {keyword} is {recorded[keyword]}, not {name_of(rule)}. Give that one."
            )


def require_named(rules: Rules, recorded: Mapping[str, str]) -> None:
    for keyword, name in recorded.items():
        if keyword not in rules:
            raise QlearnError(
                f"This run has its own {keyword}, {name}, and a run never loads code. Name it "
                f"again with --{keyword} (or {keyword}= in Python)."
            )
