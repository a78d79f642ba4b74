"""DQN, DRQN and PQN: one learner, with and without a recurrent core or replay."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from qlearn.agent.agent import Agent
from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Rollouts, Source
from qlearn.agent.position import Plan
from qlearn.agent.seeds import Stream, derive
from qlearn.deep import defaults, explain, runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.network import network
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import NetworkSpec, OwnEncoder
from qlearn.deep.rules import Rules
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings, PQNSettings
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.deep.sources.compiled import CompiledSource
from qlearn.deep.sources.rollouts import CompiledRollouts
from qlearn.errors import QlearnError
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task


class DQN(Agent[NetworkSettings, NetworkPolicy, NetworkLearner]):
    """Deep Q-learning.

    It also takes code of your own: `encoder`, an Equinox module that turns one scaled observation
    into features; `target`, `loss` and `exploration`, functions; and `optimizer`, from Optax.
    """

    algo = "dqn"
    tabular = False
    settings_type: ClassVar[type[NetworkSettings]] = DQNSettings

    @cached_property
    def spec(self) -> NetworkSpec:
        encoder = self.rules.get("encoder")
        own = None if encoder is None else OwnEncoder(encoder)
        spec = NetworkSpec.of(self.task, self.settings, own)
        # With no target network, LayerNorm is what keeps values from diverging.
        return replace(spec, plain=False) if isinstance(self.settings, PQNSettings) else spec

    @property
    def config(self) -> StaticConfig:
        return StaticConfig.of(self.settings, self.spec, self._own_rules, self.task.clips_rewards)

    def notes(self) -> list[str]:
        notes = self.spec.inputs.notes(self.task.leaves, self.spec.frames)
        if self.settings.exploration == "novelty" and "exploration" not in self.given:
            notes.append("Rewards were rare in random play, so exploration sought novelty.")
        return [*notes, *super().notes()]

    def start_from(self, policy: Arrays) -> None:
        """Exploring at random would throw away what the values already know."""
        super().start_from(policy)
        if "epsilon_start" not in self.given:
            self._settings = self.settings.changed(epsilon_start=self.settings.epsilon_end)
        if "exploration" not in self.given:
            self._settings = self.settings.changed(exploration="epsilon-greedy")

    def explain_steps(self, stepper: Stepper, count: int, seed: int) -> Iterator[dict[str, object]]:
        if self.steps:
            learner = self.learner
        else:  # so that its schedules aren't yet fixed
            learner = self._new_learner(
                self.policy, self.settings.steps or self.plan.schedule_length
            )
        return explain.steps(learner, stepper, count, seed)

    def explain_notes(self) -> list[str]:
        return explain.notes(self.config, float(self._hyperparameters().trace_decay))

    @cached_property
    def _own_rules(self) -> Rules:
        return Rules.of(self.rules)

    def _defaults(self, settings: NetworkSettings, restoring: bool) -> NetworkSettings:
        runtime.start()
        rules = self._own_rules
        for name in () if restoring else ("target", "loss"):
            if getattr(rules, name) and (settings.quantiles or 1) > 1:
                raise QlearnError(f"A {name} of your own takes one value, not quantiles. Drop one.")
        if rules.optimizer and settings.learning_rate and not restoring:
            raise QlearnError("An optimizer has its own learning rate. Give learning_rate to it.")
        return defaults.fill(settings, self.task, self.rules, restoring)

    def _plan(self) -> Plan:
        return defaults.plan(self.settings)

    def _make_policy(self, arrays: Arrays | None) -> NetworkPolicy:
        if arrays is not None:
            return NetworkPolicy.from_arrays(self.spec, self.task.leaves, arrays)
        params = network.init(self.spec, derive(self.settings.seed, Stream.WEIGHTS))
        return NetworkPolicy(self.spec, params, self.task.leaves)

    def _make_learner(self, policy: NetworkPolicy) -> NetworkLearner:
        return self._new_learner(policy, self.position.schedule_length)

    def _new_learner(self, policy: NetworkPolicy, schedule_length: int) -> NetworkLearner:
        seed = derive(self.settings.seed, Stream.LEARNING)
        learner = NetworkLearner(self.config, self._hyperparameters(), policy, seed)
        learner.set_schedule(schedule_length)
        return learner

    def _hyperparameters(self) -> Hyperparameters:
        """How often to update follows from the first plan, which later ones don't change."""
        planned = self.settings.first_schedule_length(self.plan.schedule_length)
        first = defaults.first_steps_per_update(self.settings, self.spec.inputs, self.task)
        return Hyperparameters.of(self.settings, self.spec, planned, first)

    def _make_source(self, learner: NetworkLearner) -> Source:
        if not self._is_compiled(self.task):
            return super()._make_source(learner)
        task = BatchedTask.of(self.task, self.spec)
        return CompiledSource(task, learner, self.position, self.episode_log)

    def _make_rollouts(self, task: Task, training: bool) -> Rollouts:
        if self._is_compiled(task) and (training or task.functional):
            return CompiledRollouts(BatchedTask.of(task, self.spec), self.settings.gamma)
        return super()._make_rollouts(task, training)

    def _is_compiled(self, task: Task) -> bool:
        return task.has_environment and task.compiled is not None


class DRQN(DQN):
    """Deep recurrent Q-learning, for tasks that need memory. It takes your own code as DQN does."""

    algo = "drqn"
    settings_type = DRQNSettings


class PQN(DQN):
    """Parallel Q-learning with no replay or target network, for quick environments in numbers.
    It takes your own code as DQN does."""

    algo = "pqn"
    settings_type = PQNSettings
