"""What an estimate takes as a row's state, and what the log's actions do to it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qlearn.logs.judging import fqe, models
from qlearn.logs.judging.folds import Folds
from qlearn.logs.reading import statistics
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT
from qlearn.logs.reading.statistics import binned, distinct, novelty, numbered, p_value, residuals

_MOST_STEPS = 128  # that get a feature each
_MOST_FEATURES = 300
_TELLS = 0.002  # the p-value below which a column counts
_BENT = 6  # the number of columns whose features also bend, and multiply each other


class States:
    """A sample of a log's rows with all that was known before each action, or else with the past
    and the columns that are `present`. Its models are cross-fitted when first needed."""

    def __init__(self, data: Decisions, present: list[Column] | None = None) -> None:
        episodes, self.data, self.folds = data.episodes, data, Folds(data)
        self.rows = rows = self.folds.sample()
        following, self.step = episodes.next[rows], episodes.step[rows]
        goes_on = following != NO_NEXT
        starts = (
            np.flatnonzero(episodes.step == 0)[:100]
            if self.folds.in_pieces
            else rows[self.step == 0]
        )
        after = np.where(goes_on, following, rows)
        #: The observations on which a policy must be asked for its actions.
        self.observations, places = np.unique(np.r_[rows, after, starts], return_inverse=True)
        self.here, after, starts = np.split(places, [len(rows), 2 * len(rows)])
        self.ended, self.action, self.reward = (
            episodes.terminated[rows],
            data.action[rows],
            data.reward[rows],
        )
        # Where all end at one step, the horizon says so, and that is no risk of the other steps.
        kept = 1.0 * goes_on + self.ended * ~(
            episodes.timed & (self.step == len(episodes.horizon) - 1)
        )
        if data.roles.terminated and (stopped := ~goes_on[~self.ended]).any():
            # A censored row drops out, so a like share of the endings at its step or date must.
            times = [
                self.step,
                *(binned(x[rows], 200) for c, x in data.context.items() if c.kind == "date"),
            ]
            time = max(
                times, key=lambda each: statistics.explained(1.0 * stopped, each[~self.ended])
            )
            censored, alive = (np.bincount(time, x & ~self.ended) for x in (~goes_on, True))
            kept[self.ended] *= 1 - (censored / alive.clip(min=1))[time[self.ended]]
        owners = data.row_of(self.observations)
        unit = np.unique(self.folds.unit[owners], return_inverse=True)[1]
        self.sample = fqe.Sample(self.here, after, goes_on, kept > 0, kept, starts, unit)
        self.fold = self.folds.of(owners)
        self.sequential = len(episodes.horizon) > 1 or bool(goes_on.any())
        self.present = [*data.columns, *data.context] if present is None else present
        self.columns = self.present + data.past
        self.values = data.read(self.columns, self.observations)
        self._own = self.values[:, : len([c for c in self.present if c in data.columns])]
        self._models = models.Models(self.fold, self.here)

    @cached_property
    def moved(self) -> bool:
        """Whether actions change what is observed next."""
        on = np.flatnonzero(self.sample.goes_on)[:50_000]
        pairs = zip(self._own[self.here[on]].T, self._own[self.sample.after[on]].T, strict=True)
        return any(statistics.moves(self.action[on], *pair) for pair in pairs)

    @cached_property
    def repeating(self) -> bool:
        return novelty(self._own[self.here]) < 0.5

    @cached_property
    def needs_counting(self) -> bool:
        """Whether states may be mere codes, or outcomes are all but certain. A smooth fit would
        miss the one wrong move that leaves a policy stuck, and credit it with the log's success."""
        now, then, known = self._own[self.here], self._own[self.sample.after], self.sample.known
        if not self.sequential or novelty(now) >= 0.8 or np.array_equal(now, then, equal_nan=True):
            return False
        pair = now[known], self.action[known]
        pairs = distinct(*pair)
        others = distinct(*pair, then[known], self.reward[known]) - pairs
        codes = now.shape[1] == 1 and self.repeating and not (now % 1 > 0).any()
        return codes or others < 0.05 * min((known.sum() - pairs) / 2, pairs)

    @cached_property
    def telling(self) -> dict[Column, float]:
        """For each column beyond the observation, the p-value of its telling nothing more of what
        an action leads to."""
        beyond = self.columns[self._own.shape[1] :]
        if not beyond:
            return {}
        outcomes = [self.reward, 1.0 * (self.ended & self.sample.known & self.sequential)]
        if (self.repeating and novelty(self._own[self.here]) < 0.05) or self.needs_counting:
            pair = numbered(self._own[self.here], self.action)
            errors = [residuals(each, pair) for each in outcomes]
        else:
            fitted = (
                self._first_rewards[self.here, self.action],
                self.hazard[self.here, self.action],
            )
            errors = [each - mean for each, mean in zip(outcomes, fitted, strict=True)]
        # On a large log, the least misfit of the trees would pass for a sign of the past.
        enough = np.arange(len(self.rows)) < (
            10_000 if self.moved and not self.repeating else np.inf
        )
        shown, found = self.step < len(self.data.episodes.horizon) - 1, {}
        for column in sorted(
            beyond,
            key=lambda column: (
                column.past,
                column.name != "previous_action",
                column.name != "step",
            ),
        ):
            cells = self.cells(column)[self.here]
            bins = binned(cells, 32 if column.kind == "category" else 8)
            if column.name == "step":  # an outcome may come at the last step alone
                bins[cells == cells.max()] = bins.max() + 1
            # An episode's first row lacks a past, and that is the step's to tell.
            has = enough & ((self.step > 0) | (not column.past) | (column.name == "step"))
            found[column] = 4 * min(
                p_value(residuals(error[rows], 0 * groups[rows]), groups[rows], abs(outcome).max())
                for groups in (bins, numbered(bins, self.action))
                for error, outcome, rows in zip(errors, outcomes, (has, has & shown), strict=True)
            )
            if found[column] < _TELLS:  # the next column must tell something else
                errors = [residuals(each, numbered(bins, self.action)) for each in errors]
        return found

    @cached_property
    def relevant(self) -> list[Column]:
        """Where actions leave the observation alone, only the past can carry their effects on. So
        there it always counts, even if the log is too small to show that it must."""
        always = not (self.moved or self.needs_counting)
        return [
            column
            for column in self.columns
            if self.telling.get(column, 0) < _TELLS
            or (always and not (column.name == "step" and self.data.episodes.is_censored))
        ]

    @cached_property
    def choosing(self) -> dict[Column, np.ndarray]:
        """The columns that go with the log's choices, each with its rows' bins."""
        bins = {
            c: binned(self.cells(c)[self.here], 32 if c.kind == "category" else 12)
            for c in self.columns
        }
        return {c: each for c, each in bins.items() if statistics.goes_with(each, self.action)}

    def cells(self, column: Column) -> np.ndarray:
        return self.values[:, self.columns.index(column)]

    def inputs(self, columns: list[Column]) -> tuple[np.ndarray, np.ndarray]:
        targets = np.zeros((len(self.observations), 4))
        usual = models.commonest(self.action, 3)[self.action]
        targets[:, 0] = self.reward.mean()
        targets[self.here] = np.column_stack([self.reward, usual[:, None] == np.arange(3)])
        values = self.values[:, [self.columns.index(column) for column in columns]]
        return models.as_numbers(values, columns, self.fold, targets)

    def _each_action(self, found: np.ndarray, fill: float) -> np.ndarray:
        """With a column also for the last actions, which a sample may lack."""
        return np.pad(
            found, [(0, 0), (0, len(self.data.actions) - found.shape[1])], constant_values=fill
        )

    def propensities(self, columns: list[Column]) -> np.ndarray:
        """The log's probability of each action, as far as these columns tell."""
        inputs, legal = self.inputs(columns)[0], self.legal
        inputs = (
            inputs if legal is None else np.column_stack([inputs, legal[:, : models.MOST_LEVELS]])
        )
        found = self._each_action(self._models.propensities(inputs, self.action), 0)
        found = found if legal is None else found * legal
        return found / found.sum(axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def legal(self) -> np.ndarray | None:
        if self.data.legal is None:
            return None
        further = self.observations >= len(self.data)  # no row gives their mask
        return self.data.legal[self.data.row_of(self.observations)] | further[:, None]

    @cached_property
    def behaviour(self) -> np.ndarray:
        return self.propensities(self.columns)

    @cached_property
    def propensity(self) -> np.ndarray:
        """Of each row's own action."""
        given = self.data.propensity
        return (
            self.behaviour[self.here, self.action].clip(min=1e-6)
            if given is None
            else given[self.rows]
        )

    @cached_property
    def supported(self) -> np.ndarray:
        """Whether the log takes each action often enough in the like of each observation."""
        return self.behaviour >= min(0.01, 0.1 / len(self.data.actions), 50 / len(self.rows))

    def _means(self, columns: list[Column], target: np.ndarray) -> np.ndarray:
        return self._each_action(
            self._models.means(self.inputs(columns)[0], target, self.action), target.mean()
        )

    @cached_property
    def _first_rewards(self) -> np.ndarray:
        return self._means(self.present, self.reward)

    @cached_property
    def rewards(self) -> np.ndarray:
        """Each action's mean reward at each observation."""
        past = [column for column in self.data.past if self.telling[column] < _TELLS]
        return self._means(self.present + past, self.reward) if past else self._first_rewards

    @cached_property
    def hazard(self) -> np.ndarray:
        """Each action's probability of ending the episode."""
        return self._means(self.present, 1.0 * (self.ended & self.sample.known & self.sequential))

    @cached_property
    def outlook(self) -> np.ndarray:
        """Predictions that sum up each observation: its reward, ending and later rewards."""
        found = [self.rewards.mean(axis=1), self.hazard.mean(axis=1)]
        if self.moved:
            later, follows = np.zeros(len(self.rows)), np.append(np.diff(self.step) == 1, False)
            level = self.reward.mean() * ~self.ended / max(self.ended.mean(), 0.1)
            for _ in range(30):
                later = np.where(follows, np.roll(self.reward + 0.9 * later, -1), level)
            found.append(self._models.means(self.inputs(self.present)[0], later)[:, 0])
        return np.column_stack([(x - x.mean()) / (x.std() or 1) for x in found])

    @cached_property
    def _basis(self) -> list[np.ndarray]:
        """Features of the observations, of which the first matter most."""
        columns = [c for c in self.relevant if not (c.past and c.name == "step")]
        inputs = self.inputs(columns)[0]
        leaf, importance = models.partition(inputs, self.outlook, 32)
        order = np.argsort(-importance, kind="stable")[: _MOST_FEATURES // 3]
        found = [standardised(inputs[:, i]) for i in order]
        if not self.sequential:
            return found
        ranks = [_ranks(inputs[:, i]) for i in order[:_BENT] if self.moved or importance[i]]
        ranks = [x for x in ranks if distinct(x[:1000]) > 2]
        found = [*self.outlook.T, *found, *(np.maximum(x, 0) for x in ranks)]
        if self.moved:
            found += [x * y for i, x in enumerate(ranks) for y in ranks[:i]]
            found += [
                np.maximum(x - edge, 0)
                for edge in (-0.5, 0.5, -0.85, 0.85)
                for x in (_ranks(self.outlook[:, 2]), *ranks)
            ]
            found += [leaf == each for each in range(leaf.max())]
        return [standardised(each) for each in found]

    def features(self, policy: np.ndarray, rows: float, by_step: bool = True) -> np.ndarray:
        """As many as so many rows can fit. Unless `by_step`, the step counts only if it tells."""
        found = [
            np.ones(len(policy), np.float32),
            *map(standardised, self._of_policy(policy, by_step)),
            *self._basis,
        ]
        found = found[:1] + [each for each in found[1:] if each.any()]
        return np.stack(found[: int(np.clip(rows / 8, 1, _MOST_FEATURES))], axis=1)

    def _of_policy(self, policy: np.ndarray, by_step: bool) -> Iterator[np.ndarray]:
        yield (policy * self.rewards).sum(axis=1)
        past = {column.name: self.cells(column) for column in self.relevant if column.past}
        if past.keys() - {"step"}:
            # Under the policy, the action before was the policy's own too.
            followed, on = np.zeros(len(policy)), self.sample.goes_on
            ratios = policy[self.here, self.action] / self.behaviour[self.here, self.action].clip(
                min=1e-3
            )
            followed[self.sample.after[on]] = 1 - np.minimum(ratios[on], 1)
            yield followed
        yield from (
            each for each in policy.T[np.argsort(-policy.std(axis=0))[:8]] if each.std() > 0.1
        )
        if "step" in past and (by_step or self.telling[self.data.past[0]] < _TELLS):
            width = -(-(past["step"].max() + 1) // _MOST_STEPS)
            steps = past["step"] // width
            yield from (steps == each for each in range(int(steps.max())))


def standardised(cells: np.ndarray) -> np.ndarray:
    if np.isnan(cells := cells.astype(float)).all() or np.nanstd(cells) <= 1e-6 * np.nanmax(
        abs(cells)
    ):
        return np.zeros(len(cells), np.float32)
    cells = np.nan_to_num(cells - np.nanmean(cells))
    scaled = cells / cells.std()
    # A rare indicator keeps its height, but one outlier must not decide a slope.
    return scaled.clip(-6, 6).astype(np.float32)


def _ranks(cells: np.ndarray) -> np.ndarray:
    """From -1 to 1."""
    ordered = np.sort(cells)
    return (ordered.searchsorted(cells) + ordered.searchsorted(cells, "right")) / len(cells) - 1
