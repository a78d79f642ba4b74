"""Directed exploration, for rewards that random actions never meet.

A step's reward gains a bonus that falls with the square root of the visits to the observation that
it reaches (Strehl and Littman, 2008), which are counted by a hash. Its size is in the task's own
terms: it outweighs the running costs until a positive reward is found, and is then a share of that.
It fades out well before the schedules end, and stops once there is nothing new left to find.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng
from qlearn.deep.learning.replay import Rows, put, take
from qlearn.deep.network.layers import Array

SLOTS = 2**16
COSTS = 1000.0  # how many steps' mean cost a first visit is worth
LEAST = 1e-9  # its worth where nothing has had a cost
SHARES = 0.03, 0.3  # of the smallest positive reward, at least and at most
FADED = 0.75  # of the schedules
PATIENCE = 4  # times the steps that it took to find the latest new observation
FEWEST_STEPS = 1000  # that patience is measured by


class Novelty(NamedTuple):
    visits: Array
    slots: Array  # in `visits`, of each row of replay
    steps: Array
    found_at: Array  # the step of the latest new observation
    mean_cost: Array  # of a step that doesn't end its episode
    prize: Array  # the smallest positive reward; infinite before any
    is_over: Array


def begin(capacity: int) -> Novelty:
    zero, none = np.zeros((), np.float32), np.array(np.inf, np.float32)
    tables = np.zeros(SLOTS, np.float32), np.zeros(capacity, np.uint16)
    return Novelty(*tables, zero, zero, zero, none, np.zeros((), bool))


def count(novelty: Novelty, rows: Rows, is_step: Array, places: Array, progress: Array) -> Novelty:
    slots = rng.digest(jax.tree.leaves(rows.observation)).astype(jnp.uint16)
    visits, steps = jnp.asarray(novelty.visits), novelty.steps + is_step.sum()
    found_at = jnp.where((is_step & (visits[slots] == 0)).any(), steps, novelty.found_at)
    costs = jnp.where(rows.discount != 0, jnp.maximum(-rows.reward, 0), 0)
    surplus = jnp.where(is_step, costs - novelty.mean_cost, 0).sum()
    prizes = jnp.where(is_step & (rows.reward > 0), rows.reward, jnp.inf)
    is_stalled = steps > PATIENCE * jnp.maximum(found_at, FEWEST_STEPS)
    return Novelty(
        visits=visits.at[slots].add(is_step.astype(np.float32)),
        slots=put(novelty.slots, places, slots),
        steps=steps,
        found_at=found_at,
        mean_cost=novelty.mean_cost + surplus / jnp.maximum(steps, 1),
        prize=jnp.minimum(novelty.prize, prizes.min()),
        is_over=novelty.is_over | is_stalled | (progress >= FADED),
    )


def was_in_vain(before: Novelty, after: Novelty) -> Array:
    """Whether the search has just ended with no prize, in a task that is about its costs."""
    return after.is_over & ~before.is_over & jnp.isinf(after.prize)


def bonus(novelty: Novelty, places: Array, rows: Rows, progress: Array) -> Array:
    """For each row of a window. A step that changes nothing, or that terminates, gets none."""
    slots = take(novelty.slots, places).astype(jnp.int32)
    reached = jnp.roll(slots, -1, axis=0)
    size = COSTS * novelty.mean_cost
    beside_prize = jnp.clip(size, *(share * novelty.prize for share in SHARES))
    size = jnp.where(jnp.isinf(novelty.prize), jnp.where(size > 0, size, LEAST), beside_prize)
    size *= jnp.where(novelty.is_over, 0, jnp.maximum(1 - progress / FADED, 0))
    found = size * jax.lax.rsqrt(jnp.maximum(take(novelty.visits, reached), 1))
    return jnp.where((reached != slots) & (rows.discount != 0), found, 0)
