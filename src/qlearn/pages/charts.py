"""A line chart: what it shows, and where its parts fall on a page.

The `chart` macro in templates/parts.html draws one as HTML, and `plots.draw` with Matplotlib.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qlearn.pages.numbers import short

Numbers = list[float] | np.ndarray

COLOURS = 8  # page.css has .c0 to .c7
_MOST_POINTS = 600


@dataclass(frozen=True)
class Line:
    label: str
    x: Numbers
    y: Numbers
    low: Numbers | None = None  # a band around the line
    high: Numbers | None = None
    colour: int | None = None  # by default, its place among the chart's lines


@dataclass(frozen=True)
class Chart:
    title: str
    y_label: str
    lines: list[Line]
    levels: dict[str, float] = field(default_factory=dict)  # dashed, to compare the lines with
    note: str = ""
    x_label: str = "Steps"
    log_x: bool = False
    floor: float = -math.inf  # anything lower is drawn at this height
    marks: dict[str, tuple[float, float]] = field(default_factory=dict)  # named points


class Stroke(NamedTuple):
    label: str
    colour: int
    points: str
    lone: bool
    band: str


class Layout(NamedTuple):
    lines: list[Stroke]
    levels: list[tuple[str, float, float]]  # each one's name, value and position
    marks: list[tuple[str, float, float]]
    x_ticks: list[tuple[str, float]]
    y_ticks: list[tuple[str, float]]
    x_label: str


def floor_under(lines: list[Line], usual: list[float]) -> float:
    """A height at which to draw values so far below the `usual` ones that they would flatten them,
    as those of a policy that circles are with gamma near 1. Minus infinity if there are none."""
    usual = [float(y) for y in usual if math.isfinite(y)] or [0.0]
    size, lowest = max(map(abs, usual)), min((min(line.y) for line in lines), default=0)
    return min(usual) - size if size and lowest < min(usual) - 20 * size else -math.inf


def reach(chart: Chart) -> tuple[float, float]:
    """The heights at which bands are cut off, so that one wide band can't flatten the lines."""
    heights = np.hstack([[], *(line.y for line in chart.lines), *chart.levels.values()])
    heights = np.maximum(heights[np.isfinite(heights)], chart.floor)
    if not heights.size or not (margin := np.ptp(heights) / 2):
        return chart.floor, math.inf
    return max(heights.min() - margin, chart.floor), heights.max() + margin


def layout(chart: Chart) -> Layout:
    """Positions in percent of the plot, from its top left. The page stretches the lines to any
    width and sets the labels as text, so they stay readable on a phone."""
    tables = [_columns(line, reach(chart)) for line in chart.lines]
    every = np.hstack([np.empty((4, 0)), *tables])
    levels = {name: max(y, chart.floor) for name, y in chart.levels.items() if math.isfinite(y)}
    heights = [*every[1:].ravel(), *levels.values()] or [0.0]
    y_ticks = _ticks(min(heights), max(heights), 5)
    left, right = (every[0].min(), every[0].max()) if every.size else (1, 1)
    log_x = chart.log_x and right >= 100 * left > 0
    if log_x:
        powers = range(math.ceil(math.log10(left)), math.floor(math.log10(right)) + 1)
        x_ticks = [10.0**power for power in powers[:: -(-len(powers) // 6)]]
    else:
        left = min(left, 0)
        x_ticks = [tick for tick in _ticks(left, right, 5) if left <= tick <= right]

    def scale(x: ArrayLike) -> np.ndarray:
        return np.log10(x) if log_x else np.asarray(x)

    def across(x: ArrayLike) -> np.ndarray:
        return np.round(100 * (scale(x) - scale(left)) / (scale(right) - scale(left) or 1), 2)

    def down(y: ArrayLike) -> np.ndarray:
        return np.round(100 * (y_ticks[-1] - np.asarray(y)) / (y_ticks[-1] - y_ticks[0]), 2)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{a:g},{b:g}" for a, b in zip(across(x), down(y), strict=True))

    lines = [
        Stroke(
            line.label,
            colour=(i if line.colour is None else line.colour) % COLOURS,
            # A lone point is given twice, which draws a dot.
            points=points(*np.repeat([x, y], 1 + (len(x) == 1), axis=1)),
            lone=len(x) == 1,
            band="" if line.low is None else f"{points(x, low)} {points(x[::-1], high[::-1])}",
        )
        for i, (line, (x, y, low, high)) in enumerate(zip(chart.lines, tables, strict=True))
    ]
    return Layout(
        lines,
        levels=[(name, chart.levels[name], float(down(y))) for name, y in levels.items()],
        marks=[(name, float(across(x)), float(down(y))) for name, (x, y) in chart.marks.items()],
        x_ticks=list(zip(_labels(x_ticks), across(x_ticks), strict=True)),
        y_ticks=list(zip(_labels(y_ticks), down(y_ticks), strict=True)),
        x_label=chart.x_label + " (log scale)" * bool(log_x),
    )


def _columns(line: Line, heights: tuple[float, float]) -> np.ndarray:
    """Rows of x, y, low and high, finite and few enough to draw."""
    band = (line.y, line.y) if line.low is None else (line.low, line.high)
    table = np.array([line.x, line.y, *band], float)
    table = table[:, np.isfinite(table).all(axis=0)]
    table[1:] = np.clip(table[1:], *heights)
    if table.shape[1] > _MOST_POINTS:
        return table[:, np.linspace(0, table.shape[1] - 1, _MOST_POINTS).astype(int)]
    return table


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers that enclose the range."""
    if high - low <= 1e-6 * max(abs(low), abs(high), 1e-290):
        margin = abs(high) / 10 or 1
        low, high = low - margin, high + margin
    power = 10 ** math.floor(math.log10((high - low) / most))
    gap = next(m * power for m in (1, 2, 2.5, 5, 10) if m * power * most >= (high - low) * 0.999)
    return [i * gap for i in range(math.floor(low / gap + 1e-3), math.ceil(high / gap - 1e-3) + 1)]


def _labels(ticks: list[float]) -> list[str]:
    return [short(tick, 9) for tick in ticks]
