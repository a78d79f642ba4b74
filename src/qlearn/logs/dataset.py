"""The log that users hold, and what an agent asks of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.arrays import reading
from qlearn.agent.recipe import Recipe
from qlearn.agent.training.log import Log, LogTask
from qlearn.errors import QlearnError
from qlearn.logs import budget, findings
from qlearn.logs.reading.columns import Label
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.roles import Names
from qlearn.logs.task import Logged, encoding_for
from qlearn.tasks.description import TaskDescription

_TABLE_SETTINGS = {
    "steps",
    "seconds",
    "seed",
    "gamma",
    "conservatism",
    "bins",
    "learn_from",
    "budget",
}
_NETWORK_SETTINGS = _TABLE_SETTINGS | {
    *("preset", "learning_rate", "batch_size", "hidden", "double", "dueling", "quantiles"),
    *("prioritized", "n_step", "target_rate", "target_period"),
}
SETTINGS = {True: _TABLE_SETTINGS, False: _NETWORK_SETTINGS}  # that play a part, by `tabular`


class Dataset(Decisions, Log):
    """A table with one row for each decision: a CSV or Parquet file, a pandas or Polars frame, a
    dict of arrays, or a Minari dataset (which needs no keywords).

    Each keyword names a column. `action`, which may be several, and `reward` are needed. The policy
    reads the `observation`, by default all the other columns but for identifiers and times.
    Estimates adjust for every column, so `ignore` those that were filled in after the action.
    `episode` and `time` group and order the rows; with no episode, each row stands alone.
    `terminated` and `truncated` say how an episode ended, `next_observation` what followed a row,
    `mask` which actions were allowed (a column for each, in sorted order), and `propensity` how
    likely the logged action was to be chosen. Episodes of one `group` are not independent. `cost`
    is a dict of what to take off each action's reward.

    `notes` says how the log was read, and `warnings` what looks wrong with it.
    """

    def __init__(
        self,
        source: object,
        *,
        action: Names = None,
        reward: str | None = None,
        observation: Names = None,
        episode: Names = None,
        time: Names = None,
        terminated: str | None = None,
        truncated: str | None = None,
        next_observation: Names = None,
        mask: Names = None,
        propensity: str | None = None,
        group: Names = None,
        ignore: Names = None,
        cost: Mapping[Label | tuple[Label, ...], float] | None = None,
    ) -> None:
        given = {
            "action": action,
            "reward": reward,
            "observation": observation,
            "episode": episode,
            "time": time,
            "terminated": terminated,
            "truncated": truncated,
            "next_observation": next_observation,
            "mask": mask,
            "propensity": propensity,
            "group": group,
            "ignore": ignore,
        }
        super().__init__(source, given, cost)

    def prepare(
        self, kind: type[AnyAgent], settled: Recipe, rules: Mapping[str, object]
    ) -> tuple[LogTask, Recipe]:
        self.require_few_actions()
        given: dict[str, Any] = settled.values()
        if kind.algo not in ("q", "dqn"):
            raise QlearnError(
                f"{kind.__name__} can't learn from a log. Use algo='q' or algo='dqn'."
            )
        if "exploration" in rules or (kind.tabular and rules):
            raise QlearnError(f"{kind.__name__} takes no {', '.join(rules)} on a log. Drop it.")
        for name in sorted(given.keys() - SETTINGS[kind.tabular]):
            if given[name] != getattr(kind.settings_type(), name):
                raise QlearnError(
                    f"{name} plays no part when {kind.__name__} learns from a log. Drop it."
                )
        if isinstance(bins := given.get("bins"), tuple):
            raise QlearnError("For a log, bins is one count for all its columns of numbers.")
        how = given.get("learn_from", "transitions"), given.get("gamma", 1.0)
        task = Logged.of(
            self, encoding_for(self, kind.tabular, *how, np.arange(len(self)), bins), *how
        )
        task.record.shares = budget.shares(given.get("budget"), self.actions)
        cut = {"bins": None} if bins else {}
        return task, settled.with_rows(
            Recipe.of("chosen", f"The log's own {bins} bins stand.", **cut)
        )

    def conclude(self, agent: AnyAgent) -> None:
        findings.of(agent)


def reopen(saved: TaskDescription, source: object, path: Path) -> LogTask:
    """A run's task. `source` is its log again, if given: a Dataset, or a file or a frame to read
    with the run's roles."""
    with reading(path):
        task = Logged.restored(saved)
    if source is not None:
        keywords = task.record.keywords
        task.attach(source if isinstance(source, Dataset) else Dataset(source, **keywords))
    return task
