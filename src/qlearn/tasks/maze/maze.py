"""The maze: its rules as a model, and the defaults that make the best route end on gold."""

import math
import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.grid import Grid
from qlearn.tasks.maze.text import MOST_TILES, parse, read_text
from qlearn.tasks.maze.walks import ENDINGS, MOVES, cheapest, neighbours, random_grid
from qlearn.tasks.model import Model, ModelEnv

CLASSIC = "A..F.\n.H..L\n.F.H.\nL..F.\n..H.G\n"
USUAL_GOLD = 50.0
COLOURS = {
    ".": (240, 240, 236),
    "#": (60, 64, 72),
    "A": (37, 99, 235),
    "F": (74, 170, 96),
    "G": (240, 190, 30),
    "H": (214, 60, 60),
    "L": (140, 80, 190),
}


class Route(NamedTuple):
    tiles: list[list[int]]  # [row, column], the start included
    points: float
    ends_on: str  # gold, hurdle or lost; "loop" if it comes back to a tile, and so never ends


class Maze(ModelEnv):
    """A grid of tiles. The observation is `row * columns + column`; the actions are up, down,
    left and right.

    Args:
        text: the maze as drawn, or the path of its file.
        step: what every step pays. The other rewards come on top.
        gold: 50 unless set, and more in a maze where 50 wouldn't be worth the walk.
        slip: the chance that a move is replaced by a legal one at random.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 6}
    action_names = tuple(MOVES)

    def __init__(
        self,
        text: str | Path = CLASSIC,
        *,
        step: float = -1.0,
        food: float = 1.0,
        hurdle: float = -50.0,
        lost: float = -50.0,
        gold: float | None = None,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        given = {"step": step, "food": food, "hurdle": hurdle, "lost": lost, "slip": slip}
        self.options = given if gold is None else given | {"gold": gold}
        for name, value in self.options.items():
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise QlearnError(f"The maze's {name} must be a number, not {value!r}.")
        if not 0 <= slip <= 1:
            raise QlearnError(f"The maze's slip is a chance from 0 to 1, not {slip}.")
        # A run's own copy of a maze ends in a newline, and so is never taken for a path.
        if isinstance(text, Path) or ("\n" not in text and os.path.isfile(text)):
            text = read_text(Path(text))
        self.grid = parse(text)
        self.render_mode = render_mode
        self.illegal_reward = float(step)
        self.start = int(np.argmax(self.grid == "A"))
        self._tiles = self.grid.ravel()
        self._reached = neighbours(self.grid)
        self._pays = np.full(self.grid.size, float(step))
        for tile, reward in {"F": food, "H": hurdle, "L": lost}.items():
            self._pays[self._tiles == tile] += reward

        walks = cheapest(self._reached, np.ones(self.grid.size), self.start)
        if np.isinf(walks[self._tiles == "G"]).all():
            raise QlearnError(
                "The maze has no safe route: the gold can't be reached alive. "
                "Open a way from A to G."
            )
        self.shortest = int(walks[self._tiles == "G"].min())
        self.gold = self._worthwhile_gold(step, food, slip) if gold is None else float(gold)
        self.gold_was_raised = gold is None and self.gold > USUAL_GOLD
        self._pays[self._tiles == "G"] += self.gold

        # Along any route, discounting then moves the total by under a quarter of a step's cost,
        # so points decide; and it stays below 1, or circling would tie with progress.
        room = int(np.isfinite(walks).sum())
        stakes = float(np.abs(self._pays).max() / (abs(step) or 1))
        self.gamma = 1 - max(0.25 / (room * (room + stakes)), 1e-14) if step else 0.999
        super().__init__(self._model(slip), max_steps=max(100, (10 if slip else 2) * room))

    @classmethod
    def random(cls, rows: int, columns: int, *, seed: int = 0, **options: Any) -> "Maze":
        """A random maze that has a safe route. The same seed gives the same maze."""
        if min(rows, columns) < 1 or not 2 <= rows * columns <= MOST_TILES:
            raise QlearnError(f"A maze has from 2 to {MOST_TILES:,} tiles.")
        return cls(_as_text(random_grid(rows, columns, seed)), **options)

    def layout(self) -> Grid:
        key = {"A": "start", "G": "gold", "F": "food", "H": "hurdle", "L": "lost", "#": "wall"}
        return Grid.of(self.grid, key, tuple(MOVES.values()), self.start)

    @property
    def text(self) -> str:
        return _as_text(self.grid)

    def route(self, policy: Sequence[int] | np.ndarray) -> Route:
        """Where a policy, one action for each tile, leads from the start if it never slips."""
        tile, points = self.start, 0.0
        visited = {tile: None}
        while True:
            tile = int(self._reached[tile, policy[tile]])
            points += float(self._pays[tile])
            if tile in visited or self._tiles[tile] in ENDINGS:
                tiles = [list(divmod(each, self.grid.shape[1])) for each in (*visited, tile)]
                return Route(tiles, points, ENDINGS.get(self._tiles[tile], "loop"))
            visited[tile] = None

    def render(self) -> Any:
        grid = np.where(self.grid == "A", ".", self.grid)
        grid.flat[self.state] = "A"
        if self.render_mode == "ansi":
            return _as_text(grid)
        if self.render_mode == "rgb_array":
            picture = np.zeros((*grid.shape, 3), np.uint8)
            for tile, colour in COLOURS.items():
                picture[grid == tile] = colour
            zoom = max(1, 320 // max(grid.shape))
            return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
        return None

    def _worthwhile_gold(self, step: float, food: float, slip: float) -> float:
        """50, unless dying or circling between two food tiles would pay at least as well."""
        if step >= 0 or step + food > 0:
            return USUAL_GOLD  # walking pays, so no prize could make the agent stop
        tiles = self._tiles
        costs = np.where(tiles == "F", -step - food, -step)
        # Slips lengthen every walk, by no more than this for any slip that leaves control.
        spent = cheapest(self._reached, costs, self.start) / max(1 - 2 * slip, 0.1)
        deadly = np.isin(tiles, ["H", "L"])
        others = (self._pays - step - spent)[deadly]
        if step + food == 0:
            beside_food = ((self._reached >= 0) & (tiles[self._reached] == "F")).any(axis=1)
            others = np.append(others, -spent[(tiles == "F") & beside_food])
        needed = float(spent[tiles == "G"].min() + others.max(initial=-np.inf))
        return USUAL_GOLD if needed < USUAL_GOLD else USUAL_GOLD * (needed // USUAL_GOLD + 2)

    def _model(self, slip: float) -> Model:
        legal = self._reached >= 0
        if slip:
            tiles, meant, made = np.nonzero(legal[:, :, None] & legal[:, None, :])
        else:
            tiles, meant = np.nonzero(legal)
            made = meant
        next_states = self._reached[tiles, made]
        return Model.from_outcomes(
            len(MOVES),
            (self._tiles == "A").astype(float),
            pairs=tiles * len(MOVES) + meant,
            next_states=next_states,
            probabilities=(1 - slip) * (meant == made) + slip / legal.sum(axis=1)[tiles],
            rewards=self._pays[next_states],
            ends=np.isin(self._tiles, list(ENDINGS))[next_states],
        )


def _as_text(grid: np.ndarray) -> str:
    return "".join("".join(row) + "\n" for row in grid.tolist())
