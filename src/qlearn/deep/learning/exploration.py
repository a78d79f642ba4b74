"""Choosing actions while learning.

The built-in rule is epsilon-greedy, with each random action repeated for a random number of steps
(Dabney et al., 2021).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng, rules
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning.batches import legal_values
from qlearn.deep.rules import Decision

POWER = 12


class Repeats(NamedTuple):
    """Each environment's action repeat."""

    left: jax.Array  # steps
    draws: jax.Array  # the random number that picked the action, for each of its dimensions


class Choice(NamedTuple):
    actions: jax.Array
    explored: jax.Array  # whether each is other than a greedy one
    repeats: Repeats


def no_repeats(config: StaticConfig) -> Repeats:
    dimensions = len(config.spec.head.dimensions)
    return Repeats(np.zeros(config.envs, "f4"), np.zeros((config.envs, dimensions), "f4"))


def epsilon(start: float, end: float, progress: float) -> float:
    """It falls steeply at first, and reaches its floor as the schedules end."""
    return end + (start - end) * (1 - progress) ** POWER


def progress(hyperparameters: Hyperparameters, counter: jax.Array) -> jax.Array:
    return jnp.minimum(rng.steps(counter) / hyperparameters.schedule_length, 1)


def choose(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    counter: jax.Array,
    repeats: Repeats,
    q: jax.Array,
    legal: jax.Array,
) -> Choice:
    """A rule's probabilities that are NaN, negative or all zero give the action -1."""
    head, done = config.spec.head, progress(hyperparameters, counter)
    values, legal = legal_values(head, q, legal), head.by_dimension(legal, False)
    best = legal & ~(values < values.max(axis=-1, keepdims=True))
    share = epsilon(hyperparameters.epsilon_start, hyperparameters.epsilon_end, done)
    uniform = rng.uniform(counter, rng.Draw.EXPLORE, (len(q), 2 + len(head.dimensions)))
    begin, length, draws = uniform[:, 0], uniform[:, 1], uniform[:, 2:]
    if config.rules.exploration:
        flat = [array.reshape(draws.size, -1) for array in (values, legal)]
        decisions = Decision(*flat, jnp.full(draws.size, share), jnp.full(draws.size, done))
        weights = rules.apply("exploration", config.rules.exploration, decisions, per_action=True)
        weights = jnp.where(legal, weights.reshape(legal.shape), 0)
        total = weights.sum(axis=-1)
        valid = (weights.min(axis=-1) >= 0) & (total > 0) & (total < jnp.inf)
        actions = jnp.where(valid, pick(weights, draws), -1)
    else:
        # Repeats last n steps or more with probability 1/n, and begin often enough to fill epsilon.
        mean_length = sum(1 / n for n in range(1, config.longest_hold + 1))
        begins = begin * (share + mean_length * (1 - share)) < share
        fresh = jnp.where(begins, jnp.minimum(jnp.floor(1 / length), config.longest_hold), 0)
        left = jnp.where(repeats.left > 0, repeats.left, fresh)
        draws = jnp.where(repeats.left[:, None] > 0, repeats.draws, draws)
        actions = pick(jnp.where(left[:, None, None] > 0, legal, best), draws)
        repeats = Repeats(jnp.maximum(left - 1, 0), draws)
    greedy = (best & (actions[..., None] == np.arange(best.shape[-1]))).any(axis=-1).all(axis=-1)
    return Choice(actions.reshape(len(q), *head.action_shape), ~greedy, repeats)


def pick(weights: jax.Array, uniform: jax.Array) -> jax.Array:
    """A place along the last axis, in proportion to its weight."""
    passed = jnp.cumsum(weights, axis=-1, dtype=jnp.float32)
    reached = (passed - weights <= uniform[..., None] * passed[..., -1:]) & (weights > 0)
    return jnp.where(reached, np.arange(weights.shape[-1], dtype=np.int32), 0).max(axis=-1)
