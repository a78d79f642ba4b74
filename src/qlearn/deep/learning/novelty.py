"""Directed exploration, for rewards that random actions never meet.

A step's reward gains a bonus that falls with the square root of the visits to the observation that
it reaches (Strehl and Littman, 2008), which are counted by a hash. Until the first positive reward,
the bonus is in proportion to the small costs, so that it outweighs them. Afterwards it is at least
a small share of the largest reward. It has faded to nothing well before the schedules end.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng
from qlearn.deep.learning.replay import Rows, put, take
from qlearn.deep.network.layers import Array

SMALL_COST = 0.01
SLOTS = 2**16
COSTS = 1000.0  # how many steps' mean cost a first visit is worth
LEAST = 1e-9  # its worth where nothing has had a cost
REWARD_SHARE = 0.02
FADED = 0.75  # of the schedules
FEWEST_STEPS = 256  # that show the rewards to be sparse
_ZERO_SHARE = 0.25


class Novelty(NamedTuple):
    visits: Array
    slots: Array  # in `visits`, of each row of replay
    largest_reward: Array
    # Until the first positive reward:
    size: Array  # of the bonus for a first visit
    searching: Array
    steps: Array
    zeros: Array
    costs: Array


def begin(capacity: int) -> Novelty:
    zero = np.zeros((), np.float32)
    tables = np.zeros(SLOTS, np.float32), np.zeros(capacity, np.uint16)
    return Novelty(*tables, zero, zero, np.ones((), bool), zero, zero, zero)


def count(novelty: Novelty, rows: Rows, is_step: Array, places: Array) -> Novelty:
    slots = rng.digest(jax.tree.leaves(rows.observation)).astype(jnp.uint16)
    rewards = jnp.where(is_step, rows.reward, 0)
    searching = novelty.searching & (rewards.max() <= 0)
    small_costs = jnp.minimum(-rewards, SMALL_COST)
    fresh = jnp.stack([is_step, is_step & (rewards == 0), small_costs]).sum(axis=1) * searching
    steps, zeros, costs = fresh + jnp.stack([novelty.steps, novelty.zeros, novelty.costs])
    sparse = (steps >= FEWEST_STEPS) & (zeros > _ZERO_SHARE * steps)
    return Novelty(
        visits=jnp.asarray(novelty.visits).at[slots].add(is_step.astype(np.float32)),
        slots=put(novelty.slots, places, slots),
        size=jnp.where(sparse, jnp.maximum(COSTS * costs / steps, LEAST), 0),
        searching=searching,
        steps=steps,
        zeros=zeros,
        costs=costs,
        largest_reward=jnp.maximum(novelty.largest_reward, rewards.max()),
    )


def bonus(novelty: Novelty, places: Array, rows: Rows, progress: Array) -> Array:
    """For each row of a window. A step that changes nothing, or that terminates, gets none."""
    slots = take(novelty.slots, places).astype(jnp.int32)
    reached = jnp.roll(slots, -1, axis=0)
    size = jnp.maximum(novelty.size, REWARD_SHARE * novelty.largest_reward)
    size *= jnp.maximum(1 - progress / FADED, 0)
    found = size * jax.lax.rsqrt(jnp.maximum(take(novelty.visits, reached), 1))
    return jnp.where((reached != slots) & (rows.discount != 0), found, 0)
