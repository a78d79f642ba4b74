"""The values' running scale, so that rewards of any size need no tuning (van Hasselt et al., 2016).

One scale can't serve a task whose penalty is a thousand times its other rewards: the differences
that decide good play would be lost in the network's noise. In such a task, values below a knee are
predicted by their logarithm. Targets are still averaged in the task's units, and the TD error is
only weighted by the prediction, so a value is still an expectation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.network.weights import Weights

WINDOW = 1e3  # updates that the scale is a mean of, at most
WILD = 300  # times the usual reward, for a penalty to call for a knee
MARGIN = 3  # times the usual reward and the usual value, at least, down to the knee
E_FOLD = 0.1  # of the knee: below it, each such step multiplies a value by e
MOST_WILD_ERROR = 8.0  # standard deviations that wild targets may add to a batch's mean TD error


class ValueScale(NamedTuple):
    """A value is `expanded(mean + std * output)`."""

    mean: Array
    std: Array
    target_std: Array  # `std` is this, kept away from zero
    largest_reward: Array
    largest_penalty: Array
    knee: Array  # its depth; 0 while no penalty has called for one
    updates: Array  # so far


def new_scale() -> ValueScale:
    zeros = {name: np.zeros((), np.float32) for name in ValueScale._fields}
    return ValueScale(**zeros)._replace(std=np.ones((), np.float32))


def expanded(scale: ValueScale, compressed: jax.Array) -> jax.Array:
    if isinstance(scale.knee, np.ndarray) and not scale.knee:  # keeps an exported model short
        return compressed
    knee = jnp.where(scale.knee > 0, scale.knee, 1)
    folds = jnp.maximum(-compressed / knee - 1, 0) / E_FOLD
    # Past any value that the penalties could sum to, it goes on in a straight line.
    most = jnp.log(jnp.maximum(100 * scale.largest_penalty / knee, 1))
    curved = jnp.minimum(folds, most)
    below = -knee * jnp.exp(curved) * (1 + folds - curved)
    return jnp.where((scale.knee > 0) & (folds > 0), below, compressed)


def _compressed(knee: Array, values: Array) -> jax.Array:
    ratio = -values / jnp.where(knee > 0, knee, jnp.inf)
    return jnp.where(ratio > 1, -knee * (1 + E_FOLD * jnp.log(jnp.maximum(ratio, 1))), values)


def standardised(
    scale: ValueScale, chosen: jax.Array, values: jax.Array, targets: jax.Array, counted: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A batch's predictions (for the actions taken, and for all) and its targets, in units of the
    network's output, for the loss to compare."""
    predicted = jax.lax.stop_gradient(chosen.mean(axis=-1, keepdims=True))
    knee = jnp.where(scale.knee > 0, scale.knee, jnp.inf)
    unit = scale.std * jnp.where(predicted < -knee, -predicted / (E_FOLD * knee), 1)
    # Until a wild penalty has been learned, its gradient is bounded: Adam would otherwise hardly
    # move for thousands of updates after. The bound is on the batch, so a rare one keeps its size.
    shortfalls = jnp.where(counted[..., None] & (targets < -knee), predicted - targets, 0)
    shortfalls = jnp.maximum(shortfalls, 0)
    kept = MOST_WILD_ERROR / jnp.maximum((shortfalls / unit).mean(), MOST_WILD_ERROR)
    fixed = jax.lax.stop_gradient(chosen)
    chosen = jnp.where(shortfalls > 0, fixed + kept * (chosen - fixed), chosen)
    return (chosen - scale.mean) / unit, (values - scale.mean) / unit, (targets - scale.mean) / unit


def track(
    scale: ValueScale,
    targets: Array,
    valid: Array,
    rewards: Array,
    td_error: Array,
    updates: Array | int,
) -> ValueScale:
    """Take in a round's targets. The last round's TD error counts as variance too, or the network
    could only creep toward targets that are all alike."""
    scale = _with_rewards(scale, rewards, targets, valid)
    count = valid.sum().astype(jnp.float32)
    new = jnp.where(count > 0, updates, 0).astype(jnp.float32)
    total = jnp.minimum(scale.updates + new, jnp.maximum(new, WINDOW))
    rate = new / jnp.maximum(total, 1)
    gaps = jnp.where(valid, _compressed(scale.knee, targets) - scale.mean, 0)
    error = jnp.minimum(td_error, jnp.where(scale.knee > 0, scale.knee, jnp.inf))
    # Squares are taken in this unit, where they can't overflow.
    unit = jnp.maximum(jnp.maximum(jnp.abs(gaps).max(), error), scale.target_std) + 1e-30
    gap, square = ((y / jnp.maximum(count, 1)).sum() for y in (gaps / unit, (gaps / unit) ** 2))
    error = jnp.where(scale.updates > 0, error / unit, gap)  # a new network predicts the mean
    variance = (1 - rate) * (scale.target_std / unit) ** 2
    variance += rate * (square - rate * gap**2 + error**2)
    mean, target_std = scale.mean + rate * gap * unit, unit * jnp.sqrt(jnp.maximum(variance, 0))
    largest = jnp.maximum(scale.largest_reward, -_compressed(scale.knee, -scale.largest_penalty))
    std = jnp.maximum(target_std, 0.01 * jnp.maximum(jnp.abs(mean), largest))
    std = jnp.where(std > 0, std, scale.std)
    return scale._replace(mean=mean, std=std, target_std=target_std, updates=total)


def _with_rewards(scale: ValueScale, rewards: Array, targets: Array, valid: Array) -> ValueScale:
    """There is a knee once the largest penalty stands far apart from the usual rewards."""

    def mean_size(x: Array, among: Array) -> jax.Array:
        return jnp.where(valid & among, jnp.abs(x), 0).sum() / jnp.maximum((valid & among).sum(), 1)

    rewards = jnp.where(valid, rewards, 0)
    penalty = jnp.maximum(scale.largest_penalty, -rewards.min())
    is_wild = rewards < -penalty / 30
    usual = mean_size(rewards, ~is_wild & (rewards != 0))
    # A shallow knee leaves a fine scale. But the rarer a penalty is, the larger the TD error
    # that one sample of it must be allowed.
    first = usual * jnp.clip(0.5 * valid.sum() / jnp.maximum(is_wild.sum(), 1), MARGIN, 100)
    later = MARGIN * jnp.maximum(usual, mean_size(targets, targets > -scale.knee))
    knee = jnp.where(penalty > jnp.maximum(WILD * usual, 10 * first), first, 0)
    knee = jnp.where(scale.knee > 0, jnp.maximum(scale.knee, later), knee)
    begins_again = (scale.knee == 0) & (knee > 0) & (scale.std > 10 * knee)
    mean, target_std, updates = (
        jnp.where(begins_again, 0, x) for x in (scale.mean, scale.target_std, scale.updates)
    )
    reward = jnp.maximum(scale.largest_reward, rewards.max())
    return ValueScale(mean, scale.std, target_std, reward, penalty, knee, updates)


def rescaled(spec: NetworkSpec, weights: Weights, old: ValueScale, new: ValueScale) -> Weights:
    """The weights that give the same values under a new scale. Where that is far finer, the old
    values are noise to it, and the head begins again."""
    kept = ((new.knee == 0) | (old.std < 10 * new.std)) / new.std
    head = spec.head.rescaled(weights.head, kept * old.std, kept * (old.mean - new.mean))
    return weights._replace(head=head)
