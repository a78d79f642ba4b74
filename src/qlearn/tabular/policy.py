"""Acting with a table."""

import copy
import json
import math
from collections.abc import Hashable
from typing import Self

import numpy as np

from qlearn.agent.arrays import Arrays, fitted
from qlearn.agent.evaluation import greedy
from qlearn.agent.parts import Choice
from qlearn.tabular.table import NO_ROW, Table
from qlearn.tasks.transition import Mask


class TablePolicy:
    """Greedy in a table's values. A state that was never visited has nothing to go by, so it gets
    the action that is best on average."""

    has_memory = False
    memory = None

    def __init__(self, table: Table) -> None:
        self.table = table

    @property
    def needs_mask(self) -> bool:
        return self.table.needs_mask

    @property
    def average(self) -> np.ndarray:
        """Each action's mean value where it was tried. One that never was ranks last."""
        table = self.table
        if table.average is None:
            tried = table.tried()
            counts = tried.sum(axis=0)
            means = np.where(tried, table.values(), 0).sum(axis=0) / np.maximum(counts, 1)
            table.average = np.where(counts > 0, means, np.finfo(float).min)
        return table.average

    def q_values(self, leaves: list[np.ndarray]) -> np.ndarray:
        return self.look_up(self.table.states.indices(leaves))[0]

    def act(self, leaves: list[np.ndarray], legal: np.ndarray | None) -> np.ndarray:
        return greedy(self.preferences(*self.look_up(self.table.states.indices(leaves))), legal)

    def preferences(self, q: np.ndarray, visited: np.ndarray) -> np.ndarray:
        """What the greedy action goes by, for rows of values."""
        if visited.all():
            return q
        return np.where(visited[:, None] | (q == -np.inf), q, self.average)

    def actions(self, legal: np.ndarray | None = None) -> np.ndarray:
        """The greedy action in each row of the table."""
        return greedy(self.preferences(self.table.values(), self.table.visited()), legal)

    def reset(self) -> None:
        """It has no memory."""

    def actor(self, envs: int) -> "TableActor":
        return TableActor(self)

    def choice(self, observation: object, mask: Mask) -> tuple[int, float]:
        """One observation's greedy action, and its value."""
        q, visited = self.look_up(self.table.states.read(observation))
        action = int(greedy(self.preferences(q, visited)[0], mask))
        return action, float(q[0, action]) if visited[0] and q[0, action] > -np.inf else math.nan

    def copy(self) -> Self:
        states = self.table.states  # which never change
        return type(self)(copy.deepcopy(self.table, {id(states): states}))

    def arrays(self) -> Arrays:
        table = self.table
        arrays = {"q": table.values(), "tried": table.tried()}
        arrays["needs_mask"] = np.array(table.needs_mask)
        if table.texts:
            listed = json.dumps(list(table.texts.items())).encode()
            arrays["texts"] = np.frombuffer(listed, np.uint8)
        return arrays if table.dense else arrays | {"states": table.indices}

    def restore(self, arrays: Arrays) -> None:
        table, rows = self.table, np.arange(len(self.table))
        if "states" in arrays:
            states = arrays["states"]
            like = np.empty((len(states), len(table.states.sizes)), np.int64)
            rows = table.add(fitted(states, like, "states"))
        shape = len(rows), table.actions
        table.set_values(fitted(arrays["q"], np.empty(shape), "q"), rows)
        table.inherited[rows] &= fitted(arrays["tried"], np.empty(shape, bool), "tried")
        table.needs_mask = bool(arrays["needs_mask"])
        if "texts" in arrays:
            table.texts = dict(json.loads(arrays["texts"].tobytes()))

    def look_up(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each state's values, and whether it was visited."""
        table = self.table
        rows = table.find(indices)
        q, visited = table.values(rows), table.visited(rows)
        if table.tiles:
            return q.mean(axis=1), visited.max(axis=1)
        if not table.dense:
            q[rows == NO_ROW], visited[rows == NO_ROW] = table.initial, False
        return q, visited


class TableActor:
    """Remembers each answer, since the table stands still while it is evaluated."""

    def __init__(self, policy: TablePolicy) -> None:
        self._policy, self._key = policy, policy.table.states.quick_key()
        self._answers: dict[Hashable, tuple[int, float]] = {}

    def __call__(
        self, envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        actions, values = zip(*map(self._answer, observations, masks), strict=True)
        return Choice(actions, values)

    def _answer(self, observation: object, mask: Mask) -> tuple[int, float]:
        try:
            key = self._key(observation), None if mask is None else mask.tobytes()
            if key in self._answers:
                return self._answers[key]
        except (LookupError, TypeError, ValueError):  # the full check says what is wrong
            return self._policy.choice(observation, mask)
        return self._answers.setdefault(key, self._policy.choice(observation, mask))
