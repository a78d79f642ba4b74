"""The built-in tasks, by qlearn's short names and by their Gymnasium ids."""

from typing import NamedTuple

import gymnasium as gym


class Builtin(NamedTuple):
    id: str
    entry_point: str
    about: str


BUILTINS = {
    "maze": Builtin(
        "qlearn/Maze-v0", "qlearn.tasks.maze:Maze", "A small maze with food, hurdles and gold"
    ),
    "pong": Builtin("qlearn/Pong-v0", "qlearn.tasks.pong:pong", "Pong, seen as six numbers"),
    "pong-blind": Builtin(
        "qlearn/PongBlind-v0", "qlearn.tasks.pong:blind", "Pong without the ball's velocities"
    ),
    "pong-pixels": Builtin(
        "qlearn/PongPixels-v0", "qlearn.tasks.pong:pixels", "Pong, seen as a small picture"
    ),
}


def register_with_gymnasium() -> None:
    for builtin in BUILTINS.values():
        if builtin.id not in gym.registry:
            gym.register(builtin.id, builtin.entry_point)
