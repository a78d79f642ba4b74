"""Refusing changes to an agent that learning would ignore."""

from collections.abc import Collection

from qlearn.agent.rules import NETWORK_RULES
from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError

# Learning runs compiled code, so overriding one of these would change nothing in it.
_NEVER_CALLED = ("act", "update", "q_values", "evaluate", "reset", *NETWORK_RULES)
_GIVEN_ONCE = ("task", "eval_task", "opponent", "rules")


def check_subclass(subclass: type) -> None:
    """Of a user's own."""
    theirs = [base for base in subclass.__mro__ if not base.__module__.startswith("qlearn.")]
    defined = {name for base in theirs for name in vars(base)}
    for name in defined & {*_NEVER_CALLED, *(f"_{name}" for name in _NEVER_CALLED)}:
        raise QlearnError(
            f"{subclass.__name__} overrides {name}, which learning never calls. Pass a function "
            "as target=, exploration= or loss= instead, or write a loop with act and update."
        )
    for name in defined & {*getattr(subclass, "settings_type", Settings).names()}:
        raise QlearnError(f"{subclass.__name__} defines {name}. Pass that setting as a keyword.")


def check_assignment(
    name: str, assigned: Collection[str], settings: type[Settings], rules: Collection[str]
) -> None:
    """The parts were made from the task and the settings, so a new value would be ignored."""
    is_setting = name == "settings" or name in rules or settings.is_meant(name)
    if is_setting or (name in _GIVEN_ONCE and name in assigned):
        raise QlearnError(
            f"An agent's {name} can't be set. Give it when the agent is made, or go on from "
            "this one with qlearn.train(task, start_from=agent, ...)."
        )
