"""The target that a value is moved toward."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qlearn.deep.learning.replay import EXPLORED, PREVIOUS, REWARD, TERMINATED


class Returns(NamedTuple):
    rewards: jax.Array  # their discounted sum
    discount: jax.Array  # of the value that follows; 0 after a termination
    length: jax.Array  # in steps; 0 where the row is no transition


def n_step_returns(
    steps: jax.Array, exists: jax.Array, gamma: Any, n_step: int, cut_returns: bool
) -> Returns:
    """For each row of a window but its last `n_step`. A sum stops early where its episode ends or
    is cut off, where replay ends, and with `cut_returns` before an exploring action."""
    count = len(steps) - n_step
    ended = steps[:-1, ..., TERMINATED] > 0
    is_transition = exists[:-1] & exists[1:] & (ended | (steps[1:, ..., PREVIOUS] >= 0))
    going = jnp.ones(ended[:count].shape, bool)
    rewards, discount = jnp.zeros(going.shape), jnp.ones(going.shape)
    length = jnp.zeros(going.shape, jnp.int32)
    for k in range(n_step):
        now = slice(k, k + count)
        going &= is_transition[now]
        if k and cut_returns:
            going &= steps[now, ..., EXPLORED] == 0
        rewards += jnp.where(going, discount * steps[now, ..., REWARD], 0)
        discount *= jnp.where(going, jnp.where(ended[now], 0, gamma), 1)
        length += going
        going &= ~ended[now]
    return Returns(rewards, discount, length)


def target(
    rewards: Any, discount: Any, judged: jax.Array, picked_by: jax.Array, legal: jax.Array
) -> jax.Array:
    """The rewards, plus the discounted `judged` value of the legal action that `picked_by` ranks
    first. Plain Q-learning passes one array as both; Double picks by the online network."""
    ranks = jnp.where(legal, picked_by, -jnp.inf)
    future = ranks.max(axis=-1) if picked_by is judged else chosen(judged, ranks.argmax(axis=-1))
    return rewards + discount * jnp.where(legal.any(axis=-1), future, 0)


def chosen(q: jax.Array, actions: jax.Array) -> jax.Array:
    """Each row's value for its action. No gradient reaches the other actions' outputs."""
    return jnp.where(actions[..., None] == jnp.arange(q.shape[-1]), q, 0).sum(axis=-1)


def errors(q: jax.Array, actions: jax.Array, targets: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(targets) - chosen(q, actions)
