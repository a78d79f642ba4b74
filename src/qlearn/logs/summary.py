"""The verdict on an agent that learned from a log."""

from dataclasses import dataclass

from qlearn.agent.agent import AnyAgent
from qlearn.logs import findings
from qlearn.logs.findings import Findings
from qlearn.logs.task import Logged, Record


@dataclass(frozen=True)
class LogSummary:
    agent: AnyAgent
    record: Record
    findings: Findings

    @classmethod
    def of(cls, agent: AnyAgent) -> "LogSummary":
        assert isinstance(agent.task, Logged)
        return cls(agent, agent.task.record, findings.of(agent))

    def as_json(self) -> dict[str, object]:
        agent, record = self.agent, self.record
        return {
            "task": agent.task.name,
            "algo": agent.algo,
            "steps": agent.steps,
            "stopped": agent.stopped,
            **self.findings.estimate.as_json(),
            "fixed_actions": {label: each.as_json() for label, each in self.findings.fixed},
            "rules": self.findings.rules and self.findings.rules.as_json(),
            "logged_episodes": record.episodes,
            "logged_steps": record.sketch.rows,
            "departs": self.findings.departs,
            "conservatism": getattr(agent.settings, "conservatism", None),
            "observation": [column.name for column in record.encoding.observed],
            "actions": list(record.actions),
            "notes": agent.notes(),
        }
