"""Running scales, so that raw units and rewards of any size need no tuning."""

from typing import Any

import jax
import jax.numpy as jnp

from qlearn.deep.config import NetworkSpec
from qlearn.deep.network import network
from qlearn.deep.network.inputs import Observation


def track_inputs(
    shape: NetworkSpec, statistics: jax.Array, seen: Observation, ticks: jax.Array
) -> jax.Array:
    """The mean and variance so far of each number and each pixel."""
    columns = [seen.vector[:, : shape.inputs.numbers]]
    columns += [image.reshape(len(image), -1).astype(jnp.float32) for image in seen.images]
    values = jnp.concat(columns, axis=1)
    rate = 1 / jnp.minimum(ticks + 1, 1e5)
    return _blend(statistics[0], statistics[1], values.mean(axis=0), values.var(axis=0), rate)


def track_targets(
    moments: jax.Array, targets: jax.Array, errors: jax.Array, weights: jax.Array, updates: Any
) -> jax.Array:
    """The mean and variance of the targets of about the last thousand updates. The errors count
    as variance too, or the network could only creep toward targets that are all alike."""
    total = weights.sum()
    shares = weights / jnp.maximum(total, 1e-30)
    mean = (shares * targets).sum()
    variance = (shares * (jnp.square(targets - mean) + jnp.square(errors))).sum()
    rate = (total > 0) / jnp.minimum(updates + 1, 1000)
    return jax.lax.stop_gradient(_blend(moments[0], moments[1], mean, variance, rate))


def output_scale(moments: jax.Array, before: jax.Array, largest_reward: jax.Array) -> jax.Array:
    mean, variance = moments
    scale = jnp.maximum(jnp.sqrt(variance), 0.01 * jnp.maximum(abs(mean), largest_reward))
    return jnp.stack([mean, jnp.where(scale > 0, scale, before[1])])


def stretch(
    shape: NetworkSpec, count: int, old: jax.Array, new: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """What to multiply and then add to `count` weights so that their values stay as they are when
    the output scale changes (Pop-Art; van Hasselt et al., 2016)."""
    head, shifting = network.head_size(shape)
    place = jnp.arange(count)
    factor = jnp.where(place >= count - head, old[1] / new[1], 1)
    return factor, jnp.where(place >= count - shifting, (old[0] - new[0]) / new[1], 0)


def _blend(
    mean: jax.Array,
    variance: jax.Array,
    new_mean: jax.Array,
    new_variance: jax.Array,
    rate: jax.Array,
) -> jax.Array:
    gap = new_mean - mean
    variance += rate * (new_variance - variance + (1 - rate) * gap * gap)
    return jnp.stack([mean + rate * gap, variance])
