"""DQN, DRQN and PQN: one learner, with and without a recurrent core or replay."""

import weakref
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from qlearn.agent.agent import Agent
from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Rollouts, Source
from qlearn.agent.position import Plan
from qlearn.agent.recipe import Recipe
from qlearn.agent.seeds import Stream, derive
from qlearn.agent.training.first_steps import Facts
from qlearn.deep import explain, runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.learning.hindsight import Hindsight
from qlearn.deep.network import network
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import NetworkSpec, OwnEncoder
from qlearn.deep.pilot import Pilot
from qlearn.deep.rules import Rules
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings, PQNSettings
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.deep.sources.compiled import CompiledSource
from qlearn.deep.sources.rollouts import CompiledRollouts
from qlearn.errors import QlearnError
from qlearn.recipe import actions, inputs, lists, networks
from qlearn.recipe.decide import decide
from qlearn.tasks.environments.actors import Cluster
from qlearn.tasks.goals import Goals
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

_IN_STEPS = (
    "batch_size",
    "replay_size",
    "warmup",
    "target_period",
    "steps_per_update_start",
    "steps_per_update_end",
)


class DQN(Agent[NetworkSettings, NetworkPolicy, NetworkLearner]):
    """Deep Q-learning.

    It also takes code of your own: `encoder`, an Equinox module that turns one scaled observation
    into features; `target`, `loss` and `exploration`, functions; and `optimizer`, from Optax.
    """

    algo = "dqn"
    tabular = False
    settings_type: ClassVar[type[NetworkSettings]] = DQNSettings

    @classmethod
    def with_actions(cls, task: Task, settled: Recipe) -> tuple[Task, Recipe]:
        return actions.number(cls.settings_type, settled, task)

    @staticmethod
    def with_lists(task: Task, settings: NetworkSettings, rules: Collection[str]) -> Task:
        """A log has none, and a task that a saved policy will play has that policy's."""
        if task.description.lists is not None or task.description.kind == "log":
            return task
        return task.with_lists(lists.find(task, settings, rules))

    @cached_property
    def spec(self) -> NetworkSpec:
        encoder = self.rules.get("encoder")
        own = None if encoder is None else OwnEncoder(encoder)
        read = inputs.read(self.task, self.settings, own is not None)
        spec = NetworkSpec.of(self.task, read, self.settings, own)
        # With no target network, LayerNorm is what keeps values from diverging.
        return replace(spec, plain=False) if isinstance(self.settings, PQNSettings) else spec

    @property
    def config(self) -> StaticConfig:
        config = StaticConfig.of(self._by_rows, self.spec, self._own_rules, self.task.clips_rewards)
        if not (team := self.task.team):
            return config
        summed = team.summed(self.settings.cooperative)
        return replace(config, rows_per_step=team.rows_per_step, summed=summed)

    @property
    def _by_rows(self) -> NetworkSettings:
        """Settings count steps of the environment, and a learner counts each agent's."""
        if not (team := self.task.team):
            return self.settings
        given = vars(self.settings)
        scaled = {name: given[name] * team.rows_per_step for name in _IN_STEPS if given.get(name)}
        return self.settings.changed(envs=self.settings.envs * len(team.names), **scaled)

    def notes(self) -> list[str]:
        notes = inputs.notes(self.spec.inputs, self.task.leaves)
        if self.spec.frames > 1:
            notes.append(
                f"The network sees the last {self.spec.frames} observations, so `act` remembers "
                "earlier calls: call `reset()` when an episode begins."
            )
        if self._trainer.training and self.learner.hindsight:
            notes += self.learner.hindsight.notes()
        return [*notes, *super().notes(), *(self._cluster.notes() if self._cluster else [])]

    def use_cluster(self, address: str) -> None:
        if not self.task.has_environment or self.task.fixed_envs:
            raise QlearnError("A cluster makes its own environments. Give a name or a class.")
        agent = weakref.proxy(self)
        self._cluster = Cluster(str(address), lambda: agent._pilot())

    def _pilot(self) -> Pilot | None:
        """It stops where the weights may change early. A teacher and a team stay here."""
        at = self.position
        stops = [step for step in (at.evaluate_at, at.facts_at, at.goal) if step > at.steps]
        most = (min(stops, default=0) - at.steps) // self.plan.stride
        return None if at.pull or self.task.team or most < 2 else self.learner.pilot(most)

    def explain_steps(self, stepper: Stepper, count: int, seed: int) -> Iterator[dict[str, object]]:
        if self.steps:
            learner = self.learner
        else:  # so that its schedules aren't yet fixed
            learner = self._new_learner(
                self.policy, self.settings.steps or self.plan.schedule_length
            )
        return explain.steps(learner, stepper, count, seed)

    def explain_notes(self) -> list[str]:
        return explain.notes(self.config, self.settings.trace_decay)

    @cached_property
    def _own_rules(self) -> Rules:
        return Rules.of(self.rules)

    def _decide(self, settled: Recipe, facts: Facts | None) -> tuple[Recipe, int]:
        runtime.start()
        rules, given = self._own_rules, self.given
        for name in ("target", "loss"):
            if getattr(rules, name) and given.get("quantiles", 1) != 1:
                raise QlearnError(f"A {name} of your own takes one value, not quantiles. Drop one.")
        if rules.optimizer and given.get("learning_rate"):
            raise QlearnError("An optimizer has its own learning rate. Give learning_rate to it.")
        names, warm = self.recorded_rules, self.position.warm_start
        found = decide(self.algo, settled, self.task, names, facts, warm)
        if found.algo != self.algo:
            self._become(KINDS[found.algo])
        if found.recipe["read_as"].value == "set" and self.task.actions.sequence:
            self.task.drop_candidates()
            self.eval_task.drop_candidates()
        vars(self).pop("spec", None)
        return found.recipe, found.wanted_steps

    def usual_plan(self) -> Plan:
        return networks.plan(self.settings)

    def _make_policy(self, arrays: Arrays | None) -> NetworkPolicy:
        if arrays is not None:
            return NetworkPolicy.from_arrays(self.spec, self.task.leaves, arrays)
        params = network.init(self.spec, derive(self.settings.seed, Stream.WEIGHTS))
        return NetworkPolicy(self.spec, params, self.task.leaves)

    def _make_learner(self, policy: NetworkPolicy) -> NetworkLearner:
        return self._new_learner(policy, self.position.schedule_length)

    def _new_learner(self, policy: NetworkPolicy, schedule_length: int) -> NetworkLearner:
        seed = derive(self.settings.seed, Stream.LEARNING)
        config, relabels = self.config, vars(self.settings).get("hindsight")
        hyperparameters = Hyperparameters.of(self._by_rows, schedule_length * config.rows_per_step)
        hyperparameters = hyperparameters.with_pull(self.position.pull)
        goals = Goals.of(self.task) if relabels else None
        hindsight = Hindsight(config, self.task.leaves, goals, seed) if goals else None
        return NetworkLearner(config, hyperparameters, policy, seed, hindsight)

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


KINDS = {kind.algo: kind for kind in (DQN, DRQN, PQN)}
