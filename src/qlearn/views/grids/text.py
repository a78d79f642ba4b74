"""A grid world in a terminal."""

import numpy as np
from rich.text import Text

from qlearn.tasks.grid import MOVES
from qlearn.views.grids.map import Map

_ARROWS = dict(zip(MOVES.values(), ("↑⇑", "↓⇓", "←⇐", "→⇒"), strict=True))
_PLAIN_ARROWS = dict(zip(MOVES.values(), ("^U", "vD", "<L", ">R"), strict=True))  # as on Windows
_MOST_TILES = 100  # a side; a larger grid is left to the report


def fits(world: Map, columns: int) -> bool:
    wide = (_width(world) + 2) * world.grid.shape[1]
    return max(world.grid.shape) <= _MOST_TILES and wide <= columns


def policy_picture(world: Map, policy: np.ndarray, ascii_only: bool = False) -> Text:
    """Each tile's letter and the policy's arrow. The route's arrows are doubled, so that it shows
    without colour too."""
    layer, width = world.grid.layers[0], _width(world) + 1
    route, live = set(world.route(policy, layer)), world.live_tiles(layer)
    picture, arrows = Text(no_wrap=True), _PLAIN_ARROWS if ascii_only else _ARROWS
    for (row, column), tile in np.ndenumerate(world.grid.tiles):
        taken = row * world.grid.shape[1] + column in route
        mark = world.marks[policy[layer.states[row, column]]] if live[row, column] else ""
        arrow = mark if isinstance(mark, str) else arrows.get(mark, "*+")[taken]
        text = (tile if tile in world.colours else "") + arrow
        style = _style(world, str(tile)) or ("bold cyan" if taken else "dim")
        picture.append(
            ("#" if ascii_only else "█") * (width + 1) if tile == "#" else f"{text:>{width}} ",
            style + " reverse" * taken,
        )
        if column == world.grid.shape[1] - 1:
            picture.append("\n")
    if world.grid.wind:
        picture.append("".join(f"{rows:>{width}} " for rows in world.grid.wind) + " wind\n", "dim")
    return picture


def position_picture(world: Map, state: int, trail: set[int], width: int, height: int) -> Text:
    """As much of the grid as fits, around the agent."""
    (rows, columns), states = world.grid.shape, world.grid.layers[0].states
    size = _width(world) + 1
    width //= size
    row, column = divmod(int((states == state).argmax()), columns)
    top = max(0, min(row - height // 2, rows - height))
    left = max(0, min(column - width // 2, columns - width))
    picture = Text()
    for r in range(top, min(top + height, rows)):
        for c in range(left, min(left + width, columns)):
            tile = str(world.grid.tiles[r, c])
            if states[r, c] == state:
                text, style = "@", "bold reverse"
            elif tile in world.colours:
                text, style = "█" * size if tile == "#" else tile, _style(world, tile)
            else:
                text, style = ("o", "bold cyan") if states[r, c] in trail else (".", "dim")
            picture.append(text.ljust(size), style)
        picture.append("\n")
    return picture


def _width(world: Map) -> int:
    return max(map(len, world.colours), default=1)


def _style(world: Map, tile: str) -> str:
    return "dim" if tile == "#" else f"bold {world.colours[tile]}" if tile in world.colours else ""
