"""What an estimate takes as a row's state, and the models of what the log's actions do there."""

from functools import cached_property

import numpy as np

from qlearn.logs.judging import models
from qlearn.logs.judging.folds import Sample
from qlearn.logs.reading import statistics
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import binned, distinct, novelty, numbered, p_value, residuals

TELLS = 0.002  # the p-value below which a column counts


class States(Sample):
    """A sample of a log's rows with all that was known before each action, or else with the past
    and the columns that are `present`. Its models are cross-fitted when first needed."""

    def __init__(self, data: Decisions, present: list[Column] | None = None) -> None:
        super().__init__(data)
        self.present = [*data.columns, *data.context] if present is None else present
        self.columns = self.present + data.past
        values = data.read(self.columns, self.observations)
        self.cells = dict(zip(self.columns, values.T, strict=True))
        self._own = values[:, : len(set(self.present) & set(data.columns))]
        self._means: dict[tuple[Column, ...], np.ndarray] = {}
        self.repeating = self.unshared(self._own) < 0.5
        on = np.flatnonzero(self.goes_on)[:50_000]
        pairs = zip(self._own[self.here[on]].T, self._own[self.after[on]].T, strict=True)
        #: Whether actions change what is observed next.
        self.moved = any(statistics.moves(self.action[on], *pair) for pair in pairs)

    @cached_property
    def needs_counting(self) -> bool:
        """Whether states may be mere codes, or outcomes are all but certain. A smooth fit would
        miss the one wrong move that leaves a policy stuck, and credit it with the log's success."""
        now, then, known = self._own[self.here], self._own[self.after], self.known
        if not self.sequential or novelty(now) >= 0.8 or np.array_equal(now, then, equal_nan=True):
            return False
        pairs = distinct(now[known], self.action[known])
        others = distinct(now[known], self.action[known], then[known], self.reward[known]) - pairs
        codes = now.shape[1] == 1 and self.repeating and not (now % 1 > 0).any()
        return codes or others < 0.05 * min((known.sum() - pairs) / 2, pairs)

    @cached_property
    def surprises(self) -> list[np.ndarray]:
        """What the present and the action leave unexplained of each row's reward and ending."""
        now, taken = self._own[self.here], (self.here, self.action)
        if self.unshared(self._own) < 0.05 or self.needs_counting:
            return [residuals(x, numbered(now, self.action)) for x in (self.reward, self.endings)]
        return [self.reward - self._rewards_by([])[taken], self.endings - self.hazard[taken]]

    @cached_property
    def telling(self) -> dict[Column, float]:
        """For each column beyond the observation, the p-value of its telling nothing more."""
        beyond, found = self.columns[self._own.shape[1] :], {}
        errors = self.surprises if beyond else []
        # On a large log, the least misfit of the trees would pass for a sign of the past.
        some = (np.arange(len(self.rows)) < 10_000) | self.repeating | (not self.moved)
        shown = self.step < len(self.data.episodes.horizon) - 1
        for column in sorted(beyond, key=lambda c: (c.past, c.kind != "category")):
            cells = self.cells[column][self.here]
            bins = binned(cells, 32 if column.kind == "category" else 8)
            if column.name == "step":  # an outcome may come at the last step alone
                bins[cells == cells.max()] = bins.max() + 1
            # An episode's first row lacks a past, and that is the step's to tell.
            has = some & ((self.step > 0) | (not column.past) | (column.name == "step"))
            tests = list(zip(errors, (has, has & shown), (abs(self.reward).max(), 1), strict=True))
            found[column] = 4 * min(
                p_value(residuals(error[rows], 0 * groups[rows]), groups[rows], scale)
                for groups in (bins, numbered(bins, self.action))
                for error, rows, scale in tests
            )
            if found[column] < TELLS:  # the next column must tell something else
                errors = [residuals(each, numbered(bins, self.action)) for each in errors]
        return found

    @cached_property
    def relevant(self) -> list[Column]:
        """Where actions leave the observation alone, only the past can carry their effects on. So
        there it always counts, even if the log is too small to show that it must."""
        found = [c for c in self.columns if self.telling.get(c, 0) < TELLS]
        if self.moved or self.needs_counting:
            return found
        censored = self.data.episodes.is_censored
        return [c for c in self.columns if c in found or c.name != "step" or not censored]

    @cached_property
    def choosing(self) -> dict[Column, np.ndarray]:
        """The columns that go with the log's choices, each with its rows' bins."""
        bins = {c: binned(cells[self.here], 24) for c, cells in self.cells.items()}
        return {c: each for c, each in bins.items() if statistics.goes_with(each, self.action)}

    def inputs(self, columns: list[Column]) -> np.ndarray:
        return models.as_numbers(self, {column: self.cells[column] for column in columns})

    def propensities(self, columns: list[Column]) -> np.ndarray:
        """The log's probability of each action, as far as these columns tell."""
        inputs, legal = self.inputs(columns), np.ones(1, bool)
        if self.data.legal is not None:
            legal = self.data.legal[self.data.row_of(self.observations)]
            legal[self.observations >= len(self.data)] = True  # no row gives their mask
            inputs = np.column_stack([inputs, legal[:, : models.MOST_LEVELS]])
        found = models.propensities(self, inputs) * legal
        return found / found.sum(axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def behaviour(self) -> np.ndarray:
        return self.propensities(self.columns)

    @cached_property
    def propensity(self) -> np.ndarray:
        """Of each row's own action."""
        if self.data.propensity is not None:
            return self.data.propensity[self.rows]
        return self.behaviour[self.here, self.action].clip(min=1e-6)

    @cached_property
    def supported(self) -> np.ndarray:
        """Whether the log takes each action often enough in the like of each observation."""
        return self.behaviour >= min(0.01, 0.1 / len(self.data.actions), 50 / len(self.rows))

    def _rewards_by(self, past: list[Column]) -> np.ndarray:
        if (key := tuple(past)) not in self._means:
            self._means[key] = models.means(self, self.inputs(self.present + past), self.reward)
        return self._means[key]

    @cached_property
    def rewards(self) -> np.ndarray:
        """Each action's mean reward at each observation."""
        return self._rewards_by([c for c in self.data.past if self.telling[c] < TELLS])

    @cached_property
    def usual_rewards(self) -> np.ndarray:
        """The same without a look at the previous reward, which earlier actions have moved."""
        past = [c for c in self.data.past if c.name != "previous_reward"]
        return self._rewards_by([c for c in past if self.telling[c] < TELLS])

    @cached_property
    def hazard(self) -> np.ndarray:
        """Each action's probability of ending the episode."""
        return models.means(self, self.inputs(self.present), self.endings)
