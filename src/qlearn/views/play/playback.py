"""An episode played in the terminal."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from qlearn.agent.agent import Agent
from qlearn.pages.numbers import number
from qlearn.tasks import pong
from qlearn.tasks.maze import COLOURS, Maze
from qlearn.views.play import episode
from qlearn.views.play.episode import Moment

_BAR = 24  # characters


def play(agent: Agent, console: Console) -> Moment:
    """Animate a greedy episode, and return its last moment. Where the console is no terminal,
    only the end is drawn."""
    with episode.environment(agent) as env:
        # Below the scene are a line for each action and a few more.
        height = max(5, console.height - min(agent.task.actions.count, episode.MOST_ACTIONS) - 4)
        scene, rate = _scene(env, console.width, height)
        with Live(console=console, auto_refresh=False) as live:
            for moment in episode.moments(agent, env):
                due = time.perf_counter() + 1 / rate
                if moment.action is not None and not console.is_terminal:
                    scene(moment)  # a maze keeps its trail
                    continue
                live.update(scene(moment) + _bars(agent, moment), refresh=True)
                time.sleep(max(0, due - time.perf_counter()) * console.is_terminal)
    if not console.is_terminal:
        console.line()
    return moment


def _scene(env: Any, width: int, height: int) -> tuple[Callable[[Moment], Text], float]:
    """A function that draws a moment, and how many to show a second."""
    inner = env.unwrapped
    if isinstance(inner, Maze):
        trail: set[int] = set()

        def maze(moment: Moment) -> Text:
            trail.add(inner.state)
            return _maze(inner, trail, width // 2, height)

        return maze, max(6, inner.shortest / 15)
    if isinstance(getattr(inner, "functional", None), pong.Pong):
        return lambda _: _court(inner.state, min(width - 4, 50), min(height - 2, 20)), 30
    return lambda moment: Text(
        f"Sees {episode.describe(moment.observation)}\n"
    ), episode.frame_rate(env)


def _maze(maze: Maze, trail: set[int], width: int, height: int) -> Text:
    """As much as fits, around the agent."""
    rows, columns = maze.grid.shape
    row, column = divmod(maze.state, columns)
    top, left = (
        max(0, min(row - height // 2, rows - height)),
        max(0, min(column - width // 2, columns - width)),
    )
    text = Text()
    for r in range(top, min(top + height, rows)):
        for c in range(left, min(left + width, columns)):
            tile, state = maze.grid[r, c], r * columns + c
            if state == maze.state:
                text.append("@ ", "bold reverse")
            elif tile == ".":
                text.append(*(("o ", "bold cyan") if state in trail else (". ", "dim")))
            else:
                text.append(
                    "██" if tile == "#" else f"{tile} ", f"bold #{bytes(COLOURS[tile]).hex()}"
                )
        text.append("\n")
    return text


def _court(state: np.ndarray, width: int, height: int) -> Text:
    x, y, _, _, rival, own = state.tolist()
    cells = np.full((height, width + 2), " ")
    heights = 1 - (np.arange(height) + 0.5) / height
    reach = max(pong.REACH, 0.5 / height)
    cells[abs(heights - rival) <= reach, 0] = "█"
    cells[abs(heights - own) <= reach, -1] = "█"
    cells[abs(heights - y).argmin(), 1 + round(x * (width - 1))] = "●"
    edge = "─" * (width + 2)
    return Text("\n".join([edge, *map("".join, cells.tolist()), edge, ""]))


def _bars(agent: Agent, moment: Moment) -> Text:
    text = Text(f"Step {moment.step:,}, return {number(moment.total, 6)}")
    if moment.action is None:
        return text
    shown, names = episode.leading(moment.values), agent.task.action_names
    finite = moment.values[shown][np.isfinite(moment.values[shown])]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    width = max(len(names[action]) for action in shown)
    for action in shown:
        value, legal = moment.values[action], np.isfinite(moment.values[action])
        bar = (
            "█" * round(_BAR * (0.15 + 0.85 * ((value - low) / (high - low) if high > low else 1)))
            if legal
            else ""
        )
        text.append(f"\n{names[action]:>{width}} ")
        text.append(f"{bar:<{_BAR}}", "bold cyan" if action == moment.action else "dim")
        text.append(f" {number(value) if legal else 'not legal'}")
    return text
