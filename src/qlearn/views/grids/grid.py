"""The tasks whose states lie on a grid: mazes, FrozenLake, CliffWalking and Taxi."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qlearn.agent.evaluation import greedy
from qlearn.errors import QlearnError
from qlearn.tasks.maze import COLOURS, Maze
from qlearn.tasks.model import Model
from qlearn.tasks.task import Task

# From the lowest value to the highest. All are light enough for dark arrows.
RAMP = ["#fbf5d5", "#cfe9b8", "#8fd3bb", "#56b8cb", "#4c93d6"]
UNLEARNED, ROUTE, INK = "#d5d8de", "#ff8442", "#18202e"
WALL, BLUE, GREEN, GOLD, RED, PURPLE = (f"#{bytes(COLOURS[tile]).hex()}" for tile in "#AFGHL")
_MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_MOVES |= {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}


@dataclass(frozen=True)
class Layer:
    """One map. Taxi has one for each passenger and destination; the others have only one."""

    states: np.ndarray  # rows by columns
    start: int  # of the route that is drawn
    choice: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    model: Model
    letters: np.ndarray  # rows by columns; "#" is a wall
    key: dict[str, tuple[str, str]]  # each marked letter's name and colour
    marks: list[tuple[int, int] | str]  # each action's move in rows and columns, or a symbol
    layers: list[Layer]
    fences: list[tuple[int, int]] = field(default_factory=list)  # tiles with one on their right
    maze: Maze | None = None

    @cached_property
    def live(self) -> np.ndarray:
        return reachable(self.model)

    def place(self, state: int) -> dict[str, str]:
        """A state's row, its column, and the choice of its map."""
        for layer in self.layers:
            for tile in np.flatnonzero(layer.states == state):
                row, column = divmod(tile, self.letters.shape[1])
                return {"row": str(row), "column": str(column)} | layer.choice
        return {"state": str(state)}  # Taxi, once the passenger has arrived

    def name(self, state: int) -> str:
        return ", ".join(map(" ".join, self.place(state).items()))

    def policy(self, q: np.ndarray) -> np.ndarray:
        return greedy(q, self.model.legal)

    def span(self, q: np.ndarray) -> tuple[float, float]:
        """The values that the ends of the colour ramp stand for."""
        values = q.max(axis=1)[self.live]
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        return low, high if high > low else low + 1

    def route(self, policy: np.ndarray, layer: Layer) -> list[int]:
        """The tiles that the policy passes, each as `row * columns + column`."""
        if self.maze:
            return [r * self.letters.shape[1] + c for r, c in self.maze.route(policy).tiles]
        tiles = {state: tile for tile, state in enumerate(layer.states.ravel().tolist())}
        return [tiles[s] for s in _best_way(self.model, policy, layer.start) if s in tiles]


def reachable(model: Model) -> np.ndarray:
    """Whether an episode can ever act in each state: not in a wall, say, or on the goal."""
    from qlearn.tabular import kernel

    return kernel.reachable(model.outcomes, np.flatnonzero(model.starts), model.states)


def is_unlearned(q: np.ndarray) -> np.ndarray:
    """For each state, whether all its values are still zero."""
    return ((q == 0) | (q == -np.inf)).all(axis=1)


def grid_of(task: Task) -> Grid | None:
    try:
        model = task.model
    except QlearnError:  # the user's own task, not given again
        return None
    if model is None:
        return None
    env: Any = task.env.unwrapped
    kinds = {kind.__name__ for kind in type(env).__mro__}
    marks = [_MOVES.get(name.lower(), name[:1].upper()) for name in task.action_names]
    if task.maze:
        letters = task.maze.grid
        key = {"A": ("start", BLUE), "G": ("gold", GOLD), "F": ("food", GREEN)}
        key |= {"H": ("hurdle", RED), "L": ("lost", PURPLE), "#": ("wall", WALL)}
    elif not any(isinstance(mark, tuple) for mark in marks):
        return None
    elif "FrozenLakeEnv" in kinds:
        letters = env.desc.astype(str)
        key = {"S": ("start", BLUE), "G": ("goal", GOLD), "H": ("hole", RED)}
    elif "CliffWalkingEnv" in kinds:
        letters = np.full(env.shape, ".")
        letters[-1] = ["S", *"C" * (env.shape[1] - 2), "G"]
        key = {"S": ("start", BLUE), "G": ("goal", GOLD), "C": ("cliff", RED)}
    else:
        return _taxi(env, model, marks) if "TaxiEnv" in kinds else None
    layer = Layer(np.arange(letters.size).reshape(letters.shape), int(model.starts.argmax()))
    key = {letter: meaning for letter, meaning in key.items() if (letters == letter).any()}
    return Grid(model, letters, key, marks, [layer], maze=task.maze)


def _taxi(env: Any, model: Model, marks: list[Any]) -> Grid:
    drawn = env.desc.astype(str)
    letters = drawn[1:-1, 1:-1:2]
    key = {"R": ("red", RED), "G": ("green", GREEN), "Y": ("yellow", GOLD), "B": ("blue", BLUE)}
    places = [name for name, _ in key.values()]
    layers = []
    for p, passenger in enumerate([*places, "aboard"]):
        for d, destination in enumerate(places):
            if p != d:
                states = np.array([env.encode(*tile, p, d) for tile in np.ndindex(letters.shape)])
                choice = {"passenger": passenger, "destination": destination}
                layers.append(Layer(states.reshape(letters.shape), int(states[12]), choice))
    fences = [(row, column) for row, column in np.argwhere(drawn[1:-1, 2:-1:2] == "|").tolist()]
    return Grid(model, letters, key, marks, layers, fences)


def _best_way(model: Model, policy: np.ndarray, start: int) -> list[int]:
    """The shortest way to the best ending that the policy can reach, where chance has a say. If
    it reaches none, the way to the farthest state."""
    ways, queue, endings = {start: [start]}, [start], []
    for state in queue:
        pair = state * model.legal.shape[1] + policy[state]
        for i in range(model.offsets[pair], model.offsets[pair + 1]):
            after = int(model.next_states[i])
            if model.ends[i]:
                endings.append((model.rewards[i], [*ways[state], after]))
            elif after not in ways:
                ways[after] = [*ways[state], after]
                queue.append(after)
    return max(endings, key=lambda ending: ending[0])[1] if endings else ways[queue[-1]]
