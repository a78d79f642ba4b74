"""Evaluation in a two-player game: the opponent, and the outcomes by seat."""

import inspect
from collections.abc import Callable

import numpy as np

from qlearn.agent.parts import Actor, Choice
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Mask

# Takes the observation, and the mask too if it asks for that. Returns an action.
Opponent = Callable[..., object]
SEATS = ("first", "second")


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
    return opponent


def as_actor(opponent: Opponent, actions: Actions) -> Actor:
    takes_mask = _takes_mask(opponent)

    def act(
        envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        chosen = []
        for observation, mask in zip(observations, masks, strict=True):
            action = opponent(observation, mask) if takes_mask else opponent(observation)
            index = actions.index(action)
            if mask is not None and not actions.factored and not mask[index]:
                raise QlearnError(f"The opponent chose {action}, which is illegal there.")
            chosen.append(index)
        return Choice(chosen, [0.0] * len(envs))

    return act


def _takes_mask(opponent: Opponent) -> bool:
    """A second parameter with a default, such as a search's depth, is no mask unless named so."""
    return any(
        second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        and (second.default is second.empty or "mask" in second.name)
        for second in list(inspect.signature(opponent).parameters.values())[1:2]
    )


def outcomes(returns: np.ndarray) -> dict[str, float]:
    """The share of its games that the agent won, drew and lost, moving first and second."""
    shares = {}
    for index, seat in enumerate(SEATS[: len(returns)]):
        games = returns[index::2]
        for name, which in {"wins": games > 0, "draws": games == 0, "losses": games < 0}.items():
            shares[f"{name}_{seat}"] = float(which.mean())
    return shares
