"""The log that users hold, and what an agent asks of it."""

from collections.abc import Mapping
from pathlib import Path

from qlearn.agent.agent import AnyAgent
from qlearn.agent.arrays import reading
from qlearn.agent.settings import Settings
from qlearn.agent.training.log import Log, LogTask
from qlearn.logs import findings, selection
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.roles import Names
from qlearn.logs.task import Logged
from qlearn.tasks.description import TaskDescription


class Dataset(Decisions, Log):
    """A table with one row for each decision: a CSV or Parquet file, a pandas or Polars frame, a
    dict of arrays, or a Minari dataset (which needs no keywords).

    Each keyword names a column. `action` and `reward` are needed. `observation` is by default all
    the other columns, but for identifiers and times. `episode` and `time` group and order the rows;
    with no episode, each row stands alone. `terminated` and `truncated` say how an episode ended,
    `next_observation` what followed a row, `mask` which actions were allowed (a column for each,
    in sorted order), and `propensity` how likely the logged action was to be chosen.

    `notes` says how the log was read, and `warnings` what looks wrong with it.
    """

    def __init__(
        self,
        source: object,
        *,
        action: str | None = None,
        reward: str | None = None,
        observation: Names = None,
        episode: Names = None,
        time: Names = None,
        terminated: str | None = None,
        truncated: str | None = None,
        next_observation: Names = None,
        mask: Names = None,
        propensity: str | None = None,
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
        }
        super().__init__(source, given)

    def prepare(
        self, kind: type[AnyAgent], settings: Settings, rules: Mapping[str, object]
    ) -> tuple[LogTask, Settings]:
        return selection.prepare(self, kind, settings, rules)

    def conclude(self, agent: AnyAgent) -> None:
        findings.of(agent)


def reopen(saved: TaskDescription, source: object, path: Path) -> LogTask:
    """A run's task. `source` is its log again, if given: a Dataset, or a file or a frame to read
    with the run's roles."""
    with reading(path):
        task = Logged.restored(saved)
    if source is not None:
        roles = {role: names for role, names in task.record.roles.items() if names}
        task.attach(source if isinstance(source, Dataset) else Dataset(source, **roles))  # type: ignore[arg-type]
    return task
