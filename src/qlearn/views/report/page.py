"""What goes into a run's report."""

import base64
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from qlearn import learners
from qlearn.agent.agent import Agent, AnyAgent
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.recipe import Recipe
from qlearn.agent.training.log import LogTask
from qlearn.errors import QlearnError
from qlearn.pages import page
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding, Stat
from qlearn.pages.paths import without_folders
from qlearn.summary import Summary
from qlearn.tasks.secrets import redact
from qlearn.views import commands, destination
from qlearn.views.grids.map import Map
from qlearn.views.learning import curves, scores
from qlearn.views.play import film
from qlearn.views.report import tables
from qlearn.views.report.diagnosis import diagnose

NAME = "report.html"
_LAST_EPISODES = 100


@dataclasses.dataclass
class Parts:
    """What the page shows of a run's result. It leaves out whatever is empty."""

    stats: list[Stat]
    findings: list[Finding]
    notes: Sequence[str] = ()
    summary: Summary | None = None
    estimate: tuple[float, float] | None = None
    shares: Sequence[tuple[str, float]] = ()
    film: dict[str, object] | None = None
    world: Map | None = None
    map: dict[str, object] | None = None
    still: str | None = None  # the address of a picture, for a grid too large for the map
    table: tables.QTable | None = None
    log: str | None = None


def report(
    run: AnyAgent | str | os.PathLike,
    path: str | os.PathLike | None = None,
    *,
    baseline: object = None,
) -> Path:
    """Write the report of an agent or a run folder, by default as report.html in that folder.
    A `baseline` replaces the agent's own. Returns where it went."""
    if isinstance(run, Agent):
        return write(run, path or (run.folder.shown if run.folder else Path()) / NAME, baseline)[0]
    if not isinstance(run, str | os.PathLike):
        raise QlearnError(f"A report is of an agent or a run folder, not of {run!r:.60}.")
    with learners.load(run) as agent:
        return write(agent, path or Path(run, NAME), baseline)[0]


def write(
    agent: AnyAgent, path: str | os.PathLike, baseline: object = None
) -> tuple[Path, list[Finding]]:
    """Also returns the page's warnings."""
    destination.require_free(path)
    parts = _of_log(agent) if isinstance(agent.task, LogTask) else _of_play(agent, baseline)
    lines, command_notes = commands.repeat(agent)
    html = page.render(
        __package__,
        "report.html",
        title=f"{agent.title} on {agent.task.name}",
        agent=agent,
        steps_taken=scores.steps_taken(agent),
        charts=curves.charts(agent, parts.summary),
        settings=_settings(agent),
        commands=lines,
        command_notes=command_notes,
        maze_file=_maze_file(agent),
        **vars(parts),
    )
    return destination.write(path, html.encode(errors="replace")), parts.findings


def _of_log(agent: AnyAgent) -> Parts:
    from qlearn.views.report import log

    section = log.section(agent)
    return Parts(section.stats, section.findings, log=section.html)


def _of_play(agent: AnyAgent, baseline: object) -> Parts:
    (summary, absent), table = scores.assess(agent, baseline), tables.table_of(agent)
    parts = Parts(
        _stats(summary) if summary else _stats_of_training(agent), diagnose(agent, summary)
    )
    if absent:
        text = f"So this page has no fresh score, random play or animation. {absent}"
        parts.findings.insert(0, Finding("The task wasn't at hand.", without_folders(redact(text))))
    if summary is None:
        parts.notes, parts.table = agent.notes(), tables.of_table(table) if table else None
        return parts
    exact = summary.exact
    world = parts.world = Map.of(agent.eval_task) if exact else None
    parts.summary, parts.estimate = summary, _estimate(summary)
    parts.notes = _routes(summary) + scores.notes(summary)
    parts.shares = scores.action_shares(agent, summary.score)
    if not (world and world.maze):  # whose map plays the route itself
        parts.film = film.film_data(agent)
    if exact and world and world.grid.tiles.size <= tables.MOST_TILES:
        parts.map = tables.map_data(agent, world, exact, scores.first_right(summary))
    elif world:
        from qlearn.views import plots

        parts.still = plots.as_address(plots.values(agent))
    if exact and (world or not table):
        parts.table = tables.of_model(agent, exact, world)
    elif table:
        parts.table = tables.of_table(table)
    return parts


def _stats(summary: Summary) -> list[Stat]:
    score, baseline, exact = summary.score, summary.score.baseline, summary.exact
    agent = summary.agent
    where = "" if agent.eval_task is agent.task else f", on {agent.eval_task.name}"
    stats = [
        Stat("Score", number(score.mean), score.basis + where),
        Stat(scores.baseline_label(score), number(baseline.mean), _count(baseline)),
    ]
    if exact:
        best = number(exact.optimum.start_value, 5)
        stats += [
            Stat("Optimal play", number(exact.optimal_score.mean), exact.optimal_score.basis),
            Stat("Exact value", number(exact.policy_value, 5), f"of an optimal {best}, discounted"),
        ]
    return stats + scores.figures(score)


def _stats_of_training(agent: AnyAgent) -> list[Stat]:
    """Where there is no environment to play in. Evaluations during training picked the policy,
    so none of them is shown as its score."""
    returns, count = agent.episode_log.rows["return"], agent.episode_log.count
    if not len(returns):
        return []
    some = min(_LAST_EPISODES, -(-len(returns) // 4))
    note = f"the mean of {some:,} episodes, with exploration"
    note += ", for the first player in self-play" * agent.task.game
    return [
        Stat("Return late in training", number(returns[-some:].mean()), note),
        Stat("Return early in training", number(returns[:some].mean()), note),
        Stat("Training episodes", f"{count:,}"),
    ]


def _count(played: Evaluation) -> str:
    return f"{len(played.returns):,} episodes" if len(played.returns) > 1 else "one episode"


def _estimate(summary: Summary) -> tuple[float, float]:
    """The value predicted at the start, and the discounted return from there."""
    if summary.exact and (model := summary.agent.eval_task.model):
        return float(model.starts @ summary.exact.q.max(axis=1)), summary.exact.policy_value
    return summary.score.predicted, summary.score.discounted_return


def _routes(summary: Summary) -> list[str]:
    exact, maze = summary.exact, summary.agent.eval_task.maze
    if not (maze and exact and exact.route and exact.best_route):
        return []
    ours, best = (scores.describe_route(maze, each) for each in (exact.route, exact.best_route))
    return [
        f"The route {ours}.",
        "No route is better." if ours == best else f"The best route {best}.",
        *scores.route_notes(summary),
    ]


def _settings(agent: AnyAgent) -> Recipe:
    return agent.recipe.with_rows(
        Recipe.of("given", "It is your own code.", **agent.recorded_rules)
    )


def _maze_file(agent: AnyAgent) -> str | None:
    text = agent.task.description.maze
    if not text or len(text) > 2 * tables.MOST_TILES:
        return None
    return "data:text/plain;base64," + base64.b64encode(text.encode()).decode()
