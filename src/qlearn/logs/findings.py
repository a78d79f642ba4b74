"""What a policy does with a log, in totals that a run can keep and a report can show."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.logs.estimation import estimate
from qlearn.logs.judging.verdict import CANT_TELL, Estimate
from qlearn.logs.reading.columns import indices
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.rules.simplify import LogRules, Rule, Summary
from qlearn.logs.task import Logged

_MOST_ROWS, _SHUFFLED_ROWS = 200_000, 3000
MOST_FIXED = 20  # actions, the commonest, that are each estimated


class ActionEvidence(NamedTuple):
    """Shares are of all the rows."""

    label: str
    rows: int  # on which the log took it
    recommended: float  # the share on which the policy takes it
    agreed: int  # about how many rows have both
    instead: str | None  # what the policy most often takes in its place


@dataclass(frozen=True)
class Findings:
    steps: int
    log: str  # its fingerprint
    estimate: Estimate
    departs: float  # the share of rows on which the policy takes another action than the log
    actions: list[ActionEvidence]
    importance: dict[str, float]  # the share of its actions that shuffling a column changes
    # A run of an earlier version lacks the rest.
    fixed: Sequence[tuple[str, Estimate]] = ()  # for always taking an action, the best first
    over_fixed: Estimate | None = None  # of the policy, against the best of those
    rules: Summary | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "estimate": Estimate.from_json(data["estimate"]),
            "actions": [ActionEvidence(*each) for each in data["actions"]],
        }
        if "fixed" in data:
            leaves, sql, agreement, *both = data["rules"]
            rules = [Rule(*each) for each in leaves]
            parts["rules"] = Summary(rules, sql, agreement, *map(Estimate.from_json, both))
            parts["fixed"] = [(label, Estimate.from_json(each)) for label, each in data["fixed"]]
            parts["over_fixed"] = Estimate.from_json(data["over_fixed"])
        return cls(**{name: value for name, value in data.items() if name != "departures"} | parts)


def of(agent: AnyAgent) -> Findings:
    """Worked out once for each step that it is asked at, and kept with the run."""
    task = agent.task
    assert isinstance(task, Logged)
    if task.record.findings.get("steps") != agent.steps:
        task.record.findings = asdict(_work_out(agent, task, task.require_data()))
    return Findings.from_json(task.record.findings)


def _work_out(agent: AnyAgent, task: Logged, data: Decisions) -> Findings:
    rng, names = np.random.default_rng(0), task.action_names
    rows = rng.choice(len(data), min(len(data), _MOST_ROWS), replace=False)
    every = indices(data.actions, task.record.actions)[data.action]
    logged, chosen = every[rows], task.choices(agent.policy, data, rows)
    some = rows[:_SHUFFLED_ROWS]
    importance = _importance(
        agent, task, data.read(task.record.encoding.columns, some), task.legal(data, some)
    )
    common = np.argsort(-np.bincount(data.action), kind="stable")[:MOST_FIXED]
    fixed = [(data.actions[i], estimate(data.actions[i], data)) for i in common]
    fixed.sort(key=lambda each: (each[1].verdict == CANT_TELL, -each[1].mean))
    rules = LogRules(agent, task, data, depth=3)
    return Findings(
        steps=agent.steps,
        log=data.fingerprint,
        estimate=rules.full_estimate,
        departs=float((logged != chosen).mean()),
        actions=_evidence(names, every, logged, chosen),
        importance=importance,
        fixed=[(str(label), found) for label, found in fixed],
        over_fixed=estimate(agent, data, against=fixed[0][0]),
        rules=rules.summary(),
    )


def _evidence(
    names: list[str], every: np.ndarray, logged: np.ndarray, chosen: np.ndarray
) -> list[ActionEvidence]:
    """`every` has all the log's actions, and `logged` those of the rows that were sampled."""
    count = len(names)
    changes = np.bincount(logged * count + chosen, minlength=count**2).reshape(count, count)
    others, taken = changes - np.diag(changes.diagonal()), np.bincount(every, minlength=count)
    return [
        ActionEvidence(
            label=name,
            rows=int(taken[i]),
            recommended=float(changes[:, i].sum() / len(logged)),
            agreed=round(changes[i, i] * len(every) / len(logged)),
            instead=names[others[i].argmax()] if others[i].any() else None,
        )
        for i, name in enumerate(names)
    ]


def _importance(
    agent: AnyAgent, task: Logged, values: np.ndarray, legal: np.ndarray | None
) -> dict[str, float]:
    encoding, found = task.record.encoding, {}
    before = task.decide(agent.policy, encoding.leaves(values), legal)
    for i in encoding.read:
        own = values[:, i].copy()
        values[:, i] = np.roll(own, 1)  # the rows are in random order
        found[encoding.columns[i].name] = float(
            (task.decide(agent.policy, encoding.leaves(values), legal) != before).mean()
        )
        values[:, i] = own
    return dict(sorted(found.items(), key=lambda item: -item[1]))
