"""Where a search looks. A list is a set of choices, and a tuple is a range."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from qlearn import algorithms
from qlearn.errors import QlearnError
from qlearn.studies import variants
from qlearn.studies.variants import Keywords

if TYPE_CHECKING:
    import optuna


class Range(NamedTuple):
    low: float
    high: float
    log: bool


Space = dict[str, Range | list[object]]

_TABLE: Keywords = {
    "learning_rate": (0.01, 1.0, "log"),
    "epsilon_start": (0.3, 1.0),
    "epsilon_end": (0.01, 0.3, "log"),
    "double": [False, True],
}
# Mostly numbers that change without compiling again.
_NETWORK: Keywords = {
    "learning_rate": (1e-4, 5e-3, "log"),
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995],
    "epsilon_end": (0.005, 0.2, "log"),
    "target_rate": (0.002, 0.2, "log"),
    "n_step": [1, 3, 5, 10],
}
_TABLE_ON_LOG: Keywords = {"conservatism": (3.0, 300.0, "log"), "gamma": _NETWORK["gamma"]}
_NETWORK_ON_LOG: Keywords = {
    "conservatism": (0.002, 2.0, "log"),
    **{name: _NETWORK[name] for name in ("learning_rate", "gamma", "target_rate")},
}
# Fixing one of these leaves the settings beside it with no effect.
_REPLACES = {
    "epsilon": ["epsilon_start", "epsilon_end"],
    "target_period": ["target_rate"],
    "optimizer": ["learning_rate"],
    "target": ["double"],
}


def usual(algo: str, fixed: Keywords, on_log: bool = False) -> Keywords:
    algorithm = algorithms.algorithm(algo)
    taken = {*fixed, *(name for given in fixed for name in _REPLACES.get(given, []))}
    taken |= {"target_rate"} if fixed.get("preset") == "textbook" else set()
    free = set(algorithm.settings.names()) - taken
    table, network = (_TABLE_ON_LOG, _NETWORK_ON_LOG) if on_log else (_TABLE, _NETWORK)
    return {k: v for k, v in (table if algorithm.tabular else network).items() if k in free}


def checked(algo: str, space: Mapping[str, object]) -> Space:
    """The space with each value as the learner reads it, so a range's ends show its type."""
    if not space:
        raise QlearnError("There is nothing left to search. Set less, or give a space.")
    for name in space:
        if name in ("algo", "steps", "episodes", "seconds") or name.startswith("task"):
            raise QlearnError(f"A search keeps {name} fixed. Vary it with `qlearn compare`.")
    return {name: _checked(algo, name, values) for name, values in space.items()}


def _checked(algo: str, name: str, values: object) -> Range | list[object]:
    def read(value: object) -> object:
        return variants.checked(algo, {name: value}).get(name)

    if not isinstance(values, tuple):
        listed = map(read, variants.choices(name, values))
        return list({variants.identity(name, value): value for value in listed}.values())
    match (*map(read, values[:2]), *values[2:]):
        case (bool(), *_):
            pass
        case (int() | float() as low, int() | float() as high) if low < high:
            return Range(low, high, log=False)
        case (int() | float() as low, int() | float() as high, "log") if 0 < low < high:
            return Range(low, high, log=True)
    raise QlearnError(
        f"{name}={values!r:.60} is no range. Give a low and a higher number, and `log` if both "
        "are above 0; or give a list of choices."
    )


def described(space: Space) -> Keywords:
    """For study.json."""
    return {
        name: values._asdict()
        if isinstance(values, Range)
        else [variants.text(name, value) for value in values]
        for name, values in space.items()
    }


def suggest(asked: "optuna.Trial", space: Space) -> Keywords:
    found: Keywords = {}
    for name, values in space.items():
        if isinstance(values, list):
            found[name] = values[asked.suggest_categorical(name, range(len(values)))]
            continue
        low, high, log = values
        if isinstance(low, int):
            found[name] = asked.suggest_int(name, low, int(high), log=log)
        else:
            # Short enough to type, yet fine enough for a narrow range such as gamma's.
            precision = 3 + (high - low < high / 10) + (high - low < high / 100)
            value = asked.suggest_float(name, low, high, log=log)
            found[name] = min(max(float(f"{value:.{precision}g}"), low), high)
    return found
