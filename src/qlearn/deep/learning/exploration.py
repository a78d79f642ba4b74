"""Choosing actions while learning.

The built-in rule is epsilon-greedy, and in some episodes each random action is repeated for a
random number of steps (Dabney et al., 2021). On the other steps, an ordered dimension takes an
amount near the best one, which is how the slope of its values is learned.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng, rules
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning.batches import legal_values
from qlearn.deep.network.layers import Array
from qlearn.deep.rules import Decision

POWER = 12
SPREAD = 0.2  # of an ordered dimension's range, when epsilon is 1


class Repeats(NamedTuple):
    """Each environment's action repeat."""

    left: Array  # steps
    draws: Array  # the random number that picked the action, for each of its dimensions


class Plan(NamedTuple):
    at_random: Array  # whether each environment picks among all legal actions, or the best
    draws: Array
    spreads: Array  # so many choices from the best, one is e times less likely; 0 allows none


def no_repeats(config: StaticConfig) -> Repeats:
    dimensions = len(config.spec.head.dimensions)
    return Repeats(np.zeros(config.envs, "f4"), np.zeros((config.envs, dimensions), "f4"))


def epsilon(hyperparameters: Hyperparameters, progress: Array | float) -> Array:
    """It falls steeply at first, and reaches its floor as the schedules end. Random play would
    throw away what a teacher knows, so it stays near that floor until the pull is nearly gone."""
    start, end = hyperparameters.epsilon_start, hyperparameters.epsilon_end
    return end + (start - end) * ((1 - progress) * (1 - hyperparameters.pull)) ** POWER


def progress(hyperparameters: Hyperparameters, counter: Array) -> Array:
    return jnp.minimum(rng.steps(counter) / hyperparameters.schedule_length, 1)


def plan(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    counter: Array,
    repeats: Repeats,
    may_repeat: Array | bool = True,
) -> tuple[Repeats, Plan]:
    """All of a step's exploration that doesn't depend on the values. `may_repeat` is the bandit's
    choice for each environment."""
    envs, dimensions = repeats.draws.shape
    uniform = rng.uniform(counter, rng.Draw.EXPLORE, (envs, 2 + dimensions))
    begin, length, draws = uniform[:, 0], uniform[:, 1], uniform[:, 2:]
    share = epsilon(hyperparameters, progress(hyperparameters, counter))
    head = config.spec.head
    ranges = np.multiply(head.dimensions, head.ordered or 0) * (not config.rules.exploration)

    def planned(at_random: Array, draws: Array) -> Plan:
        spreads = SPREAD * jnp.sqrt(share) * ranges.astype(np.float32)
        if head.ordered:  # a range's ends move a system furthest, and show a slope best
            is_amount = at_random[:, None] & (ranges > 0)
            draws = jnp.where(is_amount, jnp.sin(np.pi / 2 * draws) ** 2, draws)
        return Plan(at_random, draws, jnp.where(at_random[:, None], 0, spreads))

    if not may_hold(config):
        return repeats, planned(begin < share, draws)
    # Repeats last n steps or more with probability 1/n, and begin often enough to fill epsilon.
    mean_length = sum(1 / n for n in range(1, config.longest_hold + 1))
    begins = begin * (share + mean_length * (1 - share)) < share
    fresh = jnp.where(begins, jnp.minimum(jnp.floor(1 / length), config.longest_hold), 0)
    left = jnp.where(repeats.left > 0, repeats.left, fresh)
    held = jnp.where(repeats.left[:, None] > 0, repeats.draws, draws)
    at_random = jnp.where(may_repeat, left > 0, begin < share)
    draws = jnp.where(jnp.asarray(may_repeat)[..., None], held, draws)
    return Repeats(jnp.maximum(left - 1, 0), held), planned(at_random, draws)


def may_hold(config: StaticConfig) -> bool:
    return config.longest_hold > 1 and not config.rules.exploration


def own_weights(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    counter: Array,
    q: Array,
    legal: Array,
) -> Array:
    """The user's rule's probabilities, by dimension. They are all zero where they are invalid."""
    head, rule = config.spec.head, config.rules.exploration
    assert rule is not None
    values, legal = legal_values(head, q, legal), head.by_dimension(legal, False)
    count = math.prod(legal.shape[:2])
    decisions = Decision(
        values=values.reshape(count, -1),
        legal=legal.reshape(count, -1),
        epsilon=jnp.full(count, epsilon(hyperparameters, progress(hyperparameters, counter))),
        progress=jnp.full(count, progress(hyperparameters, counter)),
    )
    weights = rules.apply("exploration", rule, decisions, per_action=True).reshape(legal.shape)
    weights = jnp.where(legal, weights, 0)
    return jnp.where(((weights >= 0) & (weights < jnp.inf)).all(axis=-1, keepdims=True), weights, 0)


def choose(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    counter: Array,
    planned: Plan,
    q: Array,
    legal: Array,
) -> tuple[Array, Array]:
    """The actions, which are -1 where none can be taken, and whether each is not a greedy one.
    An amount near the best counts as greedy, or every sum of rewards would be cut short."""
    head = config.spec.head
    values, allowed = legal_values(head, q, legal), head.by_dimension(legal, False)
    best = allowed & ~(values < values.max(axis=-1, keepdims=True))
    if config.rules.exploration:
        weights = own_weights(config, hyperparameters, counter, q, legal)
    else:
        weights = jnp.where(planned.at_random[:, None, None], allowed, best)
    if head.ordered:
        spreads = planned.spreads[..., None]
        distance = abs(np.arange(best.shape[-1]) - values.argmax(axis=-1, keepdims=True))
        is_near = allowed & ~best & (spreads > 0)
        weights, best = jnp.where(is_near, jnp.exp(-distance / spreads), weights), best | is_near
    actions = pick(weights, planned.draws)
    greedy = (best & (actions[..., None] == np.arange(best.shape[-1]))).any(axis=-1).all(axis=-1)
    return actions.reshape(len(q), *head.action_shape), jnp.logical_not(greedy)


def pick(weights: Array, uniform: Array) -> Array:
    """A place along the last axis, in proportion to its weight."""
    passed = jnp.cumsum(weights, axis=-1, dtype=jnp.float32)
    reached = (passed - weights <= uniform[..., None] * passed[..., -1:]) & (weights > 0)
    return jnp.where(reached, np.arange(weights.shape[-1], dtype=np.int32), -1).max(axis=-1)
