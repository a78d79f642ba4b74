"""The learning curves of several runs, side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from qlearn.agent.agent import Agent, AnyAgent
from qlearn.agent.metrics import Row
from qlearn.agent.runs import saving
from qlearn.agent.runs.run import RunFolder
from qlearn.agent.settings import whole_number
from qlearn.errors import QlearnError, nearest
from qlearn.pages.charts import Chart, Line
from qlearn.studies import statistics, variants
from qlearn.studies.trial import CURVES

if TYPE_CHECKING:
    from qlearn.studies.comparison import Comparison
    from qlearn.studies.tune import Tuning

Agents: TypeAlias = AnyAgent | Iterable[AnyAgent]
Source: TypeAlias = "Agents | Mapping[str, Agents] | Comparison | Tuning"

_OF_EPISODES = {"return": "Return in training", "length": "Steps in the episode"}
_SCORES = {name: label for name, (_, label) in CURVES.items()}


class Record(NamedTuple):
    """What one run measured as it learned."""

    metrics: list[Row]
    episodes: np.ndarray
    tabular: bool


def chart(source: Source, by: str, of: str | None, smooth: int) -> Chart:
    if by not in ("step", "episode"):
        raise QlearnError(f'by must be "step" or "episode", not {by!r:.60}.')
    smooth, groups = whole_number("smooth", smooth, 10**9), _groups(source)
    runs = [run for group in groups.values() for run in group]
    columns = [{name for row in run.metrics for name in row} for run in runs]
    shared = set.intersection(*columns) if by == "step" else set()
    of = of or next((name for name in _SCORES if name in shared), "return")
    if of not in {*shared, *_OF_EPISODES}:
        known = [*_OF_EPISODES, *sorted(shared)]
        raise QlearnError(f"By {by}, of must be one of {', '.join(known)}.{nearest(of, known)}")
    lines = [_line(label, group, by, of, smooth) for label, group in groups.items()]
    log_x = of not in _OF_EPISODES and all(run.tabular for run in runs)
    y_label = (_OF_EPISODES | _SCORES).get(of, of)
    return Chart("", y_label, lines, x_label=f"{by.capitalize()}s", log_x=log_x)


def _line(label: str, runs: list[Record], by: str, of: str, smooth: int) -> Line:
    if of not in _OF_EPISODES:
        pairs = [[(row["steps"], row[of]) for row in run.metrics if of in row] for run in runs]
        columns = map(np.transpose, pairs)
        return statistics.by_step(label, [_smoothed(x, y, smooth).T for x, y in columns])
    if not all(len(run.episodes) for run in runs):
        raise QlearnError(f"A run of {label} has no episodes yet. Let it learn for more steps.")
    if not all(any("train_return" in row for row in run.metrics) for run in runs):
        raise QlearnError(
            f"{label} learned from exploring starts, whose short episodes say nothing of the task. "
            'Train with episodes= or preset="textbook", or plot by step.'
        )
    x = "episode" if by == "episode" else "steps"
    points = [_smoothed(run.episodes[x], run.episodes[of], smooth) for run in runs]
    if by == "episode":
        return statistics.by_episode(label, points)
    return statistics.by_step(label, [each.T for each in points])


def _smoothed(x: np.ndarray, y: np.ndarray, window: int) -> np.ndarray:
    """A row of x, and one of the mean of each y and those just before it."""
    if window == 1:
        return np.array([x, y], float)
    sums, ends = np.cumsum([0.0, *y]), np.arange(1, len(y) + 1)
    starts = np.maximum(ends - window, 0)
    return np.array([x, (sums[ends] - sums[starts]) / (ends - starts)])


def _groups(source: object) -> dict[str, list[Record]]:
    from qlearn.studies.comparison import Comparison

    source = getattr(source, "comparison", source)
    if isinstance(source, Comparison):
        groups = {
            variant.label: [
                _saved(RunFolder(source.folder / trial.name), trial.tabular)
                for trial, outcome in variant.trials
                if not outcome.error
            ]
            for variant in source.variants
            if variant.finished
        }
    else:
        named = source if isinstance(source, Mapping) else _labelled(_agents(source))
        groups = {
            str(label): [Record(a.metrics, a.episode_log.rows, a.tabular) for a in _agents(agents)]
            for label, agents in named.items()
        }
    if not groups:
        raise QlearnError("There is no finished run to plot.")
    return groups


def _saved(folder: RunFolder, tabular: bool) -> Record:
    stored = folder.read()
    return Record(stored.metrics, saving.read_episodes(stored.checkpoint).rows, tabular)


def _agents(given: object) -> list[AnyAgent]:
    listed = list(given) if isinstance(given, Iterable) else [given]
    agents = [each for each in listed if isinstance(each, Agent)]
    if not agents or len(agents) < len(listed):
        raise QlearnError(f"Curves are of agents or a comparison, not of {given!r:.60}.")
    return agents


def _labelled(agents: list[AnyAgent]) -> dict[str, list[AnyAgent]]:
    """Each by its learner, and by whatever sets it apart from the others but its seed."""
    described = [
        {"task": agent.task.name, **agent.given, **agent.recorded_rules, "seed": None}
        | agent.rule_options
        | variants.flattened({"task_args": agent.task.description.arguments})
        for agent in agents
    ]
    words = [variants.label({name: each[name]}) for each in described for name in each]
    groups = defaultdict(list)
    for agent, each in zip(agents, described, strict=True):
        own = [variants.label({name: value}) for name, value in each.items()]
        apart = [word for word in own if words.count(word) < len(agents)]
        groups[" ".join([agent.title, *apart])].append(agent)
    return groups
