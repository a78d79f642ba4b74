"""Where a search looks. A list is a set of choices, and a tuple is a range."""

from collections.abc import Mapping
from typing import Any

from qlearn.errors import QlearnError
from qlearn.studies import variants

_TABLE: dict[str, Any] = {
    "learning_rate": (0.01, 1.0, "log"),
    "epsilon_start": (0.3, 1.0),
    "epsilon_end": (0.01, 0.3, "log"),
    "double": [False, True],
}
# Mostly numbers that change without compiling again.
_NETWORK: dict[str, Any] = {
    "learning_rate": (1e-4, 5e-3, "log"),
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995],
    "epsilon_end": (0.005, 0.2, "log"),
    "target_rate": (0.002, 0.2, "log"),
    "n_step": [1, 3, 5, 10],
}


def usual(algo: str, fixed: dict[str, Any]) -> dict[str, Any]:
    copies_target = "target_period" in fixed or fixed.get("preset") == "textbook"
    taken = {*fixed, *(["target_rate"] if copies_target else [])}
    return {k: v for k, v in (_TABLE if algo == "q" else _NETWORK).items() if k not in taken}


def checked(algo: str, space: Mapping[str, Any]) -> dict[str, Any]:
    """The space with each value as the learner reads it, so a range's ends show its type."""
    if not space:
        raise QlearnError("There is nothing left to search. Set less, or give a space.")
    for name in space.keys() & {"algo", "steps"}:
        raise QlearnError(f"A search keeps {name} fixed. Vary it with `qlearn compare`.")
    return {name: _checked(algo, name, values) for name, values in space.items()}


def _checked(algo: str, name: str, values: Any) -> Any:
    def read(value: Any) -> Any:
        return variants.checked(algo, {name: value}).get(name)

    if not isinstance(values, tuple):
        return list(dict.fromkeys(map(read, variants.choices(name, values))))
    ends, scale = [read(end) for end in values[:2]], values[2:]
    numeric = len(ends) == 2 and all(type(end) in (int, float) for end in ends)
    if not (numeric and ends[0] < ends[1] and (not scale or (scale == ("log",) and ends[0] > 0))):
        raise QlearnError(
            f"{name}={values!r:.60} is no range. Give a low and a higher number, and `log` if both "
            "are above 0; or give a list of choices."
        )
    return (*ends, *scale)


def suggest(asked: Any, space: dict[str, Any]) -> dict[str, Any]:
    """Settings from one of Optuna's trials."""
    found = {}
    for name, values in space.items():
        if isinstance(values, list):
            found[name] = values[asked.suggest_categorical(name, range(len(values)))]
            continue
        low, high, *log = values
        if isinstance(low, int):
            found[name] = asked.suggest_int(name, low, high, log=bool(log))
        else:
            # Short enough to type, yet fine enough for a narrow range such as gamma's.
            digits = 3 + (high - low < high / 10) + (high - low < high / 100)
            value = asked.suggest_float(name, low, high, log=bool(log))
            found[name] = min(max(float(f"{value:.{digits}g}"), low), high)
    return found
