"""Matplotlib figures. None of them opens a window or touches pyplot's state."""

import base64
import io
from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from qlearn.agent.agent import Agent, AnyAgent
from qlearn.errors import QlearnError
from qlearn.pages.charts import Chart, reach
from qlearn.pages.numbers import number, short
from qlearn.summary import on_every_state
from qlearn.tasks.task import Task
from qlearn.views.grids import heatmap
from qlearn.views.grids.map import Map, is_unlearned
from qlearn.views.learning import curves as run_curves
from qlearn.views.learning import scores, several

if TYPE_CHECKING:
    from qlearn.tabular.solver import Solution


class Figure(figure.Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a figure by this, even where pyplot was never imported."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def curves(
    source: several.Source,
    by: Literal["step", "episode"] = "step",
    of: str | None = None,
    smooth: int = 1,
) -> Figure:
    """Learning curves of an agent, a comparison, a list of agents, or a dict that gives a label an
    agent or a list of them. Runs that differ only in their seed share a line, with a band.

    By episode, `of` is "return" or "length", and `smooth` averages that many episodes in a row. By
    step, it may be any column of `metrics` too. One agent and no choice gives its report's charts.
    """
    if isinstance(source, Agent) and (by, of, smooth) == ("step", None, 1):
        charts = run_curves.charts(source, scores.assess(source).summary)
    else:
        charts = [several.chart(source, by, of, smooth)]
    if not charts:
        raise QlearnError("The agent has no measurements yet. Let it learn for more steps.")
    columns = min(len(charts), 2)
    rows = -(-len(charts) // columns)
    made = Figure((5 * columns, 3.4 * rows) if len(charts) > 1 else (6.4, 4), layout="constrained")
    for place, chart in enumerate(charts, 1):
        draw(chart, made.add_subplot(rows, columns, place))
    return made


def actions(agent: AnyAgent) -> Figure:
    """How often the policy takes each action in evaluation."""
    names, shares = zip(*scores.action_shares(agent, agent.evaluate()), strict=True)
    made = Figure((5, 1.2 + 0.35 * len(names)), layout="constrained")
    axes = made.add_subplot(title="Actions", xlabel="Share of steps")
    axes.barh(range(len(names)), shares)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    return made


def values(source: object, solution: "Solution | None" = None, **choice: str) -> Figure:
    """A grid world's values as a heat map, with the policy's arrows and route. They are an agent's
    or, given a task, those of its `solution`, which by default is the optimum.

    For Taxi, choose a map with `passenger` (a colour, or "aboard") and `destination`.
    """
    task = source.task if isinstance(source, Agent) else Task.open(source)
    world = Map.of(task)
    if world is None or (isinstance(source, Agent) and source.has_memory):
        raise QlearnError(
            "A heat map takes a maze, FrozenLake, CliffWalking, Taxi or an MDP with a grid, or an "
            "agent with no memory that has such a task at hand. Try plots.curves."
        )
    layers = world.grid.layers
    layer = next((each for each in layers if choice.items() <= each.choice.items()), None)
    if layer is None:
        options = {name: {each.choice[name] for each in layers} for name in layers[0].choice}
        hints = [f"{name} is one of {', '.join(sorted(options[name]))}" for name in options]
        raise QlearnError(f"There is no map for {choice}: {'; '.join(hints) or 'it has only one'}.")
    if isinstance(source, Agent) and solution is None:
        q, policy = on_every_state(source, world.model)
        known = ~is_unlearned(q)
    else:
        from qlearn.tabular.solver import Solution, solve

        solution = solve(task) if solution is None else solution
        if not isinstance(solution, Solution) or solution.q.shape != world.model.legal.shape:
            raise QlearnError(f"The solution must be what qlearn.solve gives for {task.name}.")
        # For a given policy, a state's value is not that of its best action.
        q = np.where(world.model.legal, solution.values[:, None], -np.inf)
        policy, known = solution.policy, np.ones(len(q), bool)
    made = Figure(heatmap.size(world), layout="compressed")
    heatmap.draw(made, world, layer, q, policy, known)
    return made


def draw(chart: Chart, axes: Axes) -> None:
    for line in chart.lines:
        marker = "o" if len(line.x) == 1 else None
        (drawn,) = axes.plot(line.x, np.maximum(line.y, chart.floor), marker=marker)
        if line.low is not None and line.high is not None:
            low, high = (np.clip(edge, *reach(chart)) for edge in (line.low, line.high))
            axes.fill_between(line.x, low, high, color=drawn.get_color(), alpha=0.2, lw=0)
    for i, level in enumerate(chart.levels.values()):
        axes.axhline(level, color="0.3", linewidth=1, ls=":" if i % 2 else "--")
    for x, y in chart.marks.values():
        axes.plot(x, y, "ko")
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.log_x and max(steps := chart.lines[0].x) >= 100 * min(steps):
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda x, _: short(x))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    labels = [line.label for line in chart.lines]
    labels += [f"{name}: {number(level)}" for name, level in chart.levels.items()]
    for drawn, label in zip(axes.lines, [*labels, *chart.marks], strict=True):
        drawn.set_label(label.replace("$", r"\$"))  # a user's label is no formula
    axes.legend(handles=axes.lines, fontsize="small")


def as_address(made: Figure) -> str:
    """The figure as the `src` of an image."""
    return "data:image/png;base64," + base64.b64encode(made._repr_png_()).decode()
