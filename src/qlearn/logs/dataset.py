"""The log that users hold, and what an agent asks of it."""

from collections.abc import Mapping

from qlearn.agent.agent import AnyAgent
from qlearn.agent.log import Log, LogTask
from qlearn.agent.settings import Settings
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.roles import Names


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
        from qlearn.logs import selection

        return selection.prepare(self, kind, settings, rules)

    def conclude(self, agent: AnyAgent) -> None:
        from qlearn.logs import findings

        findings.of(agent)


def read_again(task: LogTask, source: object) -> None:
    """Give a loaded run its log: a Dataset, or a file or frame to read with the run's roles."""
    from qlearn.logs.task import Logged

    assert isinstance(task, Logged)
    roles = {role: names for role, names in task.record.roles.items() if names}
    task.attach(source if isinstance(source, Dataset) else Dataset(source, **roles))  # type: ignore[arg-type]
