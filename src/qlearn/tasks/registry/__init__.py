"""All that qlearn knows of particular tasks by name. No learner's default depends on any of it."""

import importlib
import importlib.util
from typing import NamedTuple

import gymnasium as gym

from qlearn.tasks.adapters import atari
from qlearn.tasks.builtin import classic
from qlearn.tasks.compiled import CompiledTask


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
