"""A grid world's values, policy and route, drawn with Matplotlib."""

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlearn.pages.numbers import short
from qlearn.tasks.grid import Layer
from qlearn.views.grids.map import GOLD, INK, RAMP, ROUTE, UNLEARNED, Map

_MOST_MARKED = 60  # tiles a side; beyond, arrows and letters would be specks
_SMALLEST_NUMBERED = 40  # points a side


def size(world: Map) -> tuple[float, float]:
    """Of the figure, in inches."""
    rows, columns = world.grid.shape
    return _inches(world) * columns + 1.1, max(_inches(world) * rows, 1.5) + 0.5


def draw(
    figure: Figure,
    world: Map,
    layer: Layer,
    q: np.ndarray,
    policy: np.ndarray,
    known: np.ndarray,
) -> None:
    """States that aren't `known` are left grey."""
    shown = world.live_tiles(layer) & known[layer.states]
    axes = figure.add_subplot(xticks=[], yticks=[], frame_on=False)
    axes.set_title(", ".join(" ".join(pair) for pair in layer.choice.items()), fontsize=10)
    points = 72 * _inches(world)
    _paint(axes, world, layer, q, shown)
    if max(world.grid.shape) <= _MOST_MARKED:
        _mark_tiles(axes, world, layer, points)
        _mark_policy(axes, world, layer, q, policy, shown)
    if wind := world.grid.wind:
        axes.set_xticks(range(len(wind)), map(str, wind))
        axes.tick_params(length=0)
        axes.set_xlabel("Wind, in rows upward")
    rows, columns = np.divmod(world.route(policy, layer), world.grid.shape[1])
    width = max(2, points * (0.2 if points >= _SMALLEST_NUMBERED else 0.34))
    axes.plot(columns, rows, color=ROUTE, linewidth=width, solid_capstyle="round", zorder=2)


def _inches(world: Map) -> float:
    """The side of a tile."""
    rows, columns = world.grid.shape
    return min(0.8, 7 / columns, 6 / rows)


def _paint(axes: Axes, world: Map, layer: Layer, q: np.ndarray, shown: np.ndarray) -> None:
    ramp = colors.LinearSegmentedColormap.from_list("values", RAMP)
    low, high = world.value_range(q)
    live = world.live_tiles(layer)
    ground = np.full((*live.shape, 3), colors.to_rgb(UNLEARNED))
    for tile, colour in world.colours.items():
        ground[(world.grid.tiles == tile) & ~live] = colors.to_rgb(colour)
    axes.imshow(ground, interpolation="nearest")
    heat = np.ma.array(q.max(axis=1)[layer.states], mask=~shown)
    image = axes.imshow(heat, cmap=ramp, vmin=low, vmax=high, interpolation="nearest")
    bar = axes.figure.colorbar(image, label="Value of the state", aspect=28, pad=0.02)
    bar.ax.spines[:].set_visible(False)


def _write(axes: Axes, x: float, y: float, text: str, size: float, colour: str = INK) -> None:
    axes.text(
        x,
        y,
        text,
        size=size,
        color=colour,
        ha="center",
        va="center_baseline",
        weight="bold",
        zorder=4,
    ).set_parse_math(False)


def _mark_tiles(axes: Axes, world: Map, layer: Layer, points: float) -> None:
    """Lines, letters and fences. `points` is the side of a tile."""
    (rows, columns), live = world.grid.shape, world.live_tiles(layer)
    axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, "white", lw=0.5, alpha=0.4, zorder=1)
    axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, "white", lw=0.5, alpha=0.4, zorder=1)
    for (row, column), tile in np.ndenumerate(world.grid.tiles):
        if tile == "#" or tile not in world.colours:
            continue
        colour, letters = world.colours[str(tile)], max(1, 0.75 * len(tile))
        ink = INK if colour == GOLD else "white"
        if live[row, column]:
            x, y = column - 0.3, row - 0.3
            axes.plot(x, y, "o", color=colour, markersize=0.34 * points, zorder=3)
            _write(axes, x, y, str(tile), 0.24 * points / letters, ink)
        else:
            _write(axes, column, row, str(tile), 0.45 * points / letters, ink)
    for row, column in world.grid.fences:
        axes.vlines(column + 0.5, row - 0.5, row + 0.5, INK, lw=0.08 * points)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))


def _mark_policy(
    axes: Axes, world: Map, layer: Layer, q: np.ndarray, policy: np.ndarray, shown: np.ndarray
) -> None:
    arrows, points = [], 72 * _inches(world)
    for row, column in np.argwhere(shown):
        state = layer.states[row, column]
        mark = world.marks[policy[state]]
        if isinstance(mark, str):
            _write(axes, column, row, mark, 0.36 * points)
        else:
            arrows.append((column, row, *mark[::-1]))
        if points >= _SMALLEST_NUMBERED:
            _write(axes, column, row + 0.36, short(q[state].max(), 3), 0.16 * points)
    if arrows:
        axes.quiver(
            *np.array(arrows).T,
            angles="xy",
            units="xy",  # sizes are in tiles
            scale_units="xy",
            scale=2.4,
            width=0.05,
            headwidth=4.5,
            headlength=4,
            headaxislength=3.6,
            pivot="middle",
            color=INK,
            zorder=3,
        )
