"""An episode played in the terminal."""

import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from qlearn.agent.agent import AnyAgent
from qlearn.pages.numbers import number
from qlearn.tasks.builtin import pong
from qlearn.tasks.compiled import CompiledEnv
from qlearn.views.grids import text as grid_text
from qlearn.views.grids.map import Map
from qlearn.views.play import episode
from qlearn.views.play.episode import Moment

_BAR = 24  # characters


def play(agent: AnyAgent, console: Console) -> Moment:
    """Animate a greedy episode, and return its last moment. Where the console is no terminal,
    only the end is drawn."""
    with episode.environment(agent) as env:
        # Below the scene are a line for each action and a few more.
        height = max(
            5, console.height - min(agent.eval_task.actions.width, episode.MOST_ACTIONS) - 4
        )
        scene, rate = _scene(agent, env, console.width, height)
        with Live(console=console, auto_refresh=False) as live:
            for moment in episode.moments(agent, env):
                due = time.perf_counter() + 1 / rate
                if moment.chosen and not console.is_terminal:
                    scene(moment)  # a maze keeps its trail
                    continue
                live.update(scene(moment) + _bars(agent, moment), refresh=True)
                time.sleep(max(0, due - time.perf_counter()) * console.is_terminal)
    if not console.is_terminal:
        console.line()
    return moment


def _scene(
    agent: AnyAgent, env: gym.Env, width: int, height: int
) -> tuple[Callable[[Moment], Text], float]:
    """A function that draws a moment, and how many to show a second."""
    world, inner = Map.of(agent.eval_task), env.unwrapped
    if world and len(world.grid.layers) == 1:
        trail: set[int] = set()

        def grid(moment: Moment) -> Text:
            trail.add(state := np.asarray(moment.observation).item())
            return grid_text.position_picture(world, state, trail, width, height)

        return grid, max(6, sum(world.grid.shape) / 15)
    if isinstance(inner, CompiledEnv) and isinstance(inner.functional, pong.Pong):
        return lambda _: _court(inner.state, min(width - 4, 50), min(height - 2, 20)), 30

    def observation(moment: Moment) -> Text:
        return Text(f"Observes {episode.describe(moment.observation)}\n")

    return observation, episode.frame_rate(env)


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


def _bars(agent: AnyAgent, moment: Moment) -> Text:
    text = Text(f"Step {moment.step:,}, return {number(moment.total, 6)}")
    text.append(", the opponent's turn" * moment.is_opponents)
    if not moment.chosen:
        return text
    ranks = moment.values.copy()
    ranks[moment.chosen] = np.inf
    shown, names = episode.leading(ranks), agent.eval_task.action_names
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
        text.append(f"{bar:<{_BAR}}", "bold cyan" if action in moment.chosen else "dim")
        text.append(f" {number(value) if legal else 'not legal'}")
    return text
