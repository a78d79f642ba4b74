"""What fresh episodes show of an agent, in the words that the terminal and the report share."""

import math
from typing import NamedTuple

from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import RANDOM_PLAY, Evaluation, Mean
from qlearn.agent.scoring import games
from qlearn.errors import QlearnError
from qlearn.pages.numbers import number
from qlearn.pages.parts import Stat
from qlearn.summary import Summary, summarise
from qlearn.tasks.maze import USUAL_GOLD, Maze, Route
from qlearn.views.play import episode

_MOST_INFO = 8
_ENDINGS = {"G": "ends on gold", "H": "ends on a hurdle", "L": "ends lost"}


class Assessed(NamedTuple):
    summary: Summary | None
    absent: str = ""  # why there is none, where the user could fix that


def assess(agent: AnyAgent, baseline: object = None) -> Assessed:
    if not agent.eval_task.has_environment:
        return Assessed(None)
    try:
        _ = agent.eval_task.env
    except QlearnError as error:
        return Assessed(None, str(error))
    return Assessed(summarise(agent, baseline=baseline))


def is_optimal(summary: Summary) -> bool:
    exact = summary.exact
    return exact is not None and math.isclose(
        exact.policy_value, exact.optimum.start_value, rel_tol=1e-6, abs_tol=1e-12
    )


def is_like_random(summary: Summary) -> bool:
    """Where even the optimum is no better than random play, that is no fault of the agent's."""
    score = summary.score
    is_behind = score.baseline_name == RANDOM_PLAY and score.verdict in ("worse", "no different")
    return is_behind and not is_optimal(summary)


def baseline_label(score: Evaluation) -> str:
    return "Random play" if score.baseline_name == RANDOM_PLAY else "Baseline"


def steps_taken(agent: AnyAgent) -> str:
    """To follow the count of the steps that were learned from."""
    total = agent.environment_steps
    return f"; {total:,} in all, with evaluation" * (total > agent.steps)


def figures(score: Evaluation) -> list[Stat]:
    """Beside the return: a game's outcomes by seat, the task's own figures, and its `info`."""
    left, stats = dict(score.figures), []
    for seat in games.SEATS:
        if f"wins_{seat}" in left:
            won, drawn, lost = (left.pop(f"{kind}_{seat}") for kind in ("wins", "draws", "losses"))
            note = f"{drawn:.1%} drawn, {lost:.1%} lost"
            stats.append(Stat(f"Moving {seat}", f"{won:.1%} won", note))
    stats += [Stat(name.replace("_", " ").capitalize(), number(x)) for name, x in left.items()]
    names = list(score.infos | score.baseline.infos)
    for name in names[:_MOST_INFO]:
        mean, gain = score.info_mean(name), score.info_gains.get(name)
        count = f"{mean.episodes:,} of {len(score.returns):,}"
        note = f"{_interval(mean)}, in the last info of {count} episodes"
        if gain:
            note += f"; minus {score.baseline_name}, {number(gain.value)} ({_interval(gain)})"
        stats.append(Stat(name, "-" if math.isnan(mean.value) else number(mean.value), note))
    if more := len(names[_MOST_INFO:]):
        stats.append(Stat("In info", f"{more:,} more", "which --json and .info give"))
    return stats


def _interval(mean: Mean) -> str:
    ends = mean.interval
    return f"95% interval {number(ends[0])} to {number(ends[1])}" if ends else "no interval"


def notes(summary: Summary) -> list[str]:
    agent, share = summary.agent, summary.score.unvisited_share
    found = agent.notes()
    if agent.task.game:
        found.append(
            f"These games are against {'your opponent' if agent.opponent else 'random play'}."
        )
    if share:
        found.append(
            f"{number(100 * share, 2)}% of these steps were in states that training never visited, "
            "where it takes the action that is best on average."
        )
    return found


def action_shares(agent: AnyAgent, score: Evaluation) -> list[tuple[str, float]]:
    """Of the steps. With factored actions, each step takes one choice in every dimension."""
    counts, actions = score.action_counts, agent.eval_task.actions
    shares = counts * len(actions.dimensions) / max(counts.sum(), 1)
    shown = episode.leading(counts, episode.MOST_ON_A_PAGE * (2 if actions.factored else 1))
    found = [(agent.eval_task.action_names[action], float(shares[action])) for action in shown]
    if len(shown) < len(counts) and not actions.factored:
        found.append((f"{len(counts) - len(shown):,} more", max(0, 1 - shares[shown].sum())))
    return found


def describe_route(maze: Maze, route: Route) -> str:
    if route.ends_on == "loop":
        return "circles and never ends"
    steps = len(route.tiles) - 1
    walk = f"{steps:,} step{'s' * (steps != 1)}"
    points = f"{route.points:,.10g} point{'s' * (route.points != 1)}"
    tile = str(maze.grid[tuple(route.tiles[-1])])
    return f"{_ENDINGS.get(tile, f'ends on {tile}')} after {walk}, for {points}"


def maze_notes(maze: Maze, best: Route) -> list[str]:
    found = []
    steps = len(best.tiles) - 1
    if best.ends_on == "gold" and steps > maze.shortest:
        found.append(f"The best route takes {steps:,} steps; the shortest takes {maze.shortest:,}.")
    if maze.gold_was_raised:
        found.append(f"Gold was raised to {maze.gold:,g}: {USUAL_GOLD:g} isn't worth this walk.")
    return found


def first_right(summary: Summary) -> int | None:
    """The step of the first evaluation at which a maze's route was a best one, if it is now."""
    exact = summary.exact
    if not (exact and exact.route and exact.best_route) or exact.best_route.ends_on == "loop":
        return None
    best = exact.best_route.points
    rows = [
        row
        for row in summary.agent.metrics
        if math.isclose(row.get("route_points", math.nan), best)
    ]
    is_right = exact.route.ends_on != "loop" and math.isclose(exact.route.points, best)
    return int(rows[0]["steps"]) if rows and is_right else None


def route_notes(summary: Summary) -> list[str]:
    exact, maze = summary.exact, summary.agent.eval_task.maze
    if not (maze and exact and exact.best_route):
        return []
    step = first_right(summary)
    first = [f"The route was first right at step {step:,}."] if step else []
    return first + maze_notes(maze, exact.best_route)
