"""Adam (Kingma and Ba, 2015), the built-in optimiser.

Its bias corrections are folded into two scalars. Optax's divides every weight's moments by them,
which shows in a small network's speed, and importing Optax shows in a short run's.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Weights

FIRST_DECAY, SECOND_DECAY, EPSILON = 0.9, 0.999, 1e-6
_SETTLED = 2**20  # updates, long after which the corrections are 1


class State(NamedTuple):
    updates: Array
    mu: Weights  # the gradient's running mean
    nu: Weights  # its square's


def begin(weights: Weights) -> State:
    zeros = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), weights)
    return State(np.zeros((), np.int32), zeros, zeros)


def step(weights: Weights, gradient: Weights, state: State, rate: Array) -> tuple[Weights, State]:
    count = jnp.minimum(state.updates, _SETTLED) + 1
    first, second = 1 - jnp.array([FIRST_DECAY, SECOND_DECAY]) ** count.astype(jnp.float32)
    size, floor = rate * jnp.sqrt(second) / first, EPSILON * jnp.sqrt(second)
    mu = jax.tree.map(lambda m, g: FIRST_DECAY * m + (1 - FIRST_DECAY) * g, state.mu, gradient)
    nu = jax.tree.map(
        lambda v, g: SECOND_DECAY * v + (1 - SECOND_DECAY) * g * g, state.nu, gradient
    )
    weights = jax.tree.map(lambda w, m, v: w - size * m / (jnp.sqrt(v) + floor), weights, mu, nu)
    return weights, State(count, mu, nu)
