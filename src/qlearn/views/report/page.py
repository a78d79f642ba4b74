"""A run as one HTML page."""

import base64
import dataclasses
import os
from pathlib import Path
from typing import Any

from qlearn import learners
from qlearn.agent.agent import Agent
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.settings import to_text
from qlearn.errors import QlearnError
from qlearn.pages import page
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding
from qlearn.views import files, terminal
from qlearn.views.grids.grid import Grid, grid_of
from qlearn.views.learning.curves import column, curves
from qlearn.views.learning.scores import EPISODES, Verdict, action_shares, judge
from qlearn.views.play import film
from qlearn.views.report import tables
from qlearn.views.report.diagnosis import diagnose
from qlearn.views.report.recipe import recipe

NAME = "report.html"


def report(run: Agent | str | os.PathLike, path: str | os.PathLike | None = None) -> Path:
    """Write the report of an agent or a run folder, by default as report.html in that folder.
    Returns where it went."""
    if isinstance(run, Agent):
        agent, folder = run, run.folder.shown if run.folder else Path()
    elif isinstance(run, str | os.PathLike):
        agent, folder = learners.load(run), Path(run)
    else:
        raise QlearnError(f"A report is of an agent or a run folder, not of {run!r:.60}.")
    return write(agent, folder / NAME if path is None else path)[0]


def write(agent: Agent, path: str | os.PathLike) -> tuple[Path, list[Finding]]:
    """Also returns the page's warnings."""
    files.require_free(path)
    verdict = judge(agent)
    findings = _gaps(verdict) + diagnose(agent, verdict)
    grid = grid_of(agent.eval_task) if verdict.exact else None
    is_maze = grid is not None and grid.maze is not None  # whose map plays the route itself
    commands, notes = recipe(agent)
    html = page.render(
        __package__,
        "report.html",
        title=f"{learners.NAMES[agent.algo]} on {agent.task.name}",
        agent=agent,
        verdict=verdict,
        stats=_stats(agent, verdict),
        routes=_routes(agent, verdict),
        findings=findings,
        charts=curves(agent, verdict),
        shares=action_shares(agent, verdict.score.action_counts) if verdict.score else [],
        estimate=_estimate(agent, verdict),
        film=None if verdict.absent or is_maze else film.film_data(agent),
        settings=_settings(agent),
        commands=commands,
        notes=notes,
        maze_file=_maze_file(agent),
        **_table_views(agent, verdict, grid),
    )
    return files.write(path, html), findings


def _gaps(verdict: Verdict) -> list[Finding]:
    if verdict.absent:
        text = f"So this page has no fresh score, random play or animation. {verdict.absent}"
        return [Finding("The task wasn't at hand.", text)]
    if verdict.score is None:
        text = "An episode takes longer than a report may. For a fresh score, run qlearn eval."
        return [Finding("The task is too slow to score here.", text)]
    return []


def _stats(agent: Agent, verdict: Verdict) -> list[tuple[str, str, str]]:
    """The headline figures: a label, a value and a note for each."""
    score, random, exact = verdict.score, verdict.random, verdict.exact
    if score is None:
        kept = {
            "score": "Last score in training",
            "policy_value": "Last exact value in training",
            "train_return": "Last training return, with exploration",
        }
        lines = [line for pair in kept.items() if (line := column(agent, *pair)).x]
        return [(line.label, number(line.y[-1]), f"at step {line.x[-1]:,}") for line in lines]
    count = len(score.returns)
    note = f"{_interval(score)}, " * (count > 1) + _episodes(score)
    note += f", {score.cut_off:,} cut off at {score.cap:,} steps" * bool(score.cut_off)
    note += f" (qlearn eval plays {EPISODES})" * (count < EPISODES)
    stats = [("Score", number(score.mean), note)]
    if random:
        stats.append(("Random play", number(random.mean), _episodes(random)))
    else:
        stats.append(("Random play", "unknown", "too slow to play here; qlearn eval has it"))
    if exact:
        best = number(exact.optimum.start_value, 5)
        stats += [
            ("Optimal play", number(exact.optimal_score.mean), _interval(exact.optimal_score)),
            ("Exact value", number(exact.policy_value, 5), f"of an optimal {best}, discounted"),
        ]
    figures = score.figures.items()
    return stats + [(name.replace("_", " ").capitalize(), number(x), "") for name, x in figures]


def _interval(played: Evaluation) -> str:
    return "95% interval " + " to ".join(map(number, played.interval))


def _episodes(played: Evaluation) -> str:
    return f"{len(played.returns):,} episodes" if len(played.returns) > 1 else "one episode"


def _estimate(agent: Agent, verdict: Verdict) -> tuple[float, float] | None:
    """The value predicted at the start, and the discounted return earned from there."""
    if verdict.exact and (model := agent.eval_task.model):
        return float(model.starts @ verdict.exact.q.max(axis=1)), verdict.exact.policy_value
    return (verdict.score.predicted, verdict.score.earned) if verdict.score else None


def _routes(agent: Agent, verdict: Verdict) -> list[str]:
    exact = verdict.exact
    if not (exact and exact.route and exact.best_route and (maze := agent.eval_task.maze)):
        return []
    ours, best = map(terminal.describe_route, (exact.route, exact.best_route))
    return [
        f"The route {ours}.",
        "No route is better." if ours == best else f"The best route {best}.",
        *terminal.maze_notes(maze, exact.best_route),
    ]


def _table_views(agent: Any, verdict: Verdict, grid: Grid | None) -> dict[str, Any]:
    views: dict[str, Any] = {"grid": grid, "map": None, "still": None, "table": None}
    q = verdict.exact.q if verdict.exact else agent.q_table if agent.algo == "q" else None
    if q is None:
        return views
    if grid and grid.letters.size <= tables.MOST_TILES:
        views["map"] = tables.map_data(agent, grid, q)
    elif grid:
        from qlearn.views import plots

        views["still"] = plots.as_address(plots.values(agent))
    return views | {"table": tables.q_table(agent, grid, q)}


def _settings(agent: Agent) -> list[tuple[str, str, bool, str]]:
    """Each setting's name and value, whether the user gave it, and what it means."""
    rows = []
    for field in dataclasses.fields(agent.settings):
        value, about = getattr(agent.settings, field.name), field.metadata["about"]
        if value is None:
            value, about = "not set", f"{about} Unless set: {field.metadata['usual']}."
        text = value if isinstance(value, str) else to_text(value)
        rows.append((field.name, text, field.name in agent.given, about.replace("`", "")))
    return rows


def _maze_file(agent: Agent) -> str | None:
    text = agent.task.description.maze
    if not text or len(text) > 2 * tables.MOST_TILES:
        return None
    return "data:text/plain;base64," + base64.b64encode(text.encode()).decode()
