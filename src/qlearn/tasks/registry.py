"""All that qlearn knows of particular tasks by name. No learner's default depends on any of it."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qlearn.tasks.adapters import atari
from qlearn.tasks.builtin import classic
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.grid import Grid, Layer, Move


class Builtin(NamedTuple):
    id: str
    entry_point: str
    about: str


_PONG = "qlearn.tasks.builtin.pong"
BUILTINS = {
    "maze": Builtin(
        "qlearn/Maze-v0", "qlearn.tasks.maze:Maze", "A small maze with food, hurdles and gold"
    ),
    "pong": Builtin("qlearn/Pong-v0", f"{_PONG}:pong", "Pong, observed as six numbers"),
    "pong-blind": Builtin(
        "qlearn/PongBlind-v0", f"{_PONG}:blind", "Pong without the ball's velocities"
    ),
    "pong-pixels": Builtin(
        "qlearn/PongPixels-v0", f"{_PONG}:pixels", "Pong, observed as a small picture"
    ),
}
JAX_PORTS: dict[str, CompiledTask] = {
    "CartPole-v1": classic.CartPole(),
    "MountainCar-v0": classic.MountainCar(),
    "Acrobot-v1": classic.Acrobot(),
}
_LISTED = {
    "FrozenLake-v1": "Cross slippery ice; the model is known",
    "FrozenLake8x8-v1": "The same, larger",
    "CliffWalking-v1": "Walk along a cliff; the model is known",
    "CliffWalkingSlippery-v1": "The same, slippery",
    "Taxi-v4": "Fetch a passenger; the model is known",
    "Blackjack-v1": "Cards; a table, stepped for real",
    "CartPole-v1": "Balance a pole; compiled",
    "Acrobot-v1": "Swing up a double pendulum; compiled",
    "MountainCar-v0": "Rock out of a valley; compiled",
    "Pendulum-v1": "Swing up a pendulum; continuous actions",
    "LunarLander-v3": "Land a spacecraft; needs the box2d extra",
}
# Packages that register their ids when they are imported, or when a function of theirs is called.
_PACKAGES = {
    "minigrid": ("MiniGrid-", "BabyAI-"),
    "popgym": ("popgym-",),
    "highway_env": (
        *("highway-", "merge-", "roundabout-", "parking-", "intersection-", "racetrack-"),
        *("two-way-", "u-turn-", "exit-", "lane-keeping-"),
    ),
    "gym_anytrading": ("stocks-", "forex-"),
    "icu_sepsis": ("Sepsis/",),
    "minatar.gym:register_envs": ("MinAtar/",),
}


def register_with_gymnasium() -> None:
    for builtin in BUILTINS.values():
        if builtin.id not in gym.registry:
            gym.register(builtin.id, builtin.entry_point)


def listing() -> dict[str, str]:
    """Some tasks to learn, each with a line about it."""
    ours = {name: builtin.about for name, builtin in BUILTINS.items()}
    return ours | {name: about for name, about in _LISTED.items() if name in gym.registry}


def gymnasium_id(name: str) -> str:
    return BUILTINS[name].id if name in BUILTINS else name


def is_registered(name: str) -> bool:
    """Whether Gymnasium can make it, once the package that is known to register it has done so."""
    id_ = gymnasium_id(name)
    if id_ in gym.registry:
        return True
    for package, prefixes in _PACKAGES.items():
        module, _, function = package.partition(":")
        if id_.startswith(prefixes) and importlib.util.find_spec(module.partition(".")[0]):
            imported = importlib.import_module(module)
            if function and not any(known.startswith(prefixes) for known in gym.registry):
                getattr(imported, function)()
    may_be_atari = id_.endswith(("-v0", "-v4")) and importlib.util.find_spec("ale_py")
    if id_ not in gym.registry and (id_.startswith("ALE/") or "NoFrameskip" in id_ or may_be_atari):
        atari.register()
    return id_ in gym.registry


def _lake(env: Any, moves: tuple[Move | None, ...], start: int) -> Grid:
    return Grid.of(env.desc.astype(str), {"S": "start", "G": "goal", "H": "hole"}, moves, start)


def _cliff(env: Any, moves: tuple[Move | None, ...], start: int) -> Grid:
    tiles = np.full(env.shape, ".")
    tiles[-1] = ["S", *"C" * (env.shape[1] - 2), "G"]
    return Grid.of(tiles, {"S": "start", "G": "goal", "C": "cliff"}, moves, start)


def _taxi(env: Any, moves: tuple[Move | None, ...], start: int) -> Grid:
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
    grid: Callable[[Any, tuple[Move | None, ...], int], Grid] | None = None
    # Whether its table `P` is the whole of its dynamics.
    has_model: Callable[[Any], bool] = lambda env: False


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


def stock(env: gym.Env) -> tuple[type, Stock] | None:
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
    elif names is None and (known := stock(env)):
        names = known[1].action_names.split(", ")
    if not isinstance(names, list | tuple) or isinstance(env.action_space, gym.spaces.Box):
        return None
    return tuple(map(str, names))
