"""The user's own code that a learner is given. A run records its names, and never the code."""

import dataclasses
import dis
import inspect
import types
import zlib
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
    """What tells apart two rules of one name: a function's numeric arguments, a lambda's formula,
    and the numbers and functions in a module's fields. Text may be secret, and so is left out."""
    found: Options = {}
    for keyword, rule in rules.items():
        if callable(rule) and inspect.isfunction(function := getattr(rule, "func", rule)):
            if function.__name__ == "<lambda>":
                found[f"{keyword}.formula"] = _formula(function)
            for name, parameter in inspect.signature(rule).parameters.items():
                if isinstance(parameter.default, int | float):
                    found[f"{keyword}.{name}"] = f"{parameter.default:g}"
        elif dataclasses.is_dataclass(rule):  # as Equinox modules are
            found.update(_fields(keyword, rule))
    return found


def _formula(function: types.FunctionType) -> str:
    """A digest of the operators, names and numbers in a function's code, in their order. Unlike
    the bytecode, those don't depend on the version of Python or on where the code stands."""
    around = inspect.getclosurevars(function)
    constants, arguments = {**around.globals, **around.nonlocals}, function.__code__.co_varnames
    words: list[object] = []
    # The compiler may copy a last instruction into each branch, so only its last copy counts.
    backward = reversed(list(dis.get_instructions(function)))
    for step in {(step.positions, step.opname, step.argrepr): step for step in backward}.values():
        if "LOAD_FAST" in step.opname:  # one instruction may load two
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            words += [
                f"argument {arguments.index(name)}" for name in names[::-1] if name in arguments
            ]
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = constants.get(step.argval)
            words.append(value if isinstance(value, int | float) else step.argval)
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            words += [step.argval] * isinstance(step.argval, int | float)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "COMPARE_OP", "UNARY_NEGATIVE"):
            words.append(step.argval)
        elif step.opname == "BINARY_OP" and step.argrepr != "[]":
            words.append(step.argrepr)
    return f"{zlib.crc32(repr(words).encode()):08x}"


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
    elif inspect.isfunction(part) and part.__name__ == "<lambda>":
        yield path, f"<lambda> {_formula(part)}"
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
