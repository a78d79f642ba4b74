"""A log as a table's source: its rows are counted, and the table plans on the counts."""

import numpy as np

from qlearn.agent.position import Position
from qlearn.agent.training.log import LogSource, Transitions
from qlearn.errors import QlearnError
from qlearn.tabular.counts import CountedModel
from qlearn.tabular.learning.learner import TableLearner
from qlearn.tabular.settings import TabularSettings

SWEEPS = 20  # in a round; each updates every pair once
_RARE = 0.25  # of the rows of a state's commonest action
_COMMON = 0.5  # of the rows of the log's commonest action
_ERRORS = 0.7  # for each tenfold conservatism, so that 30 gives about one


class CountedSource(LogSource):
    def __init__(
        self,
        learner: TableLearner,
        log: Transitions,
        settings: TabularSettings,
        position: Position,
        round_updates: int,
    ) -> None:
        self._learner, self._settings, self._position = learner, settings, position
        self._round_updates, table = round_updates, learner.table
        rows = np.concatenate([table.add(*log.leaves(some)) for some in log.blocks()])
        steps = np.flatnonzero(log.is_step)
        if not len(steps):
            raise QlearnError("No row of this log shows what followed it. Check --terminated.")
        goes_on = ~log.terminated[steps]
        pairs = rows[steps] * table.actions + log.action[steps]
        self._model = model = CountedModel()
        # Weights say how a pair's rows are averaged, and leave the count of them as it is.
        weights, visits = (
            log.weight[steps],
            np.bincount(pairs, minlength=len(table) * table.actions),
        )
        weights = weights * (visits[pairs] / np.bincount(pairs, weights)[pairs])
        model.add(pairs, log.reward[steps], goes_on, rows[steps + goes_on], weights)
        self._visits = visits.reshape(len(table), table.actions).astype(float)
        # An action that the log keeps for a few states may be best on average only thanks to them.
        taken = self._visits.sum(axis=0)
        self._common = taken >= _COMMON * taken.max()
        self._offered = _well_supported(model, self._visits, settings.conservatism or 0)
        model.outcomes = model.outcomes.where(self._offered.flat[model.outcomes.pairs])
        self._rewards = model.outcomes.rewards
        # Shrinking draws a lucky value toward the log's own, but never below it. So an action also
        # pays for the standard errors by which it is less sure than its state's commonest.
        errors = np.maximum(self._visits, 1) ** -0.5
        doubt = (errors - errors.min(axis=1, keepdims=True)).flat[model.outcomes.pairs]
        self._doubt = doubt * _ERRORS * np.log10(1 + (settings.conservatism or 0))
        # The log's own value, which a state keeps if the log reaches it and never leaves.
        fading = max(1 - settings.gamma * goes_on.mean(), 1e-3)
        self._usual = float(log.reward[steps].mean() / fading)
        learner.run.largest_reward = abs(log.reward).max()

    def advance(self, steps: int) -> None:
        at, size = self._position, self._round_updates
        rounds = -(-(at.steps + steps) // size) + at.steps // -size  # those that these steps begin
        change = sum(self._plan() for _ in range(rounds))
        at.steps += steps
        self._learner.run.step = at.steps
        self._learner.run.td_error_sum += change * size / SWEEPS

    def _plan(self) -> float:
        """Returns the mean change of a value."""
        table, settings, offered = self._learner.table, self._settings, self._offered
        before = np.where(table.tried(), table.values(), self._usual)
        before[~offered & offered.any(axis=1, keepdims=True)] = -np.inf
        model, q, caution = self._model, before.copy(), settings.conservatism or 0
        model.outcomes = model.outcomes._replace(rewards=self._rewards)
        model.plan(before.copy(), settings.gamma, 0, caution)  # which measures the noise
        model.outcomes = model.outcomes._replace(rewards=self._rewards - model.noise * self._doubt)
        model.plan(q, settings.gamma, SWEEPS * len(model), caution)
        table.set_values(np.where(offered, q, -np.inf))
        table.cells["visits"][: len(table), 0] = self._visits * offered
        table.legal[: len(table)][~offered.any(axis=1)] = self._common
        changes = abs(q[offered] - before[offered])
        self.settled = bool(changes.max() <= 1e-7 * np.median(abs(q[offered])))
        return float(changes.mean())


def _well_supported(model: CountedModel, visits: np.ndarray, conservatism: float) -> np.ndarray:
    """The pairs that may be recommended. A few rows can miss a disaster altogether, so an action
    that the log all but avoided is left out, unless outcomes are so regular that one row will do.
    """
    outcomes = model.outcomes
    pair_visits = visits.flat[outcomes.pairs]
    alike, repeated = (
        np.isclose(outcomes.counts, pair_visits) & (outcomes.squares == 0),
        pair_visits > 1,
    )
    regular = outcomes.counts[alike & repeated].sum() > 0.98 * outcomes.counts[repeated].sum()
    enough = np.minimum(
        0 if regular else conservatism / 3, _RARE * visits.max(axis=1, keepdims=True)
    )
    return (visits > 0) & (visits >= enough)
