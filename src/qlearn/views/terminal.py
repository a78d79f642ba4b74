"""A run's result as text for a terminal."""

import numpy as np
from rich.text import Text

from qlearn.learners import NAMES
from qlearn.summary import Summary
from qlearn.tasks.maze import USUAL_GOLD, Maze, Route

ARROWS = "↑↓←→"
_STYLES = {"A": "bold blue", "F": "green", "G": "bold yellow", "H": "red", "L": "magenta"}
_WIDEST = 100  # tiles; a larger maze is left to the report
_ENDINGS = {
    "gold": "ends on gold",
    "hurdle": "ends on a hurdle",
    "lost": "ends lost",
    "loop": "circles and never ends",
}


def maze_picture(maze: Maze, policy: np.ndarray, route: Route) -> Text:
    """Each tile's letter and the policy's arrow. The route's arrows are doubled, so that it shows
    without colour too."""
    on_route = {tuple(tile) for tile in route.tiles}
    picture = Text(no_wrap=True)
    for (row, column), tile in np.ndenumerate(maze.grid):
        state, taken = row * maze.grid.shape[1] + column, (row, column) in on_route
        arrow = ("⇑⇓⇐⇒" if taken else ARROWS)[policy[state]]
        text = ("" if tile == "." else tile) + (arrow if maze.model.legal[state].any() else "")
        style = _STYLES.get(tile, "bold cyan" if taken else "dim")
        picture.append("███" if tile == "#" else f"{text:>2} ", style + " reverse" * taken)
        if column == maze.grid.shape[1] - 1:
            picture.append("\n")
    return picture


def can_draw(maze: Maze, columns: int) -> bool:
    return max(maze.grid.shape) <= _WIDEST and 3 * maze.grid.shape[1] <= columns


def describe_route(route: Route) -> str:
    steps = len(route.tiles) - 1
    if route.ends_on == "loop":
        return _ENDINGS["loop"]
    walk = f"{steps:,} step{'s' * (steps != 1)}"
    points = f"{route.points:,.10g} point{'s' * (route.points != 1)}"
    return f"{_ENDINGS[route.ends_on]} after {walk}, for {points}"


def maze_notes(maze: Maze, best: Route) -> list[str]:
    notes = []
    steps = len(best.tiles) - 1
    if best.ends_on == "gold" and steps > maze.shortest:
        notes.append(f"The best route takes {steps:,} steps; the shortest takes {maze.shortest:,}.")
    if maze.gold_was_raised:
        notes.append(f"Gold was raised to {maze.gold:,g}: {USUAL_GOLD:g} isn't worth this walk.")
    return notes


def result_lines(summary: Summary, reason: str | None = None) -> list[tuple[str, str]]:
    """Labelled lines. `reason` is why the learner was picked."""
    agent, exact = summary.agent, summary.exact
    learner = f"{NAMES[agent.algo]} on {agent.task.name}" + (f", since {reason}" if reason else "")
    steps = f"{agent.steps:,}" + (f" ({agent.stopped})" if agent.stopped else "")
    lines = [("Learner", learner), ("Steps", steps)]
    maze = agent.eval_task.maze
    if maze and exact and exact.route and exact.best_route:
        lines.append(("Route", describe_route(exact.route)))
        lines.append(("Best route", describe_route(exact.best_route)))
        lines += [("", note) for note in maze_notes(maze, exact.best_route)]
    lines.append(("Score", repr(summary.score)))
    for name, value in summary.score.figures.items():
        lines.append((name.replace("_", " ").capitalize(), f"{value:.4g}"))
    if exact:
        lines.append(("Optimal play", f"{exact.optimal_score.mean:.5g}"))
    lines.append(("Random play", f"{summary.random.mean:.5g}"))
    if exact:
        values = f"{exact.policy_value:.6g} of an optimal {exact.optimum.start_value:.6g}"
        lines.append(("Exact value", f"{values}, discounted by {agent.settings.gamma:.12g}"))
    elif summary.score.interval[0] <= summary.random.mean:
        lines.append(("", "This is no better than random play. Try more steps."))
    return lines
