"""Collecting from a pure-JAX task, inside the compiled loop."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng as clocks
from qlearn.deep import runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import acting, learner
from qlearn.deep.learning.learner import State
from qlearn.deep.learning.replay import Rows
from qlearn.deep.network.policy import Policy
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.errors import DivergedError

_FAULTS = {
    1: "gave NaN or infinity, or an observation outside its space",
    2: "gave a mask that allows no action",
}


class Episodes(NamedTuple):
    states: Any
    ages: Any
    previous: Any  # action, or -1
    actor: acting.Actor
    fault: Any  # its kind, and the tick and environment of the first one


def begin(
    design: StaticConfig, task: BatchedTask, policy: Policy, clock: Any
) -> tuple[State, Episodes]:
    # Turn 1, since the first tick's own resets use turn 0.
    noise = clocks.uniform(clock, clocks.Draw.RESET, (design.envs, task.functional.draws), turn=1)
    ages = jnp.zeros(design.envs, jnp.int32)
    fault = jnp.zeros(3, jnp.uint32)
    episodes = Episodes(task.reset(noise), ages, ages - 1, acting.new_actor(design), fault)
    return learner.begin(design, policy, clock), episodes


def run(
    design: StaticConfig,
    task: BatchedTask,
    packed: jax.Array,
    both: tuple[State, Episodes],
    ticks: Any,
) -> tuple[State, Episodes]:
    """The chunk function: `ticks` steps of every environment, with their updates."""
    knobs = Hyperparameters(*packed)
    return jax.lax.fori_loop(0, ticks, lambda _, both: _tick(design, task, knobs, *both), both)


def _tick(
    design: StaticConfig,
    task: BatchedTask,
    knobs: Hyperparameters,
    state: State,
    episodes: Episodes,
) -> tuple[State, Episodes]:
    clock, draws = state.clock, (design.envs, task.functional.draws)
    seen, legal = task.observe(episodes.states)
    actor, actions, explored, core = acting.act(
        design, knobs, state.training.policy, clock, episodes.actor, seen, legal, episodes.ages == 0
    )
    noise = clocks.uniform(clock, clocks.Draw.STEP, draws)
    states, rewards, terminated = task.step(episodes.states, actions, noise)
    ages = episodes.ages + 1
    cut = ~terminated & (ages == (task.functional.max_steps or -1))
    last_seen, last_legal = task.observe(states)
    last_legal |= ~last_legal.any(axis=1, keepdims=True)  # an episode's last mask may be empty

    columns = [actions, rewards, terminated, explored, episodes.previous]
    step = jnp.stack([column.astype(jnp.float32) for column in columns], axis=1)
    last_step = jnp.where(np.arange(5) == 4, step[:, :1], 0)
    pair = Rows(seen, legal, step, core), Rows(last_seen, last_legal, last_step, core)
    state = learner.tick(design, knobs, state, jax.tree.map(lambda *x: jnp.stack(x), *pair), cut)

    sound = task.is_sound(seen) & task.is_sound(last_seen) & jnp.isfinite(rewards)
    kinds = jnp.where(sound, jnp.where(legal.any(axis=1), 0, 2), 1).astype(jnp.uint32)
    found = jnp.stack([kinds.max(), clock[1], kinds.argmax().astype(jnp.uint32)])
    over = terminated | cut

    def restart(fresh: jax.Array, old: jax.Array) -> jax.Array:
        return jnp.where(over.reshape(-1, *[1] * (old.ndim - 1)), fresh, old)

    fresh = task.reset(clocks.uniform(clock, clocks.Draw.RESET, draws))
    return state, Episodes(
        states=jax.tree.map(restart, fresh, states),
        ages=jnp.where(over, 0, ages),
        previous=jnp.where(over, -1, actions),
        actor=actor,
        fault=jnp.where(episodes.fault[0] > 0, episodes.fault, found),
    )


@functools.lru_cache(maxsize=32)
def _programs(design: StaticConfig, task: BatchedTask) -> tuple[Any, Any]:
    start = jax.jit(functools.partial(begin, design, task))
    return start, runtime.learning_program(run, design, task)


class CompiledCollector:
    def __init__(
        self, design: StaticConfig, task: BatchedTask, knobs: np.ndarray, policy: Policy, seed: int
    ) -> None:
        self.design, self.task, self.knobs = design, task, knobs
        start, self._run = _programs(design, task)
        self.state, self.episodes = start(policy, clocks.at(seed))
        self.ticks = 0

    def advance(self, ticks: int) -> None:
        self.accept(self._run(self.knobs, (self.state, self.episodes), np.int32(ticks)), ticks)

    def accept(self, both: tuple[State, Episodes], ticks: int) -> None:
        """Take the result of running the chunk function."""
        self.state, self.episodes = both
        kind, tick, env = np.array(self.episodes.fault).tolist()
        if kind:
            step = (self.ticks + (tick - self.ticks) % 2**32) * self.design.envs + env + 1
            raise DivergedError(
                f"At step {step}: the task {_FAULTS[kind]}. Mend it; the last checkpoint, if any, "
                "is sound."
            )
        self.ticks += ticks

    def flush(self) -> None:
        """Nothing waits: each step is learned from at once."""

    def abandon_episodes(self) -> None:
        """Nothing to do: evaluation never touches these episodes, and checkpoints hold them."""

    def saved(self) -> dict[str, Any]:
        return {"episodes": self.episodes}

    def restore(self, saved: dict[str, Any]) -> None:
        self.episodes = jax.device_put(saved.get("episodes", self.episodes))
