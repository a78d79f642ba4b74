"""A report's plots as Matplotlib figures. None of them opens a window or touches pyplot's state."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import colors, figure, ticker

from qlearn.agent.agent import Agent
from qlearn.errors import QlearnError
from qlearn.pages.charts import Chart
from qlearn.pages.numbers import number, short
from qlearn.summary import summarise
from qlearn.views.grids import grid as grids
from qlearn.views.grids.grid import Grid, Layer
from qlearn.views.learning import curves as run_curves
from qlearn.views.learning.scores import action_shares, judge

_MOST_MARKED = 60  # tiles a side; beyond, arrows and letters would be specks


class Figure(figure.Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by this, even where pyplot was never imported."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def curves(agent: Agent) -> Figure:
    """The learning curve, the predicted beside the earned value, epsilon and the error."""
    charts = run_curves.curves(agent, judge(agent))
    if not charts:
        raise QlearnError("The agent has no measurements yet. Let it learn for more steps.")
    columns = min(len(charts), 2)
    rows = -(-len(charts) // columns)
    made = Figure((5 * columns, 3.4 * rows), layout="constrained")
    for place, chart in enumerate(charts, 1):
        draw(chart, made.add_subplot(rows, columns, place))
    return made


def actions(agent: Agent) -> Figure:
    """How often the policy takes each action in evaluation."""
    names, shares = zip(*action_shares(agent, agent.evaluate().action_counts), strict=True)
    made = Figure((5, 1.2 + 0.35 * len(names)), layout="constrained")
    axes = made.add_subplot(title="Actions", xlabel="Share of steps")
    axes.barh(range(len(names)), shares)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    return made


def values(agent: Any, **choice: str) -> Figure:
    """A grid task's values as a heat map, with the policy's arrows and route. For Taxi, choose a
    map with `passenger` (a colour, or "aboard") and `destination`."""
    grid = grids.grid_of(agent.task)
    if grid is None or agent.algo == "drqn":
        raise QlearnError(
            "A heat map takes a table or a DQN on a maze, FrozenLake, CliffWalking or Taxi, "
            "with its task at hand. Try plots.curves."
        )
    layer = next((each for each in grid.layers if choice.items() <= each.choice.items()), None)
    if layer is None:
        raise QlearnError(
            f"There is no map for {choice}. Only Taxi has several: passenger and destination are "
            "two of red, green, yellow and blue, or the passenger is aboard."
        )
    exact = None if agent.algo == "q" else summarise(agent, 1).exact
    q = exact.q if exact else agent.q_table
    rows, columns = grid.letters.shape
    inches = min(0.7, 7 / columns, 6 / rows)  # of a tile
    made = Figure((inches * columns + 1.1, max(inches * rows, 1.5) + 0.5), layout="compressed")
    axes = made.add_subplot(xticks=[], yticks=[], frame_on=False)
    axes.set_title(", ".join(" ".join(pair) for pair in layer.choice.items()), fontsize=10)
    _paint(axes, grid, layer, q)
    if max(rows, columns) <= _MOST_MARKED:
        _mark(axes, grid, layer, q, points=72 * inches)
    route = np.divmod(grid.route(grid.policy(q), layer), columns)
    width = max(2, 72 * inches * 0.34)
    axes.plot(*route[::-1], color=grids.ROUTE, linewidth=width, solid_capstyle="round", zorder=2)
    return made


def draw(chart: Chart, axes: Any) -> None:
    for line in chart.lines:
        marker = "o" if len(line.x) == 1 else None
        drawn = axes.plot(line.x, np.maximum(line.y, chart.floor), label=line.label, marker=marker)
        if line.low is not None:
            axes.fill_between(line.x, line.low, line.high, color=drawn[0].get_color(), alpha=0.16)
    for i, (name, level) in enumerate(chart.levels.items()):
        style = ":" if i % 2 else "--"
        axes.axhline(level, color="0.3", linewidth=1, ls=style, label=f"{name}: {number(level)}")
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.log_x and max(x := chart.lines[0].x) >= 100 * min(x):
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda x, _: short(x))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")


def as_address(made: Figure) -> str:
    """The figure as the `src` of an image."""
    return "data:image/png;base64," + base64.b64encode(made._repr_png_()).decode()


def _paint(axes: Any, grid: Grid, layer: Layer, q: np.ndarray) -> None:
    ramp = colors.LinearSegmentedColormap.from_list("values", grids.RAMP)
    low, high = grid.span(q)
    live = grid.live[layer.states]
    ground = np.full((*live.shape, 3), colors.to_rgb(grids.UNLEARNED))
    for letter, (_, colour) in grid.key.items():
        ground[(grid.letters == letter) & ~live] = colors.to_rgb(colour)
    axes.imshow(ground, interpolation="nearest")
    hidden = ~live | grids.is_unlearned(q)[layer.states]
    heat = np.ma.array(q.max(axis=1)[layer.states], mask=hidden)
    image = axes.imshow(heat, cmap=ramp, vmin=low, vmax=high, interpolation="nearest")
    bar = axes.figure.colorbar(image, label="Value of the best action", aspect=28, pad=0.02)
    bar.outline.set_visible(False)


def _mark(axes: Any, grid: Grid, layer: Layer, q: np.ndarray, points: float) -> None:
    """Arrows, letters and fences. `points` is the side of a tile."""
    policy, learned = grid.policy(q), grid.live & ~grids.is_unlearned(q)
    rows, columns = grid.letters.shape
    axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, "white", lw=0.5, alpha=0.4, zorder=1)
    axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, "white", lw=0.5, alpha=0.4, zorder=1)
    centred = {"ha": "center", "va": "center_baseline", "weight": "bold", "zorder": 4}
    arrows = []
    for (row, column), state in np.ndenumerate(layer.states):
        letter, mark = str(grid.letters[row, column]), grid.marks[policy[state]]
        if learned[state] and isinstance(mark, str):
            axes.text(column, row, mark, size=0.4 * points, color=grids.INK, **centred)
        elif learned[state]:
            arrows.append((column, row, *mark[::-1]))
        if letter == "#" or letter not in grid.key:
            continue
        colour = grid.key[letter][1]
        text = centred | {"color": grids.INK if colour == grids.GOLD else "white"}
        if grid.live[state]:
            corner = column - 0.28, row - 0.28
            axes.plot(*corner, "o", color=colour, markersize=0.38 * points, zorder=3)
            axes.text(*corner, letter, size=0.27 * points, **text)
        else:
            axes.text(column, row, letter, size=0.45 * points, **text)
    if arrows:
        sizes = {"width": 0.05, "headwidth": 4.5, "headlength": 4, "headaxislength": 3.6}
        in_tiles = {"angles": "xy", "units": "xy", "scale_units": "xy", "scale": 2.2}
        style = {"pivot": "middle", "color": grids.INK, "zorder": 3}
        axes.quiver(*np.array(arrows).T, **sizes, **in_tiles, **style)
    for row, column in grid.fences:
        axes.vlines(column + 0.5, row - 0.5, row + 0.5, grids.INK, lw=0.08 * points)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
