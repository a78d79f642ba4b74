"""Epsilon-greedy, with each random action held for a random time (Dabney et al., 2021)."""

from typing import Any

import jax
import jax.numpy as jnp

from qlearn.deep import rng as clocks
from qlearn.deep.config import Hyperparameters, StaticConfig

POWER = 12


def epsilon(knobs: Hyperparameters, ticks: Any, xp: Any = jnp) -> Any:
    """It falls steeply at first, and reaches its floor at the end of the span."""
    left = 1 - xp.minimum(ticks / knobs.span, 1)
    return knobs.epsilon_end + (knobs.epsilon_start - knobs.epsilon_end) * left**POWER


def choose(
    design: StaticConfig,
    knobs: Hyperparameters,
    clock: jax.Array,
    holds: jax.Array,
    q: jax.Array,
    legal: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The actions, whether each is other than a best one, and the new `holds`: a row of the steps
    that each hold has left, and a row of the random numbers that picked their actions."""
    begin, length, which = clocks.uniform(clock, clocks.Draw.EXPLORE, (3, len(q)))
    # Holds last n steps or more with chance 1/n, and begin just often enough to fill epsilon.
    share = epsilon(knobs, clocks.ticks(clock))
    mean_length = sum(1 / n for n in range(1, design.longest_hold + 1))
    begins = begin * (share + mean_length * (1 - share)) < share
    fresh = jnp.where(begins, jnp.minimum(jnp.floor(1 / length), design.longest_hold), 0)
    left, which = jnp.where(holds[0] > 0, holds, jnp.stack([fresh, which]))
    allowed = jnp.where(legal, q, -jnp.inf)
    best = legal & (allowed >= allowed.max(axis=1, keepdims=True))
    actions = pick(jnp.where(left[:, None] > 0, legal, best), which)
    explored = ~(best & (actions[:, None] == jnp.arange(q.shape[1]))).any(axis=1)
    return actions, explored, jnp.stack([jnp.maximum(left - 1, 0), which])


def pick(candidates: jax.Array, uniform: jax.Array) -> jax.Array:
    """One true place in each row, all equally likely."""
    passed = jnp.cumsum(candidates, axis=1, dtype=jnp.float32)
    return (passed[:, :-1] <= uniform[:, None] * passed[:, -1:]).sum(axis=1) * (passed[:, -1] > 0)
