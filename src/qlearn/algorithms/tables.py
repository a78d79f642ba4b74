"""The tabular learners, which differ in their targets alone."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from qlearn.agent.agent import Agent
from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Evaluator, Rollouts, Source
from qlearn.agent.position import Plan
from qlearn.agent.recipe import Recipe
from qlearn.agent.training.first_steps import Facts
from qlearn.errors import QlearnError
from qlearn.recipe import tables
from qlearn.recipe.decide import decide
from qlearn.tabular import solver
from qlearn.tabular.kernel import records
from qlearn.tabular.learning import explain
from qlearn.tabular.learning.evaluator import TableEvaluator
from qlearn.tabular.learning.learner import TableLearner
from qlearn.tabular.learning.sources import EXPLORING_START_STEPS, ModelSource, StepperSource
from qlearn.tabular.policy import TablePolicy
from qlearn.tabular.rollouts import ModelRollouts
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import States
from qlearn.tabular.table import Table
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task


class TabularQ(Agent[TabularSettings, TablePolicy, TableLearner]):
    """Q-learning with a table of states by actions. It is off-policy: the target takes the best
    next action, whichever the agent goes on to take."""

    algo = "q"
    tabular = True
    settings_type = TabularSettings
    _rule: ClassVar[int] = records.Q_LEARNING

    def __init__(self, task: object, **keywords: Any) -> None:
        initial = keywords.get("initial_q")
        if isinstance(initial, np.ndarray) and initial.dtype.kind == "f":
            # Another agent's `q_table` marks its illegal actions so.
            keywords["initial_q"] = np.where(initial == -np.inf, 0, initial).tolist()
        super().__init__(task, **keywords)

    @property
    def table(self) -> Table:
        return self._policy.table

    @property
    def q_table(self) -> np.ndarray:
        """States by actions, to read. An action that is never legal in a state has minus infinity.
        To start from values of your own, give `initial_q`."""
        if self.table.tiles:
            raise QlearnError("With tilings there is no table of states. Use q_values(obs).")
        q = self.table.values()
        q.flags.writeable = False
        return q

    @property
    def visits(self) -> np.ndarray | None:
        """How often each pair of `q_table` was tried; None for a run with no checkpoint."""
        saved = self._trainer.loaded.checkpoint if self._trainer.loaded else {}
        if saved is None:
            return None if self.steps else self.table.visits
        name = "learner/cells/visits"
        return saved[name].sum(axis=1, dtype=float) if name in saved else self.table.visits

    @property
    def optimum(self) -> solver.Solution:
        """The exact solution, where the model is known. It is never learned from."""
        return solver.solve(self.task, solver.finite(self.settings.gamma))

    def notes(self) -> list[str]:
        notes = super().notes()
        sampled = self.task.description.model is not None and not self._trainer.own_loop
        if sampled and self.settings.exploring_starts:
            notes.append(
                f"Training used episodes of up to {EXPLORING_START_STEPS} steps that begin in any "
                "state. Set exploring_starts=False to train on the task's own episodes."
            )
        return notes

    def start_from(self, policy: Arrays) -> None:
        super().start_from(policy)
        self.table.allow_all()  # the new task has its own masks

    def explain_steps(self, stepper: Stepper, count: int, seed: int) -> Iterator[explain.Fields]:
        learner = (
            self.learner if self.steps else None
        )  # a loaded run's visits are in its checkpoint
        copy = self._make_learner(self._policy.copy())
        if learner:
            copy.restore(learner.arrays())
        return explain.steps(copy, stepper, count, seed)

    def explain_notes(self) -> list[str]:
        learned = bool(self.steps or self.position.warm_start)
        return explain.notes(self.settings, learned, "target" in self.recorded_rules)

    def _decide(self, settled: Recipe, facts: Facts | None) -> tuple[Recipe, int]:
        rules = self.recorded_rules
        if self._rule == records.EXPECTED_SARSA and "exploration" in rules:
            raise QlearnError(
                "Expected SARSA must know its policy's probabilities. With an exploration of your "
                "own, use algo='sarsa', or give a target too with algo='q'."
            )
        if self._rule != records.Q_LEARNING and "target" in rules:
            raise QlearnError(f"{self.title} is a target, and yours is another. Use algo='q'.")
        found = decide(self.algo, settled, self.task, rules, facts, self.position.warm_start)
        if found.algo != self.algo:
            from qlearn.algorithms.networks import KINDS

            self._become(KINDS[found.algo])
        return found.recipe, found.wanted_steps

    def usual_plan(self) -> Plan:
        return tables.plan(self.task)

    def _make_policy(self, arrays: Arrays | None) -> TablePolicy:
        settings, initial = self.settings, self.settings.initial_q or 0
        states, actions = States(self.task.leaves, settings), self.task.actions.count
        dense = self.task.description.model is not None or isinstance(initial, tuple)
        dense = dense or (arrays is not None and "states" not in arrays)
        if isinstance(initial, tuple):
            _require_shape(initial, states, actions)
        number = 0 if isinstance(initial, tuple) else initial
        policy = TablePolicy(Table(states, actions, 2 if settings.double else 1, dense, number))
        if arrays is not None:
            policy.restore(arrays)
            return policy
        if isinstance(initial, tuple):
            policy.table.set_values(np.array(initial))
        if model := self.task.model:
            terminal = ~model.legal.any(axis=1, keepdims=True)
            policy.table.legal[:] = model.legal | terminal
            policy.table.cells["value"][terminal.ravel()] = 0
        return policy

    def _make_learner(self, policy: TablePolicy) -> TableLearner:
        plan = self.plan
        length = self.position.schedule_length
        length = length or self.settings.first_schedule_length(plan.schedule_length)
        how = self.settings, self._rule, self.rules, plan.stride, length
        return TableLearner(policy, *how, self.task.model, self.task.team)

    def _make_source(self, learner: TableLearner) -> Source:
        task, at, log = self.task, self.position, self.episode_log
        learner.follow(task.model)
        if task.model:
            return ModelSource(learner, task.model, task.time_limit, at, log)
        if task.has_environment and self.plan.stride == 1 and not task.team:
            return StepperSource(learner, task, at, log)
        return super()._make_source(learner)

    def _make_rollouts(self, task: Task, training: bool) -> Rollouts:
        if task.model:
            return ModelRollouts(task, self.settings.gamma)
        return super()._make_rollouts(task, training)

    def _make_evaluator(self, learner: TableLearner) -> Evaluator:
        episodes, held_out = super()._make_evaluator(learner), self.eval_task is not self.task
        maze = self.task.maze
        return TableEvaluator(learner, episodes, held_out, maze, self.metrics, self.snapshots)

    def _is_compiled(self, task: Task) -> bool:
        return task.model is not None


class SARSA(TabularQ):
    """SARSA with a table. It is on-policy: the target takes the next action that the agent does
    take, so its values allow for its own exploring."""

    algo = "sarsa"
    _rule = records.SARSA


class ExpectedSARSA(TabularQ):
    """Expected SARSA with a table. The target averages over the next actions that the agent may
    take, which gives SARSA's values with less noise."""

    algo = "expected-sarsa"
    _rule = records.EXPECTED_SARSA


def _require_shape(initial: tuple[tuple[float, ...], ...], states: States, actions: int) -> None:
    if states.tilings > 1:
        raise QlearnError("With tilings there is no table of states. Give initial_q as one number.")
    if len(initial) != states.count or any(len(row) != actions for row in initial):
        raise QlearnError(
            f"initial_q must be one number, or {states.count:,} rows of {actions:,}: a value for "
            "each state and action."
        )
