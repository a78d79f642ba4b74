"""A log as a task: what a run keeps of it, and the parts that learn from its rows."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NoReturn, Self

import numpy as np
from gymnasium import spaces

from qlearn.agent.agent import AnyAgent
from qlearn.agent.parts import Evaluator, Learner, Policy, Source
from qlearn.agent.position import Plan, Position
from qlearn.agent.training.log import Log, LogSource, LogTask, Transitions
from qlearn.errors import QlearnError
from qlearn.logs.encoding import Coding, Encoding
from qlearn.logs.evaluator import HeldOutEvaluator
from qlearn.logs.judging import features, folds
from qlearn.logs.judging.evidence import Evidence, Value
from qlearn.logs.judging.sketch import Hashes, Sketch
from qlearn.logs.reading import columns
from qlearn.logs.reading.cells import folded
from qlearn.logs.reading.columns import Column, Label
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT
from qlearn.logs.transitions import NOT_LOGGED, Layout, Support, lay_out
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

_MOST_ROUNDS = 100  # of a table
_BATCH = 16_384
_FEWEST_HELD_OUT = 25  # rows


@dataclass
class Record:
    """What a run keeps of its log: names, categories and totals, and no rows."""

    encoding: Encoding
    actions: Sequence[Label]
    roles: dict[str, Sequence[str]]
    sketch: Sketch
    episodes: int
    mean_return: float
    updates: int  # of a network's schedules; of a table, those of one round
    notes: list[str]
    warnings: list[str]
    kept_at: int = 0  # the step of the policy that acts; 0 if that is the latest
    findings: dict[str, Any] = field(default_factory=dict)  # JSON; see `findings.py`

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        found = [
            Column(**each | {"categories": tuple(each["categories"])})
            for each in data["encoding"]["columns"]
        ]
        codings = [Coding(**each) for each in data["encoding"]["codings"]]
        encoding = Encoding(found, codings, data["encoding"]["tabular"])
        return replace(cls(**data), encoding=encoding, sketch=Sketch(**data["sketch"]))


class Logged(LogTask):
    """`data` is None in a run that was loaded without its log."""

    def __init__(self, name: str, record: Record, data: Decisions | None, masked: bool) -> None:
        names = [str(label) for label in record.actions]
        choices = spaces.Discrete(len(names))
        plain = Task.of_spaces(record.encoding.space, choices, name, names, masked)
        super().__init__(replace(plain.description, kind="log"))
        self.record, self.data, self.labels = record, data, np.array(record.actions)
        self.warnings, self.notes = record.warnings, [*record.warnings, *record.notes]
        self._split: tuple[np.ndarray, np.ndarray | None] | None = None
        self._support: Support | None = None
        self._evaluator: HeldOutEvaluator | None = None
        length = record.updates * (_MOST_ROUNDS if record.encoding.tabular else 1)
        first = record.updates if record.encoding.tabular else max(1, length // 24)
        self.plan = Plan(stride=1, schedule_length=length, cap=length, first_evaluation=first)

    @classmethod
    def of(cls, data: Decisions, encoding: Encoding, actions: Sequence[Label] = ()) -> Self:
        actions = actions or data.actions
        roles = asdict(data.roles) | {"observation": [column.name for column in encoding.columns]}
        record = Record(
            encoding=encoding,
            actions=actions,
            roles=roles,
            sketch=Sketch.of(hashes(data, encoding.columns, actions)),
            episodes=data.episodes.count,
            mean_return=float(data.returns.mean()),
            updates=_updates(data, encoding),
            notes=list(data.notes),
            warnings=list(data.warnings),
        )
        return cls(data.name, record, data, masked=data.legal is not None)

    @classmethod
    def restored(cls, saved: TaskDescription) -> Self:
        return cls(saved.name, Record.from_json(saved.log or {}), None, saved.masked)

    def attach(self, data: object) -> None:
        """Give a loaded run its log again."""
        record = self.record
        if not isinstance(data, Decisions) or not record.sketch.is_same(
            hashes(data, record.encoding.columns, record.actions)
        ):
            raise QlearnError(
                f"This run learned from {self.name}, and this is not that log. Give the same rows "
                "and roles, or begin a new run from it with start_from."
            )
        self.data = data

    def on(self, data: Decisions, rows: np.ndarray, held_out: np.ndarray | None = None) -> Self:
        """The same columns and actions, with other rows to learn from."""
        other = copy.copy(self)
        other.record, other.data, other._split = replace(self.record), data, (rows, held_out)
        other._evaluator = None
        vars(other).pop("evidence", None)
        return other

    @property
    def description(self) -> TaskDescription:
        kept = asdict(replace(self.record, kept_at=self.kept_at))
        return replace(self._description, log=kept)

    @property
    def kept_at(self) -> int:
        return self._evaluator.kept_at if self._evaluator else self.record.kept_at

    @cached_property
    def fingerprint(self) -> str | None:
        return self.data.fingerprint if self.data else None

    def require_data(self) -> Decisions:
        if self.data is None:
            raise QlearnError(
                f"This needs the log, {self.name}, and a run keeps none of its rows. Name the file "
                "again with --task (or give qlearn.load the Dataset as task=)."
            )
        return self.data

    @property
    def env(self) -> NoReturn:
        raise QlearnError(
            f"This needs an environment, and the run learned from a log, {self.name}. To see what "
            "it does and earns, use qlearn report, qlearn act or qlearn estimate."
        )

    def with_actions(self, bins: int | None = None, factored: bool | None = None) -> Self:
        return self  # a log's actions are its labels

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        encoding = self.record.encoding
        values, batched = columns.read_observations(encoding.columns, observation)
        return encoding.leaves(values), batched

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        leaves, batched = self.read(observation)
        if mask is None and self.record.roles["mask"]:
            mask = columns.read_mask(self.record.roles["mask"], observation, batched)
        legal = None if mask is None else self.actions.read_masks(mask, len(leaves[0]))
        chosen = self.labels[policy.act(leaves, legal)]
        return chosen if batched else chosen[0].item()

    def before_saving(self, agent: AnyAgent) -> None:
        if isinstance(self.data, Log) and agent.steps:
            self.data.conclude(agent)

    def split(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows to learn from, and any that are held out. A table learns from all, since it
        has no moment to stop at."""
        if self._split is None:
            data = self.require_data()
            self._split = np.arange(len(data)), None
            if not self.record.encoding.tabular:
                dealt = folds.Folds(data)
                if len(held_out := dealt.inside(0)) >= _FEWEST_HELD_OUT:
                    self._split = dealt.outside(0), held_out
        return self._split

    def replay_size(self) -> int:
        """Room for the rows to learn from. Logs of about one size share their compiled code."""
        size = len(self._layout().observations)
        return size if size > 2**20 else max(2**16, 1 << size.bit_length())

    @cached_property
    def evidence(self) -> Evidence | None:
        data, held_out = self.require_data(), self.split()[1]
        return None if held_out is None else Evidence(data, held_out, seed=0, choosing=True)

    def make_parts(self, agent: AnyAgent, learner: Learner) -> tuple[Source, Evaluator]:
        transitions, evidence = self._transitions(), self.evidence
        parts: tuple[Any, Transitions, Any, Position] = (
            learner,
            transitions,
            agent.settings,
            agent.position,
        )
        source: LogSource
        if agent.tabular:  # neither learner waits for the other's compiler to load
            from qlearn.tabular.log import CountedSource

            source = CountedSource(*parts, self.record.updates)
        else:
            from qlearn.deep.sources.log import ReplaySource

            source = ReplaySource(*parts)
        judge = None if evidence is None else partial(self.value, evidence=evidence)
        self._evaluator = HeldOutEvaluator(
            learner, agent.position, agent.policy, judge, lambda: source.settled
        )
        return source, self._evaluator

    def choices(self, policy: Policy, data: Decisions, observations: np.ndarray) -> np.ndarray:
        """The index of the policy's action, among the run's, at each of a log's observations."""
        found = []
        for some in np.array_split(observations, math.ceil(len(observations) / _BATCH)):
            found.append(policy.act(self._leaves(data, some), self.legal(data, some)))
        return np.concatenate(found)

    def value(self, policy: Policy, evidence: Evidence) -> Value:
        data = evidence.data
        chosen = indices(self.record.actions, data.actions)[
            self.choices(policy, data, evidence.observations)
        ]
        return evidence.value((chosen[:, None] == np.arange(len(data.actions))).astype(np.float32))

    def _leaves(self, data: Decisions, observations: np.ndarray) -> list[np.ndarray]:
        encoding = self.record.encoding
        return encoding.leaves(
            columns.translate(data.values[observations], data.columns, encoding.columns)
        )

    def legal(self, data: Decisions, observations: np.ndarray) -> np.ndarray | None:
        if data.legal is None:
            return None
        theirs = indices(self.record.actions, data.actions)
        legal = data.legal[observations.clip(max=len(data) - 1)][:, theirs] & (theirs != NOT_LOGGED)
        legal[(observations >= len(data)) | ~legal.any(axis=1)] = True  # no row gives their mask
        return legal

    @property
    def support(self) -> Support:
        if self._support is None or self._support.data is not self.data:
            self._support = Support(self.require_data())
        return self._support

    def _layout(self) -> Layout:
        data = self.require_data()
        support = None if self.record.encoding.tabular else self.support
        return lay_out(data, self.split()[0], indices(data.actions, self.record.actions), support)

    def _transitions(self) -> Transitions:
        data, (observations, *steps) = self.require_data(), self._layout()
        legal = self.legal(data, observations)
        return Transitions(lambda some: self._leaves(data, observations[some]), legal, *steps)


def indices(labels: Sequence[object], among: Sequence[Label]) -> np.ndarray:
    """Where each label stands among others, or NOT_LOGGED. 5, 5.0 and "5" are one label."""

    def key(label: object) -> str:
        whole = isinstance(label, float | np.floating | bool | np.bool_) and label % 1 == 0
        return folded(str(int(label) if whole else label))  # type: ignore[call-overload]

    places = {key(label): i for i, label in enumerate(among)}
    return np.array([places.get(key(label), NOT_LOGGED) for label in labels], np.int32)


def hashes(data: Decisions, read: Sequence[Column], actions: Sequence[Label]) -> Hashes:
    values = columns.translate(data.values, data.columns, read)
    return Hashes.of(data, values, indices(data.actions, actions)[data.action])


def _updates(data: Decisions, encoding: Encoding) -> int:
    if encoding.tabular:
        from qlearn.tabular.log import SWEEPS

        some = slice(0, len(data), -(-len(data) // 1_000_000))
        values = columns.translate(data.values[some], data.columns, encoding.columns)
        pairs = np.column_stack([*encoding.leaves(values), data.action[some]]).astype(np.float32)
        return SWEEPS * len(np.unique(features.hashes(pairs)))
    # About ten passes over the rows, and time for values to travel along an episode.
    goes_on = np.count_nonzero(data.episodes.next != NO_NEXT) / len(data)
    wanted = np.clip(len(data) / 12, 1000, 15_000) + 150 * goes_on / max(1 - goes_on, 0.01)
    # But a network would learn a thin log's noise by heart, and held-out rows are too few to tell.
    return int(min(wanted, max(0.75 * len(data), 1000 if goes_on else 300)))
