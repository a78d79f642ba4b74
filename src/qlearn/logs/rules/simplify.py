"""`qlearn.simplify`: an agent's policy as a few rules that a person can read."""

import abc
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qlearn.agent.agent import Agent, AnyAgent
from qlearn.agent.settings import whole_number
from qlearn.errors import QlearnError
from qlearn.logs import environments, estimation
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.verdict import Estimate
from qlearn.logs.reading import tables
from qlearn.logs.reading.columns import NOT_LOGGED, Column, Label, indices
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import thinned
from qlearn.logs.rules import tree, wording
from qlearn.logs.scores import Scores
from qlearn.logs.task import Logged, floored, ranking
from qlearn.pages.numbers import number
from qlearn.tasks.observations import read_batch

MOST_DEPTH = 6
_MOST_ROWS = 20_000  # that rules are fitted to, and that one batch of episodes may reach
_WORTH_A_RULE = 0.01  # of what the policy gains over its best fixed action


class Rule(NamedTuple):
    condition: str  # empty if it always holds
    action: Label
    rows: int
    share: float
    gain: float | None = None  # over the log, for each decision there
    margin: float | None = None  # of its 95% interval

    def __str__(self) -> str:
        text = f"If {self.condition}, choose" if self.condition else "Always choose"
        text += f" {self.action}: {self.rows:,} rows ({self.share:.0%})"
        if self.gain is None or self.margin is None:
            return f"{text}."
        return f"{text}, with a gain of {number(self.gain, 3)} ± {number(self.margin, 2)} on each."


class Played(NamedTuple):
    """The mean return of fresh episodes."""

    mean: float
    interval: tuple[float, float]  # 95%

    def as_json(self) -> dict[str, object]:
        return {"mean_return": self.mean, "interval": self.interval}

    def __repr__(self) -> str:
        return "{} (95% interval {} to {})".format(*map(number, (self.mean, *self.interval)))


class Summary(NamedTuple):
    """What a run keeps of its rules."""

    leaves: Sequence[Rule]
    sql: str
    agreement: float
    estimate: Estimate | Played
    full_estimate: Estimate | Played

    def as_json(self) -> dict[str, object]:
        both = {"estimate": self.estimate, "full_estimate": self.full_estimate}
        found = {name: each.as_json() for name, each in both.items()}
        return {
            "rules": [rule._asdict() for rule in self.leaves],
            "sql": self.sql,
            "agreement": self.agreement,
        } | found


class Rules(abc.ABC):
    """`leaves` has each rule, and `agreement` is the share of rows on which they act as the agent
    does. `estimate` is of the rules' own return, and `full_estimate` of the agent's."""

    estimate: Estimate | Played
    full_estimate: Estimate | Played

    def __init__(
        self, agent: AnyAgent, depth: int, columns: Sequence[Column], actions: Sequence[Label]
    ) -> None:
        self.agent, self._depth, self._columns, self._actions = agent, depth, columns, actions

    @abc.abstractmethod
    def act(self, obs: object, mask: object = None) -> Any:
        """The action for a row, or an array of them for a batch, as the agent's `act` gives."""

    def sql(self) -> str:
        """An expression of the columns, whose value is the action."""
        return wording.sql(self._tree, self._columns, self._actions)

    def summary(self) -> Summary:
        return Summary(self.leaves, self.sql(), self.agreement, self.estimate, self.full_estimate)

    def __repr__(self) -> str:
        lines = [
            *map(str, self.leaves),
            f"The rules agree with the policy on {self.agreement:.0%} of rows.",
        ]
        return "\n".join([*lines, f"Rules: {self.estimate}", f"Full policy: {self.full_estimate}"])

    def _grown(self, values: np.ndarray, q: np.ndarray) -> tree.Tree:
        """The tree that gives up least of the agent's own values."""
        regrets = q - q.max(axis=1, keepdims=True)
        least = -_WORTH_A_RULE * regrets.sum(axis=0).max()
        return tree.Grower(values, self._columns, regrets, least=least).grow(self._depth)

    def _fit(self, values: np.ndarray, q: np.ndarray, rows: int) -> None:
        """The `values` are a sample of so many rows."""
        self._tree = self._grown(values, q)
        self.agreement = float((tree.actions(self._tree, values) == q.argmax(axis=1)).mean())
        places, missing = (
            tree.places(self._tree, values),
            np.flatnonzero(np.isnan(values).any(axis=0)),
        )
        self.leaves = [
            Rule(
                wording.condition(path, self._columns, missing),
                self._actions[action],
                round(share * rows),
                share,
            )
            for i, (path, action) in enumerate(tree.leaves(self._tree))
            for share in [float((places == i).mean())]
        ]

    def _choose(
        self, values: np.ndarray, legal: np.ndarray | None, other: tree.Tree | None = None
    ) -> np.ndarray:
        """Where a rule's action is not allowed, the first that is takes its place."""
        chosen = tree.actions(self._tree if other is None else other, values)
        return (
            chosen
            if legal is None
            else np.where(legal[np.arange(len(chosen)), chosen], chosen, legal.argmax(axis=1))
        )


class LogRules(Rules):
    def __init__(self, agent: AnyAgent, task: Logged, data: Decisions, depth: int) -> None:
        super().__init__(agent, depth, task.record.encoding.columns, task.record.actions)
        self._task, self._data, evidence = task, data, Evidence.of(data)
        self._fit(*self._taught(agent, data, evidence.rows), len(data))
        scores = Scores.of(data, agent.settings.gamma)
        places = tree.places(self._tree, data.read(self._columns, evidence.rows))
        for i, action in enumerate(indices([leaf.action for leaf in self.leaves], data.actions)):
            if action != NOT_LOGGED and (inside := (places == i) & scores.known).any():
                gains, units = (
                    scores.advantages[inside, action],
                    evidence.unit[evidence.here[inside]],
                )
                error = np.linalg.norm(np.bincount(units, gains - gains.mean())) / len(gains)
                self.leaves[i] = self.leaves[i]._replace(
                    gain=float(gains.mean()), margin=1.96 * float(error)
                )

    @cached_property
    def estimate(self) -> Estimate:  # type: ignore[override]
        return estimation.estimate(self, self._data)

    @cached_property
    def full_estimate(self) -> Estimate:  # type: ignore[override]
        return estimation.estimate(self.agent, self._data)

    def act(self, obs: object, mask: object = None) -> Any:
        needed = {split.column for path, _ in tree.leaves(self._tree) for split, _ in path}
        values, batched = self._task.values_of(obs, sorted(needed))
        legal = self._task.allowed(obs, mask, len(values), batched)
        return self._task.record.spelled(self._choose(values, legal), batched)

    def probabilities(
        self, data: Decisions, observations: np.ndarray, copy: AnyAgent | None
    ) -> np.ndarray:
        grown = (
            self._grown(*self._taught(copy, data, Evidence.of(data).rows)) if copy else self._tree
        )
        values, legal = data.read(self._columns, observations), self._task.legal(data, observations)
        return self._task.as_logged(self._choose(values, legal, grown), data)

    def _taught(
        self, agent: AnyAgent, data: Decisions, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' values in the columns that an agent reads, and its values of their actions."""
        task, rows = agent.task, rows[thinned(len(rows), _MOST_ROWS)]
        assert isinstance(task, Logged)
        read = [task.record.encoding.columns[i] for i in task.record.encoding.read]
        values = np.where(
            [column in read for column in self._columns], data.read(self._columns, rows), 0
        )
        return values, task.preferences(agent.policy, data, rows) - (task.prices or 0)


class PlayedRules(Rules):
    """They are fitted to the agent's values in the states that its play meets, and then also in
    those that their own play does (Bastani et al., 2018)."""

    def __init__(self, agent: AnyAgent, data: Decisions | None, depth: int) -> None:
        task = agent.task
        if agent.has_memory or any(leaf.text or leaf.sequence for leaf in task.leaves):
            raise QlearnError(
                "Rules read only the numbers of one observation, and this agent needs more."
            )
        if data:
            environments.require_same_numbers(task, data.columns)
        super().__init__(agent, depth, [], environments.labels(task))
        values, taught = [], []
        for turn in range(4):
            log = environments.record(
                agent,
                20,
                0.05 * (not turn),
                agent.settings.seed + 1 + turn,
                self._rule if turn else None,
                _MOST_ROWS // 4,
            )
            table = tables.from_memory(
                {name: x for name, x in log.items() if name.startswith("obs")}
            )
            self._columns = (
                data.columns if data else [Column(name, "number") for name in table.fetchers]
            )
            values.append(
                np.stack([table[name].numbers() for name in table.fetchers], 1, dtype="f4")
            )
            q = ranking(agent.policy, environments.as_leaves(task, values[-1]))
            legal = log["mask"][:, np.argsort(np.argsort(self._actions))] if "mask" in log else True
            taught.append(floored(np.where(legal, q, -np.inf)))
            self._fit(np.concatenate(values), np.concatenate(taught), sum(map(len, values)))
        self.estimate, self.full_estimate = self._played(self._rule), self._played(None)

    def act(self, obs: object, mask: object = None) -> Any:
        task = self.agent.task
        values, batched = self._values(obs)
        mask = task.mask_in(obs) if mask is None else mask
        chosen = self._choose(
            values, None if mask is None else task.actions.read_masks(mask, len(values))
        )
        return task.actions.batch(chosen) if batched else task.actions.value(chosen.item())

    def probabilities(self, data: Decisions, observations: np.ndarray, copy: None) -> np.ndarray:
        environments.require_same_numbers(self.agent.task, data.columns)
        theirs = indices(self._actions, data.actions)[self._choose(data.values[observations], None)]
        return theirs[:, None] == np.arange(len(data.actions))

    def _values(self, obs: object) -> tuple[np.ndarray, bool]:
        leaves, batched = read_batch(self.agent.task.leaves, obs)
        return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves]).astype("f4"), batched

    def _rule(self, obs: object, legal: np.ndarray) -> int:
        return self._choose(self._values(obs)[0], legal[None]).item()

    def _played(self, rule: Any) -> Played:
        from scipy.special import stdtrit

        log = environments.record(self.agent, 100, 0, self.agent.settings.seed, rule, _MOST_ROWS)
        returns = np.bincount(log["episode"], log["reward"])
        margin = stdtrit(len(returns) - 1, 0.975) * returns.std(ddof=1) / math.sqrt(len(returns))
        return Played(
            float(returns.mean()), (float(returns.mean() - margin), float(returns.mean() + margin))
        )


def simplify(agent: AnyAgent, data: Decisions | None = None, depth: int = 3) -> Rules:
    """The tree of at most `depth` questions that comes closest to an agent's policy. Print it, ask
    it with `act`, or take it into a database with `sql`.

    For an agent from a log, the rules are fitted to the rows of `data`, by default that log, and
    are estimated by them. For one from an environment, they are fitted and scored by play there.
    """
    depth = whole_number("depth", depth, MOST_DEPTH)
    if not isinstance(agent, Agent) or not isinstance(data, Decisions | None):
        raise QlearnError(
            "simplify takes an agent, and a qlearn.Dataset or none. qlearn.load opens a run."
        )
    if isinstance(agent.task, Logged):
        return LogRules(agent, agent.task, data or agent.task.require_data(), depth)
    return PlayedRules(agent, data, depth)
