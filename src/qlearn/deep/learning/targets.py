"""The target that a value is moved toward."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from qlearn.deep.learning.replay import Rows
from qlearn.deep.network.layers import Array
from qlearn.deep.rules import Step


class Returns(NamedTuple):
    reward: Array  # the discounted sum
    discount: Array  # of the value that follows
    length: Array  # in steps; 0 where the row is no transition


def q_learning(step: Step) -> Array:
    """The reward, plus the discounted value of the next action that the selector ranks first."""
    best = step.next_selector.argmax()
    next_value = jnp.where(jnp.arange(len(step.next_values)) == best, step.next_values, 0).sum()
    return step.reward + step.discount * next_value


def n_step_returns(
    rows: Rows, exists: Array, gamma: Array, n_step: int, cut_returns: bool
) -> Returns:
    """For each n from 1 to `n_step`, the returns from each row of a window but its last `n_step`.

    A sum stops early where its episode ends, where replay ends, and with `cut_returns` before an
    exploring action.
    """
    count = len(exists) - n_step
    terminated = rows.discount[:-1] == 0
    is_transition = exists[:-1] & rows.is_step[:-1] & (terminated | exists[1:] & ~rows.first[1:])
    continues = is_transition & ~rows.first[:-1] & ~(cut_returns & rows.explored[:-1])

    def extend(carry: tuple[Returns, Array], n: Array) -> tuple[tuple, Returns]:
        def nth(array: Array, skip: int = 0) -> Array:
            return jax.lax.dynamic_slice_in_dim(array, n + skip, count)

        so_far, going = carry
        returns = Returns(
            so_far.reward + jnp.where(going, so_far.discount * nth(rows.reward), 0),
            so_far.discount * jnp.where(going, gamma * nth(rows.discount), 1),
            so_far.length + going,
        )
        return (returns, going & nth(continues, 1) & ~nth(terminated)), returns

    zeros = jnp.zeros_like(rows.reward[:count])
    start = Returns(zeros, zeros + 1, zeros.astype(jnp.int32)), is_transition[:count]
    return jax.lax.scan(extend, start, jnp.arange(n_step))[1]


def lambda_return(n_step_targets: Array, decay: Array) -> Array:
    """The mean over the first axis, with weights that fall by `decay`. The last has the rest."""
    weights = jnp.power(decay, jnp.arange(len(n_step_targets))).at[:-1].multiply(1 - decay)
    return jnp.tensordot(weights, n_step_targets, 1, precision="highest")
