"""Compiling the user's own `target` and `exploration` for the loop."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from qlearn.agent import compiling
from qlearn.agent.rules import name_of
from qlearn.errors import QlearnError
from qlearn.tabular.kernel import rng
from qlearn.tabular.kernel.records import Exploration, State, Step, Target
from qlearn.tasks.fingerprint import fingerprint

_VALUES = np.zeros(1)
_EXAMPLES = {
    "target": Step(0.0, 0.0, 0, _VALUES, _VALUES, 0, 0.0),
    "exploration": State(_VALUES, np.ones(1, bool), _VALUES, 0.0, 0.0, 0.0),
}
_FIELDS = {"target": ", ".join(Step._fields), "exploration": ", ".join(State._fields)}


def compiled(keyword: str, rule: object) -> Callable[..., Any]:
    """Seeds and trials share a rule's code, for as long as the rule and all that it reads stay
    the same."""
    return _cached(keyword, fingerprint(rule) or object(), _Unkeyed(rule))


@dataclass(frozen=True)
class _Unkeyed:
    rule: object = field(compare=False)


@lru_cache(maxsize=32)
def _cached(keyword: str, key: object, given: _Unkeyed) -> Callable[..., Any]:
    return _target(given.rule) if keyword == "target" else _exploration(given.rule)


def _target(rule: object) -> Target:
    function, result = _compile("target", rule)
    if not isinstance(result, numba.types.Number):
        raise QlearnError(f"The target {name_of(rule)} returns {result}. Return one number.")

    def checked(step: Step) -> float:
        value = float(function(step))
        if not math.isfinite(value):
            raise QlearnError(
                "Your target gave NaN or infinity. Illegal actions' values are minus infinity, "
                "so leave them out of sums."
            )
        return value

    return compiling.uncached(checked)


def _exploration(rule: object) -> Exploration:
    function, result = _compile("exploration", rule)

    def checked(state: State) -> int:
        action = int(function(state))
        if not (0 <= action < len(state.legal) and state.legal[action]):
            raise QlearnError(
                "Your exploration gave an action that is not legal. Give one that is."
            )
        return action

    def sampled(state: State) -> int:
        weights, total = function(state).astype(np.float64), 0.0
        if len(weights) != len(state.legal):
            raise QlearnError("Your exploration must give one probability for each action.")
        for action in range(len(weights)):
            weights[action] = weights[action] if state.legal[action] else 0
            total += weights[action] if weights[action] >= 0 else math.nan
        if not 0 < total < math.inf:
            raise QlearnError(
                "Your exploration gave the legal actions no probability, or a negative one or NaN."
            )
        return rng.in_proportion(weights, state.random)

    if isinstance(result, numba.types.Integer):
        return compiling.uncached(checked)
    if isinstance(result, numba.types.Array) and result.ndim == 1:
        return compiling.uncached(sampled, allocates=True)
    raise QlearnError(
        f"The exploration {name_of(rule)} returns {result}. Return an action's index, or an array "
        "with a probability for each action."
    )


def _compile(keyword: str, rule: object) -> tuple[Callable[..., Any], numba.types.Type]:
    plain = getattr(rule, "py_func", rule)
    if not inspect.isfunction(plain) or len(inspect.signature(plain).parameters) != 1:
        raise QlearnError(
            f"A table's {keyword} must be a plain function of one argument, which has the fields "
            f"{_FIELDS[keyword]}. Write it with def, and let it read its constants from around it."
        )
    # Counting references slows the loop, so that is left out of a rule that makes no arrays.
    for allocates in (False, True):
        function = compiling.uncached(plain, allocates, boundscheck=True)
        try:
            return function, compiling.result_type(function, _EXAMPLES[keyword])
        except (NumbaError, RuntimeError) as error:
            failure = error
    raise QlearnError(
        f"Numba can't compile the {keyword} {name_of(rule)}: {_cause(failure)} Use only numbers, "
        f"math, NumPy, functions marked @numba.njit, and the fields {_FIELDS[keyword]}."
    ) from None


def _cause(error: Exception) -> str:
    """The gist of Numba's long message."""
    lines = [line.strip() for line in re.sub(r"\x1b\[\d*m", "", str(error)).splitlines()]
    said = [line for line in lines if line and not line.startswith("Failed in")]
    gist = " ".join(said[:2] if said[0].endswith(":") else said[:1])[:200].rstrip(".")
    place = re.search(r'File ".*", line (\d+)', str(error))
    return gist + (f" (line {place[1]})." if place else ".")
