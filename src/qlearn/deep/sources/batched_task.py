"""A compiled task over a batch of environments, and evaluation on one."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent import evaluation, interrupts
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.seeds import derive
from qlearn.deep import rng as clocks
from qlearn.deep.config import NetworkSpec
from qlearn.deep.network import policy as policies
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.policy import Policy
from qlearn.errors import QlearnError
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.task import Task


@dataclass(frozen=True)
class BatchedTask:
    key: Any  # equal keys share compiled code
    shape: NetworkSpec
    functional: CompiledTask = field(compare=False)
    task: Task = field(compare=False)

    @classmethod
    def of(cls, task: Task, shape: NetworkSpec) -> "BatchedTask":
        rules = task.compiled
        assert rules is not None
        # A user's object may be changed between runs, so it is compiled for each opening of it.
        ours = type(rules).__module__.startswith("qlearn.")
        return cls(type(rules) if ours else task, shape, rules, task)

    def reset(self, noise: jax.Array) -> Any:
        # Stripping weak types lets the state go round a loop unchanged in type.
        return jax.tree.map(lambda x: x.astype(x.dtype), jax.vmap(self.functional.reset)(noise))

    def step(self, states: Any, actions: jax.Array, noise: jax.Array) -> tuple[Any, Any, Any]:
        values = self.task.actions.values.astype(np.int32)
        counted_from_zero = np.array_equal(values, np.arange(len(values)))
        actions = actions if counted_from_zero else jnp.asarray(values)[actions]
        after, rewards, terminated = jax.vmap(self.functional.step)(states, actions, noise)
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, states)
        return after, rewards.astype(jnp.float32), terminated.astype(bool)

    def observe(self, states: Any) -> tuple[Observation, jax.Array]:
        observations = jax.vmap(self.functional.observe)(states)
        arrays = [part.pick(observations) for part in self.task.leaves]
        for part, array in zip(self.task.leaves, arrays, strict=True):
            part.require_shape(array.shape[1:])
        legal = jax.vmap(self.functional.mask)(states)
        size = (len(arrays[0]), self.shape.actions)
        if legal is not None and legal.shape != size:
            raise QlearnError(f"A compiled task's mask must have one entry per action: {size[1]}.")
        legal = jnp.ones(size, bool) if legal is None else legal.astype(bool)
        return self.shape.inputs.encode(arrays, jnp), legal

    def is_sound(self, seen: Observation) -> jax.Array:
        inputs = self.shape.inputs
        digits = seen.vector[:, inputs.numbers :]
        sound = jnp.isfinite(seen.vector).all(axis=1)
        if inputs.counts:
            sound &= ((digits >= 0) & (digits < np.array(inputs.counts))).all(axis=1)
        for image in seen.images:
            if jnp.issubdtype(image.dtype, jnp.floating):
                sound &= jnp.isfinite(image).all(axis=(1, 2, 3))
        return sound

    @property
    def lanes(self) -> int:
        return 10 if self.shape.inputs.images else 25

    def player(self) -> Any:
        return _compiled_play(self)

    def evaluate(
        self, policy: Policy, episodes: int, *, seed: int, gamma: float, cap: int
    ) -> Evaluation:
        longest = min(cap, self.functional.max_steps or cap)
        play, played = self.player(), []
        for first in range(0, episodes, self.lanes):
            interrupts.check()
            wanted = np.arange(self.lanes) < episodes - first
            clock = clocks.at(derive(seed, first))
            played.append(jax.device_get(play(policy, clock, wanted, np.float32(gamma), longest)))
        rows = np.concatenate([each[0] for each in played], dtype=float)[:episodes]
        by_task = longest == self.functional.max_steps
        rows[:, evaluation.ENDING] *= evaluation.TRUNCATED if by_task else evaluation.CAPPED
        if not np.isfinite(rows[:, evaluation.RETURN]).all():
            raise QlearnError("In evaluation, the task gave NaN or infinity as a reward. Mend it.")
        return Evaluation(rows, np.array([each[1] for each in played], int).sum(axis=0), cap)


@functools.lru_cache(maxsize=32)
def _compiled_play(task: BatchedTask) -> Any:
    return jax.jit(functools.partial(_play, task))


def _play(
    task: BatchedTask, policy: Policy, clock: Any, wanted: Any, gamma: Any, longest: Any
) -> tuple[jax.Array, jax.Array]:
    """One greedy episode in each wanted lane: rows as in `Evaluation`, and the actions' counts."""
    draws = (task.lanes, task.functional.draws)

    def step(carried: Any) -> Any:
        clock, states, memory, playing, rows, counts = carried
        seen, legal = task.observe(states)
        q, memory = policies.look(task.shape, policy, memory, seen)
        actions = policies.best_action(q, legal).astype(jnp.int32)
        noise = clocks.uniform(clock, clocks.Draw.STEP, draws)
        states, rewards, terminated = task.step(states, actions, noise)
        age = clocks.ticks(clock)
        predicted = jnp.where(age == 0, jnp.where(legal, q, -jnp.inf).max(axis=1), 0)
        gains = [rewards, gamma**age * rewards, predicted, jnp.ones_like(rewards)]
        rows += jnp.where(playing[:, None], jnp.stack(gains, axis=1), 0)
        counts += (playing[:, None] & (actions[:, None] == jnp.arange(len(counts)))).sum(axis=0)
        memory = policies.remember(memory, actions)
        return clocks.advance(clock), states, memory, playing & ~terminated, rows, counts

    states = task.reset(clocks.uniform(clock, clocks.Draw.RESET, draws))
    memory = policies.no_memory(task.shape, task.lanes)
    sums = jnp.zeros((task.lanes, 4), jnp.float32), jnp.zeros(task.shape.actions, jnp.int32)
    *_, playing, rows, counts = jax.lax.while_loop(
        lambda carried: carried[3].any() & (clocks.ticks(carried[0]) < longest),
        step,
        (clock, states, memory, wanted, *sums),
    )
    return jnp.concat([rows, playing[:, None]], axis=1), counts
