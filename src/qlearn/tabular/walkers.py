"""The two sources of a table's experience: a known model, and a Python environment."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from qlearn.agent import evaluation, interrupts
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.seeds import Stream, derive
from qlearn.tabular import kernel
from qlearn.tabular.table import Table
from qlearn.tasks.model import Model
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

# Episodes that begin anywhere need not be long, and short ones can't get stuck in a corner.
RANDOM_START_STEPS = 8


class ModelWalker:
    """Samples the model inside the compiled loop."""

    def __init__(self, model: Model, table: Table, time_limit: int | None, anywhere: bool) -> None:
        self._model, self._table = model, table
        self._starts, self._sums = _starts(model)
        self._longest = time_limit or 2**62
        if anywhere:
            found = kernel.reachable(model.outcomes, self._starts, model.states)
            self._starts, self._sums = np.flatnonzero(found), np.empty(0)
            self._longest = RANDOM_START_STEPS

    def advance(self, clock: np.ndarray, count: int) -> None:
        table, episodes = self._table, (self._starts, self._sums, self._longest)
        _, planes, actions = table.cells.shape
        unrolled = (0,) * actions if planes == 2 and actions <= 8 else ()
        outcomes = self._model.outcomes
        kernel.learn_on_model(table.cells, table.legal, clock, outcomes, *episodes, count, unrolled)

    def abandon_episode(self, clock: np.ndarray) -> None:
        """Nothing to do: the clock holds the whole episode."""


class EnvironmentWalker:
    """Steps the real environment, with one compiled call for each step."""

    def __init__(self, task: Task, table: Table, seed: int) -> None:
        self._stepper = Stepper(task.env, task.actions)
        self._table, self._seed = table, seed
        self._seeded = False
        self._key = table.states.quick_key()
        self._rows: dict[Hashable, int] = {}

    def advance(self, clock: np.ndarray, count: int) -> None:
        try:
            self._walk(clock, count)
        except BaseException as error:
            self._stepper.blame(error, int(clock[kernel.STEP]) + 1)
            self.abandon_episode(clock)
            raise

    def abandon_episode(self, clock: np.ndarray) -> None:
        clock[[kernel.STATE, kernel.AGE, kernel.RETURN]] = kernel.NO_STATE, 0, 0
        self._seeded = False

    def row(self, observation: Any, add: bool = True) -> int:
        """The observation's row. Without `add`, -1 where it has none."""
        try:
            key = self._key(observation)
            if key in self._rows:
                return self._rows[key]
        except (LookupError, TypeError, ValueError):
            key = None  # the full check says what is wrong, or reads an unusual form
        table = self._table
        digits = table.states.digits([part.read(observation)[None] for part in table.states.leaves])
        row = table.add(digits[0]) if add else int(table.find(digits)[0])
        if key is not None and row >= 0:
            self._rows[key] = row
        return row

    def _walk(self, clock: np.ndarray, count: int) -> None:
        # This loop is the whole cost of learning on a Python environment, hence the locals.
        stepper, table, rows, key = self._stepper, self._table, self._rows, self._key
        step, learn = stepper.step, kernel.learn
        action = -1 if clock[kernel.STATE] == kernel.NO_STATE else int(clock[kernel.ACTION])
        for _ in range(count):
            if action < 0:
                action = self._begin(clock)
            observation, reward, terminated, truncated = step(action)
            try:
                row = rows[key(observation)]
            except (LookupError, TypeError, ValueError):
                row = self.row(observation)
            if stepper.mask is not None and not terminated:
                table.legal[row] = stepper.mask
            action = learn(
                table.cells, table.legal, clock, reward, row, bool(terminated), bool(truncated)
            )

    def _begin(self, clock: np.ndarray) -> int:
        stepper, table = self._stepper, self._table
        step = int(clock[kernel.STEP])
        seed = None if self._seeded else derive(self._seed, Stream.ENVIRONMENT, step)
        row = self.row(stepper.reset(seed))
        self._seeded = True
        if stepper.mask is not None:
            table.legal[row] = stepper.mask
        return kernel.choose(table.cells, table.legal, clock, row)


def play_model(
    task: Task, q: np.ndarray | None, episodes: int, *, seed: int, gamma: float, cap: int
) -> Evaluation:
    """Evaluate the greedy policy of `q`, or random play, by sampling the task's model."""
    model = task.model
    assert model is not None
    allowed, best = model.legal, np.zeros(model.states)
    if q is not None:
        policy = evaluation.greedy(q, model.legal)
        allowed, best = policy[:, None] == np.arange(q.shape[1]), q[np.arange(len(q)), policy]
    longest = min(cap, task.time_limit or cap)
    rows, counts = np.zeros((episodes, 5)), np.zeros(allowed.shape[1], np.int64)
    batch, starts = max(1, 10**7 // longest), _starts(model)
    for first in range(0, episodes, batch):
        interrupts.check()
        key, some = float(derive(seed, first)), rows[first : first + batch]
        kernel.play_on_model(allowed, model.outcomes, *starts, key, gamma, longest, some, counts)
    rows[:, evaluation.PREDICTED] = best[rows[:, evaluation.PREDICTED].astype(int)]
    by_task = longest == task.time_limit
    rows[:, evaluation.ENDING] *= evaluation.TRUNCATED if by_task else evaluation.CAPPED
    return Evaluation(rows, counts, cap)


def _starts(model: Model) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(model.starts)
    return starts, np.cumsum(model.starts[starts])
