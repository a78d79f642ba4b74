"""What a policy does with a log, in totals that a run can keep and a report can show."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.logs.estimation import estimate
from qlearn.logs.judging.verdict import Estimate
from qlearn.logs.reading import columns
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged, indices
from qlearn.pages.numbers import number

_MOST_ROWS, _SHUFFLED_ROWS = 200_000, 3000
_SMALLEST_GROUP = 20  # rows; the totals of fewer would be noise, and close to the rows themselves
_GROUPS = 10


class ActionEvidence(NamedTuple):
    """Shares are of all the rows."""

    label: str
    rows: int  # on which the log took it
    recommended: float  # the share on which the policy takes it
    agreed: int  # about how many rows have both
    instead: str | None  # what the policy most often takes in its place


class Departure(NamedTuple):
    """Among the rows with one range or category of one column."""

    column: str
    where: str
    share: float  # of all the rows
    departs: float  # the share of those on which the policy takes another action
    logged: str  # with `recommended`, the commonest change there
    recommended: str


@dataclass(frozen=True)
class Findings:
    steps: int
    log: str  # its fingerprint
    estimate: Estimate
    departs: float  # the share of rows on which the policy takes another action than the log
    actions: list[ActionEvidence]
    departures: list[Departure]
    importance: dict[str, float]  # the share of its actions that shuffling a column changes

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "estimate": Estimate.from_json(data["estimate"]),
            "actions": [ActionEvidence(*each) for each in data["actions"]],
            "departures": [Departure(*each) for each in data["departures"]],
        }
        return cls(**data | parts)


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
    read = task.record.encoding.columns
    values = columns.translate(data.values[rows], data.columns, read)
    importance = _importance(
        agent, task, values[:_SHUFFLED_ROWS], task.legal(data, rows[:_SHUFFLED_ROWS])
    )
    telling = [i for i, column in enumerate(read) if column.name in list(importance)[:8]]
    groups = [
        each for i in telling for each in _groups(read[i], values[:, i], logged, chosen, names)
    ]
    departs = float((logged != chosen).mean())
    # The groups that most clearly depart more often than the rest come first.
    groups.sort(key=lambda group: (departs - group.departs) * group.share**0.5)
    return Findings(
        agent.steps,
        data.fingerprint,
        estimate(agent, data),
        departs,
        _evidence(names, every, logged, chosen),
        groups[:_GROUPS],
        importance,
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
    before = agent.policy.act(encoding.leaves(values), legal)
    for i, column in enumerate(encoding.columns):
        own = values[:, i].copy()
        values[:, i] = np.roll(own, 1)  # the rows are in random order
        found[column.name] = float(
            (agent.policy.act(encoding.leaves(values), legal) != before).mean()
        )
        values[:, i] = own
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _groups(
    column: Column, cells: np.ndarray, logged: np.ndarray, chosen: np.ndarray, names: list[str]
) -> list[Departure]:
    levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    groups = {"missing": np.isnan(cells)}
    if column.kind == "category" or len(levels) <= 8:
        common = levels[np.argsort(-counts)[:30]]
        shown = ["missing" if each is None else str(each) for each in column.shown(common)]
        groups |= {name: cells == level for name, level in zip(shown, common, strict=True)}
    else:
        edges = np.unique(np.nanquantile(cells, [0.25, 0.5, 0.75], method="lower"))
        shown = [number(x) if isinstance(x, int | float) else str(x) for x in column.shown(edges)]
        ranges = [
            f"up to {shown[0]}",
            *map("{} to {}".format, shown, shown[1:]),
            f"over {shown[-1]}",
        ]
        places = np.where(np.isnan(cells), -1, edges.searchsorted(cells))
        groups |= {name: places == i for i, name in enumerate(ranges)}
    found = []
    for where, within in groups.items():
        departing = within & (logged != chosen)
        if within.sum() >= _SMALLEST_GROUP and departing.any():
            pairs, counts = np.unique(
                logged[departing] * len(names) + chosen[departing], return_counts=True
            )
            before, after = divmod(int(pairs[counts.argmax()]), len(names))
            departs = float(departing.sum() / within.sum())
            found.append(
                Departure(
                    column.name, where, float(within.mean()), departs, names[before], names[after]
                )
            )
    return found
