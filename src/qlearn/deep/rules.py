"""What a user's own target, loss and exploration rules are given, and the checks on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Weights
from qlearn.errors import QlearnError


class Step(NamedTuple):
    """A replayed transition, for a target rule. Values are minus infinity where illegal."""

    reward: Array  # the discounted sum of up to `n_step` rewards
    discount: Array  # of the next state's value: 0 after a termination, negative for a rival's
    action: Array
    values: Array  # the target network's, in the present state
    legal: Array
    next_values: Array  # the target network's
    next_selector: Array  # the online network's with `double`, and otherwise `next_values`
    next_legal: Array


class Prediction(NamedTuple):
    """The online network's answer to a replayed transition, for a loss. Values are standardised,
    unless the preset is `textbook`."""

    error: Array  # the TD error: target - value
    value: Array  # of the action taken
    target: Array
    values: Array  # of every action, legal or not
    action: Array
    legal: Array


class Decision(NamedTuple):
    """A state to act in, for an exploration rule. Values are minus infinity where illegal."""

    values: Array
    legal: Array
    epsilon: Array  # where its schedule now stands
    progress: Array  # along the schedules, from 0 to 1


class Optimizer(Protocol):
    """As in Optax."""

    def init(self, weights: Weights, /) -> object: ...

    def update(
        self, gradient: Weights, state: object, weights: Weights, /
    ) -> tuple[Weights, object]: ...


Record = TypeVar("Record", Step, Prediction, Decision)
Rule = Callable[[Record], Array]


@dataclass(frozen=True, eq=False)
class Rules:
    """None stands for the built-in rule. Rules may be changed between agents, or read globals that
    are, so each agent with one of its own is traced afresh."""

    target: Rule[Step] | None = None
    loss: Rule[Prediction] | None = None
    exploration: Rule[Decision] | None = None
    optimizer: Optimizer | None = None

    @classmethod
    def of(cls, given: Mapping[str, object]) -> "Rules":
        own = {name: rule for name, rule in given.items() if name in cls.__annotations__}
        for name, rule in own.items():
            if name == "optimizer" and not (hasattr(rule, "init") and hasattr(rule, "update")):
                raise QlearnError(
                    "optimizer must be an Optax optimiser, such as optax.adamw(1e-3), not "
                    f"{rule!r:.60}."
                )
            if name != "optimizer" and (isinstance(rule, type) or not callable(rule)):
                raise QlearnError(f"{name} must be a function of one argument, not {rule!r:.60}.")
        return cls(**own) if own else BUILT_IN  # type: ignore[arg-type]


BUILT_IN = Rules()


def apply(name: str, rule: Rule[Record], records: Record, per_action: bool) -> Array:
    """Run a rule on each of a batch of records."""

    def one(record: Record) -> Array:
        try:
            result = jnp.asarray(rule(record), jnp.float32)
        except Exception as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise QlearnError(
                f"The {name} rule raised {type(error).__name__}: {cause}. "
                f"It is given one record, with the fields {', '.join(record._fields)}. It is "
                "compiled, so write it with jax.numpy, and with jnp.where in place of `if`."
            ) from error
        if result.shape != (record.values.shape if per_action else ()):
            wanted = "a probability for each action" if per_action else "one number"
            raise QlearnError(f"The {name} rule must return {wanted}, not shape {result.shape}.")
        return result

    return jax.vmap(one)(records)
