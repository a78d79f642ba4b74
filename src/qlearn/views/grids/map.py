"""A grid world as it is drawn: its colours, each action's mark, and a policy's route."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qlearn.agent.evaluation import greedy
from qlearn.errors import QlearnError
from qlearn.tasks.grid import Grid, Layer, Move
from qlearn.tasks.maze import COLOURS, Maze
from qlearn.tasks.model import Model
from qlearn.tasks.task import Task

# From the lowest value to the highest. All are light enough for dark arrows.
RAMP = ["#fbf5d5", "#cfe9b8", "#8fd3bb", "#56b8cb", "#4c93d6"]
UNLEARNED, ROUTE, INK = "#d5d8de", "#ff8442", "#18202e"
WALL, BLUE, GREEN, GOLD, RED, PURPLE = (f"#{bytes(COLOURS[tile]).hex()}" for tile in "#AFGHL")
_COLOURS = {
    **dict.fromkeys(("start", "blue"), BLUE),
    **dict.fromkeys(("food", "green"), GREEN),
    **dict.fromkeys(("gold", "goal", "yellow"), GOLD),
    **dict.fromkeys(("hurdle", "hole", "cliff", "red"), RED),
    "lost": PURPLE,
    "wall": WALL,
}


@dataclass(frozen=True, eq=False)
class Map:
    grid: Grid
    model: Model
    maze: Maze | None
    marks: list[Move | str]  # each action's move, or a letter that stands for it

    @classmethod
    def of(cls, task: Task) -> "Map | None":
        try:
            grid, model = task.grid, task.model
        except QlearnError:  # the user's own task, not given again
            return None
        if grid is None or model is None:
            return None
        names = task.action_names
        letters = [name if name.isdigit() else name[:1].upper() for name in names]
        return cls(
            grid, model, task.maze, [a or b for a, b in zip(grid.moves, letters, strict=True)]
        )

    @cached_property
    def colours(self) -> dict[str, str]:
        """Of the marked tiles. One with a number on it is green for a gain, and red for a loss."""
        return {
            tile: _COLOURS.get(meaning, RED if tile.startswith("-") else GREEN)
            for tile, meaning in self.grid.key.items()
        }

    @cached_property
    def live(self) -> np.ndarray:
        """Whether an episode can ever act in each state: not in a wall, say, or on the goal."""
        from qlearn.tabular.rollouts import reachable

        return reachable(self.model)

    def live_tiles(self, layer: Layer) -> np.ndarray:
        return self.live[layer.states] & (layer.states >= 0)

    def place(self, state: int) -> dict[str, str]:
        """A state's row, its column, and the choice of its layer."""
        for layer in self.grid.layers:
            for tile in np.flatnonzero(layer.states == state):
                row, column = divmod(tile, self.grid.shape[1])
                return {"row": str(row), "column": str(column), **layer.choice}
        return {"state": str(state)}  # such as Taxi's, once the passenger has arrived

    def name(self, state: int) -> str:
        return ", ".join(map(" ".join, self.place(state).items()))

    def policy(self, q: np.ndarray) -> np.ndarray:
        return greedy(q, self.model.legal)

    def value_range(self, q: np.ndarray) -> tuple[float, float]:
        """The values that the ends of the colour ramp stand for."""
        values = q.max(axis=1)[self.live]
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        return low, high if high > low else low + 1

    def route(self, policy: np.ndarray, layer: Layer) -> list[int]:
        """The tiles that the policy passes, each as `row * columns + column`."""
        if self.maze:
            return [r * self.grid.shape[1] + c for r, c in self.maze.route(policy).tiles]
        tiles = {state: tile for tile, state in enumerate(layer.states.ravel().tolist())}
        return [tiles[s] for s in _best_way(self.model, policy, layer.start) if s in tiles]


def is_unlearned(q: np.ndarray) -> np.ndarray:
    """For each state, whether all its values are still zero."""
    return ((q == 0) | (q == -np.inf)).all(axis=1)


def _best_way(model: Model, policy: np.ndarray, start: int) -> list[int]:
    """The shortest way to the best ending that the policy can reach, where moves are stochastic.
    If it reaches none, the way to the farthest state, where there is one start to go from."""
    before: dict[int, int | None] = {start: None}
    queue, endings = [start], []
    for state in queue:
        pair = state * model.legal.shape[1] + policy[state]
        for i in range(model.offsets[pair], model.offsets[pair + 1]):
            after = int(model.next_states[i])
            if model.ends[i]:
                endings.append((model.rewards[i], [after, state]))
            elif after not in before:
                before[after] = state
                queue.append(after)
    farthest = queue[-1] if np.count_nonzero(model.starts) == 1 else start
    way = max(endings, key=lambda ending: ending[0])[1] if endings else [farthest]
    while (earlier := before[way[-1]]) is not None:
        way.append(earlier)
    return way[::-1]
