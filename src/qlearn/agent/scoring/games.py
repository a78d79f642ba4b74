"""Evaluation in a two-player game: the opponent, and the outcomes by seat."""

import inspect
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Mask

SEATS = ("first", "second")


@runtime_checkable
class _Agent(Protocol):
    has_memory: bool
    policy: Policy


class Opponent(NamedTuple):
    # Takes the observation, and the mask too if it asks for that. Returns an action.
    act: Callable[..., object]
    # An agent with memory must be shown every position, and be told when a game begins.
    with_memory: _Agent | None


def as_opponent(given: object, task: Task) -> Opponent | None:
    """A function, or the `act` of an agent."""
    if given is None:
        return None
    if not task.game:
        raise QlearnError(f"{task.name} is no two-player game. Drop opponent.")
    opponent = getattr(given, "act", given)
    if not callable(opponent):
        raise QlearnError(
            f"An opponent is an agent, or a function from an observation to an action, not "
            f"{given!r:.60}."
        )
    return Opponent(opponent, given if isinstance(given, _Agent) and given.has_memory else None)


def as_actor(opponent: Opponent, actions: Actions, envs: int) -> Actor:
    if opponent.with_memory:
        return opponent.with_memory.policy.actor(envs)
    choose, takes_mask = opponent.act, _takes_mask(opponent.act)

    def act(
        envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        chosen = []
        for observation, mask in zip(observations, masks, strict=True):
            action = choose(observation, mask) if takes_mask else choose(observation)
            index = actions.index(action)
            if mask is not None and not actions.factored and not mask[index]:
                raise QlearnError(f"The opponent chose {action}, which is illegal there.")
            chosen.append(index)
        return Choice(chosen, [0.0] * len(envs))

    return act


def _takes_mask(choose: Callable[..., object]) -> bool:
    """A second parameter with a default, such as a search's depth, is no mask unless named so."""
    return any(
        second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        and (second.default is second.empty or "mask" in second.name)
        for second in list(inspect.signature(choose).parameters.values())[1:2]
    )


def outcomes(returns: np.ndarray) -> dict[str, float]:
    """The share of its games that the agent won, drew and lost, moving first and second."""
    shares = {}
    for index, seat in enumerate(SEATS[: len(returns)]):
        games = returns[index::2]
        for name, which in {"wins": games > 0, "draws": games == 0, "losses": games < 0}.items():
            shares[f"{name}_{seat}"] = float(which.mean())
    return shares
