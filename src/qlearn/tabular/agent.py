"""TabularQ."""

from functools import cached_property
from typing import Any

import numpy as np

from qlearn.agent.agent import Agent
from qlearn.agent.arrays import Arrays, fitted
from qlearn.agent.evaluation import Evaluation, greedy
from qlearn.agent.loop import Plan
from qlearn.agent.metrics import Row
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import QlearnError
from qlearn.tabular import bins, kernel, solver, walkers
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import States
from qlearn.tabular.table import Table

MOST_DIGITS = 1000
_MOST_SNAPSHOTS, _SNAPSHOT_CELLS = 40, 4_000_000
_TALLIES = [kernel.EPISODES, kernel.RETURN_SUM, kernel.ERROR_SUM]


class TabularQ(Agent):
    """Q-learning with a table of states by actions. Keywords are `TabularSettings`."""

    algo = "q"
    settings_type = TabularSettings

    @property
    def q_table(self) -> np.ndarray:
        """States by actions. An action that is never legal in a state has minus infinity."""
        return self.table.values()

    @cached_property
    def optimum(self) -> solver.Solution:
        """The exact solution. It may tell a run when to stop, and is never learned from."""
        return solver.solve(self.task, solver.finite(self.settings.gamma))

    def policy_arrays(self) -> Arrays:
        return self.table.policy_arrays()

    def _fill_defaults(self, settings: TabularSettings, check_only: bool = False) -> Any:
        if sum(part.size for part in self.task.leaves) > MOST_DIGITS:
            raise QlearnError(
                f"A table takes observations of up to {MOST_DIGITS:,} numbers. Use algo='dqn'."
            )
        if settings.textbook:
            settings = settings.filled(learning_rate=0.1, epsilon_start=0.1)
        settings = settings.filled(epsilon_start=1.0, double=False)
        settings = settings.filled(epsilon_end=min(0.1, settings.epsilon_start or 0))
        asked = settings.bins is not None or settings.limits is not None
        if asked or any(part.space.dtype.kind == "f" for part in self.task.leaves):
            return bins.with_limits(settings.filled(bins=10), self.task, probe=not check_only)
        return settings

    def _build(self, policy: Arrays | None) -> None:
        states = States(self.task.leaves, self.settings)
        known = self.task.description.model is not None
        dense = known if policy is None else "states" not in policy
        self.table = Table(states, self.task.actions.count, self.settings.double, dense)
        if policy is not None:
            self.table.set_policy(policy)
        elif self.task.model:
            self.table.legal[:] = self.task.model.legal

    def _values(self, arrays: list[np.ndarray]) -> np.ndarray:
        return self.table.values(self.table.find(self.table.states.digits(arrays)))

    def _plan(self) -> Plan:
        model = self.task.model
        if model is None:
            return Plan(stride=1, usual_span=1_000_000, cap=1_000_000, first_review=200)
        pairs = int(model.legal.sum())
        # With no chance in it, a model needs at worst one sweep of its pairs for each state, and
        # gains nothing from exploring less.
        depth = model.states if model.deterministic else 0
        span = max(1_000_000, pairs * max(500, depth // 8))
        cap = max(200_000_000, pairs * max(20_000, 16 * depth))
        return Plan(stride=1, usual_span=span, cap=cap, first_review=max(20, pairs // 4))

    def new_clock(self) -> np.ndarray:
        """The kernel's scalars at the first step."""
        settings, model = self.settings, self.task.model
        clock = np.zeros(kernel.CLOCK_SIZE)
        clock[kernel.KEY] = derive(settings.seed, Stream.LEARNING)
        clock[kernel.GAMMA] = settings.gamma
        clock[kernel.RATE] = settings.learning_rate or bool(model and model.deterministic)
        clock[kernel.EPSILON_START] = settings.epsilon_start
        clock[kernel.EPSILON_END] = settings.epsilon_end
        clock[kernel.SPAN] = self.position.span or settings.steps or self.plan.usual_span
        clock[kernel.STATE] = kernel.NO_STATE
        clock[kernel.PATIENCE] = kernel.patience.py_func(clock)
        return clock

    def _prepare(self) -> None:
        task, settings = self.task, self.settings
        self.clock = self.new_clock()
        self._walker: walkers.ModelWalker | walkers.EnvironmentWalker
        if task.model:
            self.table.legal[:] = task.model.legal
            anywhere = not settings.textbook
            self._walker = walkers.ModelWalker(task.model, self.table, task.time_limit, anywhere)
        else:
            self._walker = walkers.EnvironmentWalker(task, self.table, settings.seed)

    def _advance(self, count: int) -> None:
        try:
            self._walker.advance(self.clock, count)
        finally:
            self.position.steps = int(self.clock[kernel.STEP])

    def _review(self, may_stop: bool) -> tuple[Row, str | None]:
        settings, clock, model = self.settings, self.clock, self.task.model
        episodes, returns, errors = clock[_TALLIES].tolist()
        since = self.steps - (self.metrics[-1]["steps"] if self.metrics else 0)
        row = {
            "epsilon": kernel.epsilon.py_func(clock.tolist()),
            "episodes": int(episodes),
            "error": errors / since,
            "largest_reward": float(clock[kernel.LARGEST_REWARD]),
        }
        # Episodes that begin anywhere and stop early say nothing about the task's score.
        if episodes and (settings.textbook or not model):
            row["train_return"] = returns / episodes
        q = self.q_table
        if model and (may_stop or not settings.textbook):
            row["predicted"] = float(model.starts @ q.max(axis=1))
            row["policy_value"] = solver.start_value(model, greedy(q, model.legal), settings.gamma)
        if self.eval_task is not self.task and not settings.textbook:
            played = self._evaluate(10, derive(settings.seed, Stream.REVIEW, self.steps), self._cap)
            row |= {"score": played.mean, "predicted": played.predicted, "earned": played.earned}
        verdict = self._verdict(row) if may_stop else None
        clock[_TALLIES] = 0
        self._keep_snapshot(q)
        return row, verdict

    def _verdict(self, row: Row) -> str | None:
        model = self.task.model
        if model is None:
            # The last quarter of the run has moved no value, and so there is no more to learn.
            recent = [old["error"] for old in self.metrics if old["steps"] > 0.75 * self.steps]
            settled = max([row["error"], *recent]) < 1e-6 * row["largest_reward"]
            return "stopped improving" if settled and self.steps >= 100_000 else None
        if self.steps < 1_000_000:  # these take milliseconds, and tidy the rest of the table
            return None
        best = self.optimum.start_value
        if model.deterministic:
            close = 1e-9 * (abs(best) + row["largest_reward"])
        else:
            close = 1e-3 * abs(best) + 1e-9 * row["largest_reward"]
        return "solved" if best - row["policy_value"] <= close else None

    def _keep_snapshot(self, q: np.ndarray) -> None:
        most = min(_MOST_SNAPSHOTS, _SNAPSHOT_CELLS // max(q.size, 1))
        if most < 3 or not self.table.dense:
            return
        with np.errstate(over="ignore"):
            self.snapshots[self.steps] = q.astype(np.float32)
        if len(self.snapshots) > most:
            steps = np.array(list(self.snapshots))
            del self.snapshots[int(steps[1 + (steps[2:] / steps[:-2]).argmin()])]

    def _evaluate(self, episodes: int, seed: int, cap: int) -> Evaluation:
        task, gamma = self.eval_task, self.settings.gamma
        if task.model and self.table.dense:
            return walkers.play_model(task, self.q_table, episodes, seed=seed, gamma=gamma, cap=cap)
        find = walkers.EnvironmentWalker(task, self.table, seed).row
        q = np.vstack([self.q_table, np.zeros(task.actions.count)])  # the last is for row -1
        policy, best = q.argmax(axis=1).tolist(), q.max(axis=1).tolist()

        def act(lanes: list[int], seen: list[Any], masks: list[Any], first: list[bool]) -> Any:
            row = find(seen[0], add=False)
            if masks[0] is None or masks[0][policy[row]]:
                return [policy[row]], [best[row]]
            action = int(greedy(q[row], masks[0]))
            return [action], [q[row, action] if q[row, action] > -np.inf else 0.0]

        return self._play(act, 1, episodes, seed, cap)

    def _evaluate_random(self, episodes: int, seed: int) -> Evaluation:
        if self.eval_task.model is None:
            return super()._evaluate_random(episodes, seed)
        gamma = self.settings.gamma
        return walkers.play_model(
            self.eval_task, None, episodes, seed=seed, gamma=gamma, cap=self._cap
        )

    def _abandon_episodes(self) -> None:
        self._walker.abandon_episode(self.clock)

    def _checkpoint_arrays(self) -> Arrays:
        rows = len(self.table)
        return {
            "cells": self.table.cells[:rows],
            "legal": self.table.legal[:rows],
            "clock": self.clock,
        }

    def _checkpoint_size(self) -> int:
        arrays = [*self._checkpoint_arrays().values(), *self.snapshots.values()]
        return sum(array.nbytes for array in arrays)

    def _restore_checkpoint(self, arrays: Arrays) -> None:
        for name, array in self._checkpoint_arrays().items():
            array[:] = fitted(arrays[name], array, name)
        self._abandon_episodes()
        # The kernel checks no index.
        state, action = int(self.clock[kernel.STATE]), int(self.clock[kernel.ACTION])
        model = self.task.model
        if model and not np.array_equal(self.table.legal, model.legal):
            self.table.legal[:], self.clock[kernel.STATE] = model.legal, kernel.NO_STATE
        elif state != kernel.NO_STATE and (
            min(state, action) < 0 or not self.table.legal[state, action]
        ):
            raise ValueError("its open episode is in no state of the task")
