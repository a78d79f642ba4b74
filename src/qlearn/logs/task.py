"""A log as a task: what a run keeps of it, and the parts that learn from its rows."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from gymnasium import spaces

from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import greedy
from qlearn.agent.parts import Evaluator, Learner, Policy, Source
from qlearn.agent.position import Plan, Position
from qlearn.agent.training.log import Log, LogSource, LogTask, Transitions
from qlearn.errors import QlearnError
from qlearn.logs import budget, transitions
from qlearn.logs.encoding import Coding, Encoding
from qlearn.logs.evaluator import HeldOutEvaluator, Score
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.reading import rows as asked
from qlearn.logs.reading.columns import NOT_LOGGED, Column, Label, indices, translate
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import thinned
from qlearn.logs.scores import Scores
from qlearn.logs.sketch import Hashes, Sketch
from qlearn.logs.transitions import Layout, Steps
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

_MOST_ROUNDS = 100  # of a table
_BATCH = 16_384
_FEWEST_HELD_OUT = 25  # rows
_CLEARLY = 1e-6  # the p-value below which a policy reads a part of the past


@dataclass
class Record:
    """What a run keeps of its log: names, categories and totals, and no rows."""

    encoding: Encoding
    actions: Sequence[Label]
    roles: dict[str, Sequence[str]]
    sketch: Sketch
    episodes: int
    mean_return: float
    updates: int  # of a network's schedules; of a table, those of one round. The recipe says
    notes: list[str]
    warnings: list[str]
    kept_at: int = 0  # the step of the policy that acts; 0 if that is the latest
    findings: dict[str, Any] = field(default_factory=dict)  # JSON; see `findings.py`
    learn_from: str = "transitions"
    gamma: float = 1  # of the scores
    parts: Sequence[Sequence[Label]] = ()  # of each action, if it has several columns
    cost: Sequence[tuple[Label, float]] = ()
    shares: Sequence[float] = ()  # the budget of each action
    prices: Sequence[float] = ()  # that keep the policy within those

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        found = [
            Column(**each | {"categories": tuple(each["categories"])})
            for each in data["encoding"]["columns"]
        ]
        codings = [Coding(**each) for each in data["encoding"]["codings"]]
        encoding = Encoding(found, codings, data["encoding"]["tabular"])
        return replace(cls(**data), encoding=encoding, sketch=Sketch(**data["sketch"]))

    @property
    def keywords(self) -> dict[str, Any]:
        """That read another log as this one was read."""
        roles = {
            role: names for role, names in self.roles.items() if names or role == "observation"
        }
        return roles | {"cost": dict(self.cost)}

    def spelled(self, chosen: np.ndarray, batched: bool) -> Any:
        """Actions as the log spells them. One of several columns is a tuple."""
        labels = (
            np.fromiter(map(tuple, self.parts), object) if self.parts else np.array(self.actions)
        )
        return labels[chosen] if batched else labels[chosen].tolist()[0]


class Logged(LogTask):
    """`data` is None in a run that was loaded without its log."""

    def __init__(self, name: str, record: Record, data: Decisions | None, masked: bool) -> None:
        names = [str(label) for label in record.actions]
        choices = spaces.Discrete(len(names))
        plain = Task.of_spaces(record.encoding.space, choices, name, names, masked)
        super().__init__(replace(plain.description, kind="log"))
        self.record, self.data, self.labels = record, data, np.array(record.actions)
        self.warnings, self.notes = record.warnings, [*record.warnings, *record.notes]
        self.copies: dict[tuple[int, str], Any] = {}  # for cross-fitting, by step and log
        self._rows: np.ndarray | None = None  # of a copy
        self._evaluator: HeldOutEvaluator | None = None
        self._priced_at = -1

    @classmethod
    def of(
        cls,
        data: Decisions,
        encoding: Encoding,
        learn_from: str,
        gamma: float,
        actions: Sequence[Label] = (),
    ) -> Self:
        actions = actions or data.actions
        parts = dict(zip(data.actions, data.action_parts, strict=True))
        record = Record(
            encoding=encoding,
            actions=actions,
            roles=asdict(data.roles) | {"observation": [c.name for c in encoding.observed]},
            sketch=Sketch.of(hashes(data, encoding, actions)),
            episodes=data.episodes.count,
            mean_return=float(data.returns.mean()),
            updates=0,
            notes=list(data.notes),
            warnings=list(data.warnings),
            learn_from=learn_from,
            gamma=gamma,
            parts=[parts.get(label, [label]) for label in actions] * (len(data.roles.action) > 1),
            cost=list(data.cost.items()),
        )
        return cls(data.name, record, data, masked=data.legal is not None)

    @classmethod
    def restored(cls, saved: TaskDescription) -> Self:
        return cls(saved.name, Record.from_json(saved.log or {}), None, saved.masked)

    def attach(self, data: object) -> None:
        """Give a loaded run its log again."""
        record = self.record
        if not isinstance(data, Decisions) or not record.sketch.is_same(
            hashes(data, record.encoding, record.actions)
        ):
            raise QlearnError(
                f"This run learned from {self.name}, and this is not that log. Give the same rows "
                "and roles, or begin a new run from it with start_from."
            )
        self.data = data

    def on(self, data: Decisions, rows: np.ndarray) -> Self:
        """A copy that learns from other rows, and so finds its own columns and rules in them."""
        record = replace(self.record, findings={}, prices=())
        if record.learn_from != "transitions" and data.columns == record.encoding.observed:
            fitted = encoding_for(
                data, record.encoding.tabular, record.learn_from, record.gamma, rows
            )
            record.encoding = (
                fitted if record.learn_from == "rules" or not fitted.tabular else record.encoding
            )
        other = type(self)(self.name, record, data, masked=data.legal is not None)
        other._rows = rows
        return other

    def plan_for(self, agent: AnyAgent) -> Plan:
        updates, tabular = self.record.updates, self.record.encoding.tabular
        length = updates * (_MOST_ROUNDS if tabular else 1)
        first = updates if tabular else max(1, length // 24)
        return Plan(stride=1, schedule_length=length, cap=length, first_evaluation=first)

    @property
    def description(self) -> TaskDescription:
        kept = asdict(replace(self.record, kept_at=self.kept_at, prices=self.prices))
        return replace(self._description, log=kept)

    @property
    def kept_at(self) -> int:
        return self._evaluator.kept_at if self._evaluator else self.record.kept_at

    @property
    def prices(self) -> Sequence[float]:
        """For the policy that acts now."""
        if self.record.shares and self._evaluator:
            policy, steps = self._evaluator.acting
            if steps != self._priced_at:
                self.record.prices, self._priced_at = self._prices_for(policy), steps
        return self.record.prices

    def _prices_for(self, policy: Policy) -> Sequence[float]:
        if not self.record.shares:
            return ()
        data = self.require_data()
        return budget.prices(self.preferences(policy, data, thinned(len(data))), self.record.shares)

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

    def values_of(self, observation: object, needed: Sequence[int]) -> tuple[np.ndarray, bool]:
        """Some of the columns of what `act` is given, and whether that is a batch."""
        columns, roles = self.record.encoding.columns, self.record.roles
        history = [name for role in asked.HISTORY for name in roles[role]] * any(
            c.past for c in columns
        )
        table, batched = asked.as_table(columns, observation, history)
        return asked.read(columns, needed, table, roles), batched

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        values, batched = self.values_of(observation, self.record.encoding.read)
        return self.record.encoding.leaves(values), batched

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        leaves, batched = self.read(observation)
        legal = self.allowed(observation, mask, len(leaves[0]), batched)
        return self.record.spelled(self.decide(policy, leaves, legal), batched)

    def allowed(
        self, observation: object, mask: object, rows: int, batched: bool
    ) -> np.ndarray | None:
        if mask is None and self.record.roles["mask"]:
            mask = asked.read_mask(self.record.roles["mask"], observation, batched)
        return None if mask is None else self.actions.read_masks(mask, rows)

    def decide(
        self,
        policy: Policy,
        leaves: list[np.ndarray],
        legal: np.ndarray | None,
        prices: Sequence[float] | None = None,
    ) -> np.ndarray:
        if not (prices := self.prices if prices is None else prices):
            return policy.act(leaves, legal)
        return greedy(ranking(policy, leaves) - prices, legal)

    def before_saving(self, agent: AnyAgent) -> None:
        if isinstance(self.data, Log) and agent.steps:
            self.data.conclude(agent)

    @cached_property
    def split(self) -> tuple[np.ndarray, bool]:
        """The rows to learn from, and whether the first fold is held out. A table learns from all,
        since it has no moment to stop at."""
        if self._rows is not None:
            return self._rows, False
        data = self.require_data()
        if not self.record.encoding.tabular and self.record.learn_from != "rules":
            others = Evidence.of(data).outside(0)
            if len(data) - len(others) >= _FEWEST_HELD_OUT:
                return others, True
        return np.arange(len(data)), False

    def make_parts(self, agent: AnyAgent, learner: Learner) -> tuple[Source, Evaluator]:
        data, (observations, forgets, *steps) = self.require_data(), self.layout()

        def leaves(some: slice) -> list[np.ndarray]:
            return self.leaves_at(data, observations[some], forgets[some])

        log = Transitions(leaves, self.legal(data, observations), *steps)
        parts: tuple[Any, Transitions, Any, Position] = learner, log, agent.settings, agent.position
        source: LogSource
        if agent.tabular:  # neither learner waits for the other's compiler to load
            from qlearn.tabular.log import CountedSource

            source = CountedSource(*parts, self.record.updates)
        else:
            from qlearn.deep.sources.log import ReplaySource

            source = ReplaySource(*parts)

        def judge(policy: Policy) -> Score:
            evidence = Evidence.of(data)
            chosen = self.choices(policy, data, evidence.observations, self._prices_for(policy))
            return Score.of(evidence.held_out(self.as_logged(chosen, data)), evidence.logged)

        self._evaluator = HeldOutEvaluator(
            learner,
            agent.position,
            agent.policy,
            judge if self.split[1] else None,
            lambda: source.settled,
        )
        return source, self._evaluator

    def choices(
        self,
        policy: Policy,
        data: Decisions,
        observations: np.ndarray,
        prices: Sequence[float] | None = None,
    ) -> np.ndarray:
        """The index of the policy's action, among the run's, at each of a log's observations."""
        return np.concatenate(
            [
                self.decide(policy, self.leaves_at(data, some), self.legal(data, some), prices)
                for some in _batches(observations)
            ]
        )

    def preferences(self, policy: Policy, data: Decisions, observations: np.ndarray) -> np.ndarray:
        """Finite values to choose by, in which an action that is out of the question comes last."""
        q = np.concatenate(
            [ranking(policy, self.leaves_at(data, x)) for x in _batches(observations)]
        )
        legal = self.legal(data, observations)
        return floored(q if legal is None else np.where(legal, q, -np.inf))

    def as_logged(self, chosen: np.ndarray, data: Decisions) -> np.ndarray:
        """Choices as the probabilities of a log's own actions."""
        theirs = indices(self.record.actions, data.actions)[chosen]
        return (theirs[:, None] == np.arange(len(data.actions))).astype(np.float32)

    def leaves_at(
        self, data: Decisions, observations: np.ndarray, forgets: np.ndarray | None = None
    ) -> list[np.ndarray]:
        encoding = self.record.encoding
        values = data.read(encoding.columns, observations)
        for cells, column in zip(values.T, encoding.columns, strict=True):
            if column.past and forgets is not None:
                cells[forgets] = 0 if column.kind == "category" else np.nan
        return encoding.leaves(values)

    def legal(self, data: Decisions, observations: np.ndarray) -> np.ndarray | None:
        if data.legal is None:
            return None
        theirs = indices(self.record.actions, data.actions)
        legal = data.legal[observations.clip(max=len(data) - 1)][:, theirs] & (theirs != NOT_LOGGED)
        legal[(observations >= len(data)) | ~legal.any(axis=1)] = True  # no row gives their mask
        return legal

    def layout(self) -> Layout:
        data, rows, record = self.require_data(), self.split[0], self.record
        read = [record.encoding.columns[i] for i in record.encoding.read]
        tabular = record.encoding.tabular
        if record.learn_from == "rules":
            steps = transitions.of_rules(Scores.of(data, record.gamma), rows)
        else:
            steps = Steps.of(data, rows)
            if record.learn_from == "scores":
                steps = transitions.of_scores(Scores.of(data, record.gamma), rows)
            usual = steps
            steps = transitions.weighted(data, steps, read, tabular)
            if not tabular:
                steps = steps.then(transitions.penalties(data, usual))
        if any(column.past for column in read):
            some = steps.at(thinned(len(steps.rows), len(steps.rows) // (1 if tabular else 8)))
            steps = steps.then(some._replace(forgets=~some.forgets))
        return transitions.lay_out(data, steps, indices(data.actions, record.actions))


def encoding_for(
    data: Decisions,
    tabular: bool,
    learn_from: str,
    gamma: float,
    rows: np.ndarray,
    bins: int | None = None,
) -> Encoding:
    """With just the columns that a learner needs, for what it is to learn from."""
    if learn_from == "rules":
        splits = Scores.of(data, gamma).splits(rows)
        return Encoding.fit(data, tabular, splits, edges=splits)
    if learn_from == "scores" and not tabular:
        return Encoding.fit(data, tabular, Scores.of(data, gamma).modifiers(rows) or data.columns)
    return Encoding.fit(
        data, tabular, [*data.columns, *telling_past(data) * (learn_from == "transitions")], bins
    )


def telling_past(data: Decisions) -> list[Column]:
    """The parts of the past that clearly bear on outcomes, or on what is left of a few stages."""
    evidence, episodes = Evidence.of(data), data.episodes
    stages = episodes.timed and len(episodes.horizon) <= 12 and evidence.moved
    return [c for c in data.past if evidence.telling[c] < _CLEARLY or (stages and c.name == "step")]


def ranking(policy: Policy, leaves: list[np.ndarray]) -> np.ndarray:
    """The values that the greedy action goes by. A table has others for a state it never met."""
    table: Any = policy
    if hasattr(policy, "table"):
        return table.preferences(*table.look_up(table.table.states.indices(leaves)))
    return policy.q_values(leaves)


def floored(q: np.ndarray) -> np.ndarray:
    """With a value well below the others in place of minus infinity."""
    known = (q := q.astype(float)) > -1e300
    gaps = (q - np.where(known, q, -np.inf).max(axis=1, keepdims=True, initial=-1e300))[known]
    return np.where(known, q, q.max(axis=1, keepdims=True) + 2 * (gaps.min(initial=0) or -1))


def hashes(data: Decisions, encoding: Encoding, actions: Sequence[Label]) -> Hashes:
    values = translate(data.values, data.columns, encoding.observed)
    return Hashes.of(data, values, indices(data.actions, actions)[data.action])


def _batches(observations: np.ndarray) -> list[np.ndarray]:
    return np.array_split(observations, math.ceil(len(observations) / _BATCH))
