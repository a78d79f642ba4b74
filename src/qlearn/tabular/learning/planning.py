"""The two ways in which a learner plans, as far as Python takes part in them."""

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.tabular import loops
from qlearn.tabular.counts import CAUTION, CountedModel, Outcomes
from qlearn.tabular.kernel import dyna
from qlearn.tabular.kernel.records import TRANSITION, Record
from qlearn.tabular.kernel.values import step_size_decay
from qlearn.tabular.learning.checkpoint import columns, fill, require_below
from qlearn.tabular.table import Table, grown
from qlearn.tasks.model import Model

_BATCH = 15_000  # steps that wait to be counted, at least; more would leave the processor's cache
_VISITS_TO_REPLACE = 10  # an inherited value
_LEAST_BACKUPS = 300_000  # in a plan
_HORIZONS = 10, 1000  # the least and the most, where values would be infinite


class CountingPlanner:
    """Counts what was seen, and solves the counted model at gaps that grow with the run. With
    gamma 1 it also looks after the model's loops, and one that never `solves` does only that.

    The gaps and the work of each plan follow from the step alone, so results don't depend on the
    machine. Steps of Python wait in `recent`, and those of a known `model` in `outcome_counts`.
    """

    def __init__(self, table: Table, run: Record, model: Model | None, solves: bool) -> None:
        self._table, self._run, self._model, self.solves = table, run, model, solves
        self._counted = CountedModel()
        self._last_plan, self._next_cut = np.array(run.step), np.array(0)
        self._masks_vary, self._gamma = np.array(False), np.array(run.gamma)
        self._episodes = np.full(
            2, run.terminations + run.truncations
        )  # at first, at the last count
        self.recent = np.zeros(_BATCH, TRANSITION)
        self.outcome_counts = np.zeros(len(model.rewards) if model else 0, np.int64)
        run.recent = 0

    def catch_up(self) -> int:
        """Do the work that is due. Returns how many steps may pass before the next call."""
        run = self._run
        if run.step >= self._next_plan():
            self._count()
            if run.delay_cost:
                self._mind_loops()
            if self.solves:
                self._plan(int(run.step - self._last_plan))
            self._last_plan[()] = run.step
        elif run.recent == len(self.recent):
            self._count()
        if self._table.free_loops and not self.solves and run.step >= self._next_cut:
            self._cut_to_ceilings(self._table.free_loops)
        return min(self.steps_to_plan(), int(len(self.recent) - run.recent))

    def steps_to_plan(self) -> int:
        cuts = self._table.free_loops and not self.solves
        return int(min(self._next_plan(), self._next_cut if cuts else np.inf) - self._run.step)

    def arrays(self) -> Arrays:
        arrays = {f"outcomes/{k}": column for k, column in self._counted.outcomes._asdict().items()}
        arrays |= columns("recent", self.recent[: self._run.recent])
        small = {"last_plan": self._last_plan, "masks_vary": self._masks_vary}
        return {**arrays, **small, **self._newer_arrays(), "outcome_counts": self.outcome_counts}

    def _newer_arrays(self) -> Arrays:
        """Those that a checkpoint of format 2 lacks."""
        return {"gamma": self._gamma, "episodes": self._episodes, "next_cut": self._next_cut}

    def restore(self, arrays: Arrays) -> None:
        size = len(arrays["outcomes/pairs"])
        self._counted.outcomes = Outcomes(
            *(np.zeros(size, x.dtype) for x in self._counted.outcomes)
        )
        self._run.recent = len(arrays["recent/pair"])
        self.recent = np.zeros(max(_BATCH, size, self._run.recent), TRANSITION)
        fill(self.arrays(), {**self._newer_arrays(), **arrays})
        counted, recent, rows = self._counted.outcomes, self.recent, len(self._table.cells)
        require_below(rows, "counts", counted.next_states, recent["next_state"])
        require_below(rows * self._table.actions, "counts", counted.pairs, recent["pair"])
        self._run.gamma = self._gamma
        if self._run.delay_cost and self._gamma == 1:
            self._table.free_loops = loops.free(counted, self._table.legal.shape)

    def _next_plan(self) -> int:
        last, end = int(self._last_plan), int(self._run.schedule_length)
        # A known model's steps are so cheap that the same planning would be most of the time.
        gap = max(last // 4, len(self.outcome_counts), 2000) if self._model else max(last // 8, 100)
        return min(last + gap, end) if last < end else last + gap

    def _count(self) -> None:
        later, recent, model = CountedModel(), self.recent[: self._run.recent], self._model
        later.add(recent["pair"], recent["reward"], recent["discount"], recent["next_state"])
        if model and len(occurred := np.flatnonzero(self.outcome_counts)):
            pairs = model.offsets.searchsorted(occurred, side="right") - 1
            results = model.rewards[occurred], ~model.ends[occurred], model.next_states[occurred]
            later.add(pairs, *results, self.outcome_counts[occurred])
        ended = self._run.terminations + self._run.truncations
        before, after = np.diff([*self._episodes, ended]).clip(1)
        # A known model has no hidden luck, and nor has a task with no episodes for it to last in.
        episodes = (before, after) if ended and not model else (np.inf, np.inf)
        self._table.changed()
        self._counted.update(later, self._table.values(), self._run.gamma, episodes)
        self._episodes[1] = ended
        self._run.recent, self.outcome_counts[:] = 0, 0
        if (size := max(_BATCH, len(self._counted))) != len(self.recent):
            self.recent = np.zeros(size, TRANSITION)  # so counting costs the same for each step

    def _mind_loops(self) -> None:
        """Where values would be infinite, they look as far ahead as the time limit."""
        table, run, outcomes = self._table, self._run, self._counted.outcomes
        is_endless = loops.are_endless(outcomes, table.legal.shape)
        horizon = np.clip(run.time_limit or np.inf, *_HORIZONS) if is_endless else np.inf
        run.gamma = self._gamma[()] = 1 - 1 / horizon
        table.free_loops = None if is_endless else loops.free(outcomes, table.legal.shape)
        table.changed()

    def _cut_to_ceilings(self, free: loops.Loops) -> None:
        """Take out what luck has left in free loops, as often as that costs little."""
        table, step = self._table, self._run.step
        table.changed()
        rows, actions = np.divmod(free.pairs, table.actions)
        values, ceilings = table.cells["value"], table.values()[rows, actions]
        excess = np.where(ceilings > -np.inf, values[rows, :, actions].mean(axis=1) - ceilings, 0)
        values[rows, :, actions] -= excess[:, None]
        self._next_cut[()] = step + max(32, len(free.rewards), step // 64 if self._model else 0)

    def _plan(self, steps: int) -> None:
        table, run = self._table, self._run
        q, rows = table.values(), slice(len(table))
        # The counts don't show which actions were legal next, if that is not the state's to say.
        self._masks_vary |= not table.legal.ravel()[self._counted.outcomes.pairs].all()
        noise = 0.0
        if not self._masks_vary:
            kept = table.inherited[rows] & (self._counted.visits(q.shape) < _VISITS_TO_REPLACE)
            backups = max(_LEAST_BACKUPS, steps * (4 if self._model else 40))
            self._counted.plan(q, run.gamma, backups, kept=kept)
            np.copyto(table.cells["value"][rows, 0], q, where=q > -np.inf)
            noise = self._counted.noise
        # Until the next plan, a step must add to a noisy value no more than its share.
        if noise or run.averages:
            run.averages, run.slowness = bool(noise), 1 + CAUTION * bool(noise)
            run.step_size_decay = step_size_decay(run)


class DynaPlanner:
    """Keeps room in the model that the compiled loop fills and plans on."""

    def __init__(self, table: Table) -> None:
        self._table = table
        whole, sizes = np.zeros(0, np.int64), np.zeros(1, dyna.SIZES)
        outcomes, pairs = np.zeros(1, dyna.OUTCOME), np.zeros(0, dyna.PAIR)
        self.model = dyna.Model(sizes, outcomes, pairs, whole, whole, whole)
        self.catch_up()

    def catch_up(self) -> int:
        model, rows, pairs = self.model, len(self._table.cells), self._table.legal.size
        used = int(model.sizes["outcomes"][0]) + 1
        if len(model.outcomes) - used < _BATCH // 2:
            model = model._replace(outcomes=grown(model.outcomes, 2 * used + _BATCH))
        if len(model.first_arrivals) < rows:
            model = model._replace(
                pairs=grown(model.pairs, pairs),
                first_arrivals=grown(model.first_arrivals, rows),
                tried=grown(model.tried, pairs),
                queue=grown(model.queue, pairs + 1),
            )
        self.model = model
        return len(model.outcomes) - used

    def arrays(self) -> Arrays:
        model, rows, pairs = self.model, len(self._table), len(self._table) * self._table.actions
        outcomes, tried, queue = model.sizes[0].tolist()
        lengths = 1, outcomes + 1, pairs, rows, tried, queue + 1
        named = zip(model._fields, model, lengths, strict=True)
        return {k: v for name, x, n in named for k, v in columns(name, x[:n]).items()}

    def restore(self, arrays: Arrays) -> None:
        fill(columns("sizes", self.model.sizes), arrays)
        used, tried, queue = self.model.sizes[0].tolist()
        if (used + 1, tried, queue + 1) != tuple(
            len(arrays[name]) for name in ("outcomes/pair", "tried", "queue")
        ):
            raise ValueError("its model's sizes are wrong")
        self.catch_up()
        fill(self.arrays(), arrays)
        model, outcomes = self.model, self.model.outcomes
        links = outcomes["next_of_pair"], outcomes["next_arrival"], model.pairs["first_outcome"]
        require_below(used + 1, "model", *links, model.first_arrivals)
        require_below(len(model.pairs), "model", outcomes["pair"], model.tried, model.queue)
        require_below(len(model.first_arrivals), "model", outcomes["next_state"])
        require_below(queue + 1, "model", model.pairs["place"])
