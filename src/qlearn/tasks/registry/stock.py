"""What is known of Gymnasium's own classes: their actions' names, their maps and their models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qlearn.tasks.adapters import atari
from qlearn.tasks.grid import Grid, Layer, Move

StockEnv = Any  # each class has attributes of its own, and is imported only if it is used


def _lake(env: StockEnv, moves: tuple[Move | None, ...], start: int) -> Grid:
    return Grid.of(env.desc.astype(str), {"S": "start", "G": "goal", "H": "hole"}, moves, start)


def _cliff(env: StockEnv, moves: tuple[Move | None, ...], start: int) -> Grid:
    tiles = np.full(env.shape, ".")
    tiles[-1] = ["S", *"C" * (env.shape[1] - 2), "G"]
    return Grid.of(tiles, {"S": "start", "G": "goal", "C": "cliff"}, moves, start)


def _taxi(env: StockEnv, moves: tuple[Move | None, ...], start: int) -> Grid:
    drawn = env.desc.astype(str)
    tiles = drawn[1:-1, 1:-1:2]
    key = {"R": "red", "G": "green", "Y": "yellow", "B": "blue"}
    layers = []
    for p, passenger in enumerate([*key.values(), "aboard"]):
        for d, destination in enumerate(key.values()):
            if p != d:
                states = np.array([env.encode(*tile, p, d) for tile in np.ndindex(tiles.shape)])
                choice = {"passenger": passenger, "destination": destination}
                middle = int(states[tiles.size // 2])
                layers.append(Layer(states.reshape(tiles.shape), middle, choice))
    fences = [(row, column) for row, column in np.argwhere(drawn[1:-1, 2:-1:2] == "|").tolist()]
    return Grid(tiles, key, moves, layers, fences)


class Stock(NamedTuple):
    """One of Gymnasium's own classes."""

    action_names: str  # which Gymnasium gives in its documentation and not in its code
    grid: Callable[[StockEnv, tuple[Move | None, ...], int], Grid] | None = None
    # Whether its table `P` is the whole of its dynamics.
    has_model: Callable[[StockEnv], bool] = lambda env: False


_STOCK = {
    "AcrobotEnv": Stock("torque -1, no torque, torque +1"),
    "BlackjackEnv": Stock("stick, hit"),
    "CartPoleEnv": Stock("left, right"),
    "CliffWalkingEnv": Stock("up, right, down, left", _cliff, lambda env: True),
    "FrozenLakeEnv": Stock("left, down, right, up", _lake, lambda env: True),
    "LunarLander": Stock("nothing, left engine, main engine, right engine"),
    "MountainCarEnv": Stock("left, coast, right"),
    # The fickle passenger changes destination in `step`, behind the back of `P`.
    "TaxiEnv": Stock(
        "south, north, east, west, pick up, drop off", _taxi, lambda env: not env.fickle_passenger
    ),
}


def stock_of(env: gym.Env) -> tuple[type, Stock] | None:
    """The class of Gymnasium's that an environment is or derives from, and what is known of it."""
    for kind in type(env.unwrapped).__mro__:
        if kind.__name__ in _STOCK and kind.__module__.startswith("gymnasium.envs."):
            return kind, _STOCK[kind.__name__]
    return None


def action_names(env: gym.Env) -> tuple[str, ...] | None:
    inner = env.unwrapped
    names = getattr(inner, "action_names", None)
    if inner.spec and atari.is_atari(inner.spec):
        names = inner.get_action_meanings()  # type: ignore[attr-defined]
    elif names is None and (known := stock_of(env)):
        names = known[1].action_names.split(", ")
    if not isinstance(names, list | tuple) or isinstance(env.action_space, gym.spaces.Box):
        return None
    return tuple(map(str, names))
