"""The maze: its dynamics as a model, and the defaults that make the best route end on gold."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.grid import MOVES, Grid
from qlearn.tasks.maze.options import NAMES, Options
from qlearn.tasks.maze.text import MOST_TILES, as_text, is_number, parse, read_text
from qlearn.tasks.maze.walks import cheapest, landings, neighbours, random_grid
from qlearn.tasks.model import Model, ModelEnv

CLASSIC = "A..F.\n.H..L\n.F.H.\nL..F.\n..H.G\n"
USUAL_GOLD = 50.0
ENDINGS = {"G": "gold", "H": "hurdle", "L": "lost"}
COLOURS = {
    ".": (240, 240, 236),
    "#": (60, 64, 72),
    "A": (37, 99, 235),
    "C": (150, 84, 50),
    "F": (74, 170, 96),
    "G": (240, 190, 30),
    "H": (214, 60, 60),
    "L": (140, 80, 190),
}


def colour(tile: str) -> tuple[int, int, int]:
    """A reward is coloured as gold is, and a penalty as a hurdle."""
    return COLOURS[{"+": "G", "-": "H"}.get(tile[0], tile)]


class Route(NamedTuple):
    tiles: list[list[int]]  # [row, column], the start included
    points: float
    # "gold" (with no G, the highest number), "hurdle", "lost" or another "number"; "loop" if it
    # comes back to a tile, and so never ends.
    ends_on: str


class Maze(ModelEnv):
    """A grid of tiles. The observation is `row * columns + column`; the actions are up, down,
    left and right. A keyword may also be a line of the text, such as "step: -0.04".

    Args:
        text: the maze as drawn, or the path of its file.
        step: what every step pays, -1 by default. The other rewards come on top: `food` (1),
            `hurdle` (-50), `lost` (-50), `cliff` (-99), and `wall` (0) for bumping into one.
        gold: 50 unless set, and more in a maze where 50 wouldn't be worth the walk.
        bump: whether a move into a wall is legal. It leaves the agent where it is. By default
            it is legal only if `wall` is set.
        slip: the probability that a move is replaced by a legal one at random.
        sideways: the probability that a move veers, half to its left and half to its right.
        wind: for each column, how many rows it lifts an agent that moves from there.
        numbers_end: whether a tile with a number ends the episode, as it does by default.
        max_steps: where episodes are truncated; `math.inf` for nowhere.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 6}
    action_names = tuple(MOVES)
    is_copy = False  # whether a task made it, and makes others that wouldn't share a change

    def __init__(
        self,
        text: str | Path = CLASSIC,
        *,
        step: float | None = None,
        food: float | None = None,
        hurdle: float | None = None,
        lost: float | None = None,
        gold: float | None = None,
        cliff: float | None = None,
        wall: float | None = None,
        bump: bool | None = None,
        slip: float | None = None,
        sideways: float | None = None,
        wind: Sequence[int] | None = None,
        numbers_end: bool | None = None,
        max_steps: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in NAMES}
        given = {key: value for key, value in given.items() if value is not None}
        # A run's own copy of a maze ends in a newline, and so is never taken for a path.
        if isinstance(text, Path) or ("\n" not in text and os.path.isfile(text)):
            text = read_text(Path(text))
        self._drawing = parse(text, NAMES)
        self._options = options = Options.of(self._drawing.settings | given)
        self.grid = self._drawing.grid
        self.grid.flags.writeable = False
        self.render_mode = render_mode
        self.illegal_reward = options.step + options.wall
        self.start = int(np.argmax(self.grid == "A"))
        self._read_tiles()
        self._find_moves()

        safe = np.where(self._legal & (self._tiles[self._landed] != "C"), self._landed, -1)
        walks = cheapest(safe, np.ones(self.grid.size), self.start)
        if self._goals.any() and np.isinf(walks[self._goals]).all():
            hint = "In a spreadsheet, write floor at the edge as a dot"
            if len(self._numbers) > ("G" not in self._tiles) and options.numbers_end:
                hint = "A number ends the episode: write floor as a dot, or set numbers_end: no"
            raise QlearnError(
                "The maze has no safe route: the gold can't be reached alive. Open a way from A "
                f"to G. ({'The wind may carry the agent past it' if options.wind else hint}.)"
            )
        if not self._legal[self.start].any():
            raise QlearnError("The maze's start is walled in. Open a way from A.")
        self.shortest = int(walks[self._goals].min()) if self._goals.any() else 0
        self.gold = self._worthwhile_gold(safe) if options.gold is None else options.gold
        self.gold_was_raised = options.gold is None and self.gold > USUAL_GOLD
        self._pays[self._tiles == "G"] += self.gold
        self.rewards["G"] = self.gold

        # Along any route, discounting then moves the total by under a quarter of a step's cost,
        # so points decide; and it stays below 1, or circling would tie with progress.
        room = int(np.isfinite(walks).sum())
        stakes = float(np.abs(self._pays).max() / (abs(options.step) or 1))
        self.gamma = 1 - max(0.25 / (room * (room + stakes)), 1e-14) if options.step else 0.999
        if not self._goals.any():
            self.gamma = 0.99  # nothing ends it, so its values would be huge
        usual = max(100, (10 if options.slip or options.sideways else 2) * room)
        super().__init__(self._model(), usual if options.max_steps is None else options.max_steps)
        self._given = {name: getattr(options, name) for name in given}

    @classmethod
    def random(cls, rows: int, columns: int, *, seed: int = 0, **options: object) -> "Maze":
        """A random maze that has a safe route. The same seed gives the same maze."""
        if min(rows, columns) < 1 or not 2 <= rows * columns <= MOST_TILES:
            raise QlearnError(f"A maze has from 2 to {MOST_TILES:,} tiles.")
        return cls(as_text(random_grid(rows, columns, seed)), **options)  # type: ignore[arg-type]

    def __setattr__(self, name: str, value: object) -> None:
        """A task makes its mazes anew from `text` and `options`, so those must tell the whole."""
        is_built = name in _DEFINING and "_given" in vars(self)
        if is_built and type(self) is Maze and (name != "max_steps" or self.is_copy):
            fix = f"Make a new Maze with {name}=" if name in NAMES else "Make a new Maze"
            fix = "Give gamma= to the learner" if name == "gamma" else fix
            raise QlearnError(f"This maze's {name} can't be changed. {fix}.")
        super().__setattr__(name, value)
        if is_built and name == "max_steps":
            self._given = self._given | {name: self.max_steps or math.inf}

    @property
    def text(self) -> str:
        return self._drawing.text()

    @property
    def options(self) -> Mapping[str, object]:
        """The keywords with which its text makes this maze."""
        return MappingProxyType(self._given)

    def layout(self) -> Grid:
        key = {"A": "start", **ENDINGS, "F": "food", "C": "cliff", "#": "wall"}
        key |= dict.fromkeys(self._numbers, "reward")
        grid = Grid.of(self.grid, key, tuple(MOVES.values()), self.start)
        return replace(grid, wind=self._options.wind or None)

    def route(self, policy: Sequence[int] | np.ndarray) -> Route:
        """Where a policy, one action for each tile, leads from the start if it never slips."""
        tile, points = self.start, 0.0
        visited = {tile: None}
        while True:
            after, reward = self._outcome(np.array(tile), np.array(policy[tile]))
            tile, points = int(after), points + float(reward)
            if tile in visited or self._ends[tile]:
                tiles = [list(divmod(each, self.grid.shape[1])) for each in (*visited, tile)]
                ending = "gold" if self._goals[tile] else ENDINGS.get(self._tiles[tile], "number")
                return Route(tiles, points, ending if self._ends[tile] else "loop")
            visited[tile] = None

    def render(self) -> str | np.ndarray | None:
        grid = np.where(self.grid == "A", ".", self.grid)
        grid.flat[self.state] = "A"
        if self.render_mode == "ansi":
            return as_text(grid)
        if self.render_mode == "rgb_array":
            tiles, places = np.unique(grid, return_inverse=True)
            picture = np.array([colour(tile) for tile in tiles], np.uint8)[places]
            zoom = max(1, 320 // max(grid.shape))
            return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
        return None

    def _read_tiles(self) -> None:
        """What entering each tile pays, and whether it ends the episode."""
        options, tiles = self._options, self.grid.ravel()
        kinds, places = np.unique(tiles, return_inverse=True)
        self._numbers = {tile: float(tile) for tile in kinds.tolist() if is_number(tile)}
        rewards = {"F": options.food, "H": options.hurdle, "L": options.lost, "C": options.cliff}
        # What a step pays and, on top of that, each tile and a bump into a wall.
        self.rewards = (
            rewards | {"step": options.step} | ({"#": options.wall} if options.wall else {})
        )
        rewards |= self._numbers
        self._pays = options.step + np.array([rewards.get(kind, 0.0) for kind in kinds])[places]
        numbered = list(self._numbers) if options.numbers_end else []
        goal = "G" if "G" in kinds or not numbered else max(numbered, key=float)
        self._tiles, self._goals = tiles, tiles == goal
        self._ends = np.isin(tiles, [*ENDINGS, *numbered])

    def _find_moves(self) -> None:
        wind, columns = self._options.wind, self.grid.shape[1]
        if wind and len(wind) != columns:
            raise QlearnError(
                f"The maze has {columns} columns, and wind for {len(wind)}. Give one for each."
            )
        beside = neighbours(self.grid)
        self._bumps, self._landed = beside < 0, landings(beside, wind)
        acts = ~self._ends & ~np.isin(self._tiles, ["#", "C"])
        self._legal = acts[:, None] & (self._options.bump | ~self._bumps)

    def _outcome(self, tiles: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next tiles, and the rewards. A tile pays only for being entered."""
        landed = self._landed[tiles, moves]
        rewards = np.where(landed == tiles, self._options.step, self._pays[landed])
        rewards = rewards + self._options.wall * self._bumps[tiles, moves]
        return np.where(self._tiles[landed] == "C", self.start, landed), rewards

    def _worthwhile_gold(self, safe: np.ndarray) -> float:
        """50, unless dying or circling between two food tiles would pay at least as well."""
        step, food, tiles = self._options.step, self._options.food, self._tiles
        if step >= 0 or step + food > 0 or self._numbers:
            return USUAL_GOLD  # walking pays, or the user has weighed the endings
        costs = np.where(tiles == "F", -step - food, -step)
        # Slips lengthen every walk, by no more than this for any slip that leaves control.
        slips = self._options.slip + self._options.sideways
        spent = cheapest(safe, costs, self.start) / max(1 - 2 * slips, 0.1)
        others = (self._pays - step - spent)[np.isin(tiles, ["H", "L"])]
        if step + food == 0:
            beside_food = ((safe >= 0) & (tiles[safe] == "F")).any(axis=1)
            others = np.append(others, -spent[(tiles == "F") & beside_food])
        needed = float(spent[tiles == "G"].min() + others.max(initial=-np.inf))
        return USUAL_GOLD if needed < USUAL_GOLD else USUAL_GOLD * (needed // USUAL_GOLD + 2)

    def _model(self) -> Model:
        legal, slip, sideways = self._legal, self._options.slip, self._options.sideways
        directions = np.array(list(MOVES.values()))
        veering = (1 - sideways) * np.eye(len(MOVES)) + sideways / 2 * (
            directions @ directions.T == 0
        )
        possible = (veering > 0) | (legal[:, None, :] if slip else False)
        tiles, meant, made = np.nonzero(legal[:, :, None] & possible)
        slipping = slip * legal[tiles, made] / legal.sum(axis=1)[tiles] if slip else 0
        next_states, rewards = self._outcome(tiles, made)
        return Model.from_outcomes(
            len(MOVES),
            (self._tiles == "A").astype(float),
            pairs=tiles * len(MOVES) + meant,
            next_states=next_states,
            probabilities=(1 - slip) * veering[meant, made] + slipping,
            rewards=rewards,
            ends=self._ends[next_states],
        )


_DEFINING = frozenset({*NAMES, "gamma", "grid", "model", "reset", "start"})
