"""DQN and DRQN: one learner, with and without a recurrent core."""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from qlearn.agent.agent import Agent
from qlearn.agent.arrays import Arrays, fitted
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.loop import Plan
from qlearn.agent.metrics import Row
from qlearn.agent.seeds import Stream, derive
from qlearn.deep import defaults, runtime
from qlearn.deep.config import Hyperparameters, OwnEncoder, StaticConfig
from qlearn.deep.keeper import Keeper
from qlearn.deep.learning import checkpoint, exploration
from qlearn.deep.learning.learner import Metrics
from qlearn.deep.network import policy as policies
from qlearn.deep.network.player import Player
from qlearn.deep.network.policy import Policy
from qlearn.deep.settings import DQNSettings, DRQNSettings
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.deep.sources.compiled import CompiledCollector
from qlearn.deep.sources.python import PythonCollector
from qlearn.errors import DivergedError, QlearnError, require_memory

runtime.configure()


class DQN(Agent):
    """Deep Q-learning. Keywords are `DQNSettings`, and `encoder`: an Equinox module of your own
    that turns one scaled observation into features."""

    algo = "dqn"
    settings_type = DQNSettings
    _keeper: Keeper
    _latest: Policy | None  # None once learning has moved on

    def __init__(self, task: Any, *, encoder: Any = None, **keywords: Any) -> None:
        self._set_encoder(encoder)
        super().__init__(task, **keywords)

    @property
    def policy(self) -> Policy:
        """What acts: the best policy so far, or the latest where none has been evaluated."""
        if self._keeper.policy is not None:
            return self._keeper.policy
        if self._latest is None:
            self._latest = policies.copy(self.collector.state.training.policy)
        return self._latest

    def reset(self) -> None:
        self._player.reset()

    def policy_arrays(self) -> Arrays:
        return jax.device_get(self.policy)._asdict()

    def _set_encoder(self, encoder: Any) -> None:
        if encoder is not None and not (isinstance(encoder, eqx.Module) and callable(encoder)):
            raise QlearnError(f"encoder must be an Equinox module, not {encoder!r:.60}.")
        self._encoder = None if encoder is None else OwnEncoder(encoder)

    def _take_extras(self, description: dict[str, Any], **extras: Any) -> None:
        if description.get("encoder"):
            if "encoder" not in extras:
                raise QlearnError(
                    f"This run has an encoder of its own, {description['encoder']}, and a run "
                    "never loads code. Name it again with --encoder (or encoder= in Python)."
                )
            self._set_encoder(extras.pop("encoder"))
        else:
            self._set_encoder(None)
        super()._take_extras(description, **extras)

    def _describe_extras(self) -> dict[str, Any]:
        return {"encoder": type(self._encoder.module).__name__ if self._encoder else None}

    def _fill_defaults(self, settings: Any, check_only: bool = False) -> Any:
        return defaults.fill(settings, self.task, check_only)

    def _build(self, policy: Arrays | None) -> None:
        self.design = StaticConfig.of(self.settings, self.task, self._encoder)
        made = policies.new_policy(self.design.shape, derive(self.settings.seed, Stream.WEIGHTS))
        if policy is not None:
            if self._encoder and policy["weights"].shape != made.weights.shape:
                raise QlearnError(
                    f"{self._origin} was trained with an encoder of another size. Give that one."
                )
            made = Policy(**{k: fitted(policy[k], like, k) for k, like in made._asdict().items()})
        self._latest = jax.device_put(made)
        self._keeper = Keeper()
        self._player = Player(self.design.shape)
        self._batched: BatchedTask | None = None

    def _values(self, arrays: list[np.ndarray]) -> np.ndarray:
        return self._player.values(self.policy, arrays)

    def _choose(self, arrays: list[np.ndarray], legal: np.ndarray | None) -> np.ndarray:
        return self._player.choose(self.policy, arrays, legal)[0]

    def _plan(self) -> Plan:
        return defaults.plan(self.settings)

    def _prepare(self) -> None:
        design, settings, span = self.design, self.settings, self.position.span
        _require_room(design)
        knobs = Hyperparameters.pack(settings, design.shape.inputs, span)
        seed = derive(settings.seed, Stream.LEARNING)
        self.collector: CompiledCollector | PythonCollector
        if self.task.compiled:
            task = BatchedTask.of(self.task, design.shape)
            self.collector = CompiledCollector(design, task, knobs, self.policy, seed)
        else:
            self.collector = PythonCollector(
                design, self.task, knobs, self.policy, seed, settings.parallel
            )

    def _advance(self, count: int) -> None:
        self._latest = None
        try:
            self.collector.advance(count // self.design.envs)
        finally:
            self.position.steps = self.collector.ticks * self.design.envs

    def _require_sound(self) -> None:
        training = self.collector.state.training
        tally = Metrics(*map(float, jax.device_get(training.tally)))
        bound = 1e6 * (1 + tally.largest_reward / max(1 - self.settings.gamma, 1e-4))
        finite = all(np.isfinite(array).all() for array in jax.device_get(training.policy))
        if not (finite and tally.errors <= bound * tally.updates):
            raise DivergedError(
                f"The network's values diverged by step {self.steps:,}. Lower learning_rate or "
                "gamma. The last checkpoint, if any, is sound."
            )

    def _review(self, may_stop: bool) -> tuple[Row, str | None]:
        collector, settings = self.collector, self.settings
        collector.flush()
        self._require_sound()
        self._latest = None
        training = collector.state.training
        tally = Metrics(*map(float, jax.device_get(training.tally)))
        knobs = Hyperparameters(*np.asarray(collector.knobs).tolist())
        row: Row = {
            "epsilon": float(exploration.epsilon(knobs, collector.ticks, np)),
            "episodes": int(tally.episodes),
            "largest_reward": tally.largest_reward,
        }
        if tally.episodes:
            row["train_return"] = tally.returns / tally.episodes
        if tally.updates:
            row["error"] = tally.errors / tally.updates
        verdict = None
        shares_its_environment = self.eval_task.single and self.eval_task.env is self.task.env
        if not (settings.textbook or shares_its_environment):
            played, verdict = self._judge(policies.copy(training.policy), may_stop)
            row |= {"score": played.mean, "predicted": played.predicted, "earned": played.earned}
        cleared = jax.device_put(Metrics(*np.array([0, 0, 0, 0, tally.largest_reward], np.float32)))
        collector.state = collector.state._replace(training=training._replace(tally=cleared))
        return row, verdict

    def _judge(self, latest: Policy, may_stop: bool) -> tuple[Evaluation, str | None]:
        task, step, span = self.eval_task, self.steps, self.position.span
        quick = task.compiled is not None and not self.design.shape.inputs.images

        def play(policy: Policy, episodes: int, which: int) -> Evaluation:
            seed = derive(self.settings.seed, Stream.REVIEW, step, which)
            return self._evaluate_policy(policy, episodes, seed, task.time_limit or 2000, twin=True)

        # Evaluation takes about a fifth of the time, and more at the end, where it matters most.
        since = step - (self.metrics[-1]["steps"] if self.metrics else 0)
        budget = since * (1 if quick else 0.1) * (4 if step - since < span <= step else 1)
        threshold = task.threshold if may_stop else None
        keeper = self._keeper
        played, solved = keeper.review(latest, play, step, budget, threshold)
        if solved:
            return played, "solved"
        # Only a policy that never varies shows that the smaller steps still to come can't help.
        recent = [row.get("score") for row in self.metrics if row["steps"] >= step / 2]
        unmoved = all(score is not None and math.isclose(score, played.mean) for score in recent)
        rose = keeper.record_step > self.metrics[0]["steps"] if self.metrics else False
        stalled = task.threshold is None and rose and unmoved and step >= span / 5
        return played, "stopped improving" if stalled else None

    def _evaluate(self, episodes: int, seed: int, cap: int) -> Evaluation:
        return self._evaluate_policy(self.policy, episodes, seed, cap, twin=False)

    def _evaluate_policy(
        self, policy: Policy, episodes: int, seed: int, cap: int, twin: bool
    ) -> Evaluation:
        """A twin may stand in during learning, but a reported score is the task's own."""
        task, shape = self.eval_task, self.design.shape
        if task.compiled and (twin or task.functional):
            self._batched = self._batched or BatchedTask.of(task, shape)
            gamma = self.settings.gamma
            return self._batched.evaluate(policy, episodes, seed=seed, gamma=gamma, cap=cap)
        # An environment may be costly to have many of, so `envs` sets how many.
        lanes = 1 if task.single else 25 if task.compiled else min(self.design.envs, 25)
        actor = Player(shape).actor(policy, task.leaves, lanes)
        return self._play(actor, lanes, episodes, seed, cap)

    def _abandon_episodes(self) -> None:
        self.collector.abandon_episodes()

    def _saved_tree(self) -> tuple[dict[str, Any], int]:
        state = self.collector.state
        tree = {"state": state, "keeper": self._keeper.numbers(), **self.collector.saved()}
        return tree, checkpoint.filled_rows(self.design, state)

    def _checkpoint_arrays(self) -> Arrays:
        return checkpoint.to_arrays(*self._saved_tree())

    def _checkpoint_size(self) -> int:
        return checkpoint.size(*self._saved_tree())

    def _restore_checkpoint(self, arrays: Arrays) -> None:
        collector = self.collector
        like = jax.tree.map(
            lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), self._saved_tree()[0]
        )
        # A run may go on with the other collector, whose own part then starts afresh.
        own = next(iter(collector.saved()))
        if not any(name.startswith(own) for name in arrays):
            del like[own]
        collector.state = like["state"]  # which is empty, so replay is never held twice
        tree = checkpoint.from_arrays(like, arrays)
        collector.state = jax.device_put(tree["state"])
        collector.restore(tree)
        collector.ticks = self.steps // self.design.envs
        self._keeper.restore(tree["keeper"], self.policy)


class DRQN(DQN):
    """Deep recurrent Q-learning, for tasks that need memory. Keywords are `DRQNSettings`."""

    algo = "drqn"
    settings_type = DRQNSettings


def _require_room(design: StaticConfig) -> None:
    shape = design.shape
    window = design.lookback + design.sequence_length + design.n_step + 2
    if design.length < window:
        raise QlearnError(
            f"replay_size is too small: each of the {design.envs} environments needs room for "
            f"{window} steps. Make it at least {window * design.envs:,}."
        )
    rows = design.length * design.envs
    step_bytes = shape.inputs.step_bytes + shape.actions + 4 * shape.memory_size + 24
    require_memory(rows * step_bytes, f"A replay of {rows:,} steps", "Lower replay_size.")
    numbers = sum(math.prod(image.shape) for image in shape.inputs.images) * shape.frames * 8
    numbers += shape.inputs.width + sum(shape.inputs.counts) + sum(shape.hidden) + shape.actions
    steps = design.batch_size * (design.sequence_length + design.burn_in)
    require_memory(24.0 * steps * numbers, f"A batch of {steps:,} steps", "Lower batch_size.")
