"""Evaluation in a two-player game: the opponent, and the outcomes by seat."""

import numpy as np

from qlearn.agent.scoring.players import Player
from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

SEATS = ("first", "second")


def as_opponent(given: object, task: Task) -> Player | None:
    if given is not None and not task.game:
        raise QlearnError(f"{task.name} is no two-player game. Drop opponent.")
    return Player.of(given, task, "opponent")


def outcomes(returns: np.ndarray) -> dict[str, float]:
    """The share of its games that the agent won, drew and lost, moving first and second."""
    shares = {}
    for index, seat in enumerate(SEATS[: len(returns)]):
        games = returns[index::2]
        for name, which in {"wins": games > 0, "draws": games == 0, "losses": games < 0}.items():
            shares[f"{name}_{seat}"] = float(which.mean())
    return shares
