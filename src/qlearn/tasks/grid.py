"""How the states of a grid world lie on its map."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Move = tuple[int, int]  # in rows and columns
MOVES: dict[str, Move] = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_COMPASS = dict(zip(("north", "south", "west", "east"), MOVES.values(), strict=True))


class Layer(NamedTuple):
    """One map. Taxi has one for each passenger and destination; most tasks have only one."""

    states: np.ndarray  # rows by columns; -1 where a tile is no state
    start: int  # of the route that is drawn
    choice: Mapping[str, str] = {}


@dataclass(frozen=True, eq=False)
class Grid:
    tiles: np.ndarray  # rows by columns, of text; "#" is a wall
    key: Mapping[str, str]  # what each marked tile is, such as "start" or "goal"
    moves: tuple[Move | None, ...]  # for each action; None where it isn't known as a move
    layers: list[Layer]
    fences: list[tuple[int, int]] = field(default_factory=list)  # tiles with one on their right
    wind: tuple[int, ...] | None = None  # how many rows it pushes up, in each column

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tiles.shape

    @classmethod
    def of(
        cls,
        tiles: np.ndarray,
        key: Mapping[str, str],
        moves: tuple[Move | None, ...],
        start: int,
    ) -> "Grid":
        """A grid whose states are its tiles, counted along the rows."""
        used = {tile: name for tile, name in key.items() if (tiles == tile).any()}
        return cls(tiles, used, moves, [Layer(np.arange(tiles.size).reshape(tiles.shape), start)])


def moves_named(names: tuple[str, ...]) -> tuple[Move | None, ...]:
    return tuple((MOVES | _COMPASS).get(name.lower()) for name in names)
