"""The values' running scale, so that rewards of any size need no tuning (van Hasselt et al., 2016).

One linear scale can't serve a task that has a rare reward or penalty a thousand times its others:
the differences that decide good play would be lost in the network's noise. So the scale follows
the usual values, and those far out on either side are predicted by their logarithm. Targets are
still averaged in the task's units, and the TD error is only weighted by the prediction, so a value
is still an expectation. With no such rewards, the whole map is linear.
"""

from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.network.weights import Weights

WINDOW = 1e3  # updates that the scale is a mean of, at most
THRESHOLD = 3  # standard deviations, or usual rewards, from the mean to where a tail begins
OUTLIER = 20  # usual rewards, for a reward to bend its tail
LONGEST_TAIL = 4  # thresholds
MOST_NOISE = 20  # usual rewards, of the TD errors that outliers cause
MOST_TAIL_ERROR = 8.0  # standard deviations that outliers may add to a batch's mean TD error


class Tails(NamedTuple):
    """Each array but `centre` has an entry for the low side, and then one for the high side."""

    centre: Array
    threshold: Array  # the distance from the centre at which the tail begins
    width: Array  # in thresholds: each such step along the tail multiplies the distance by e
    bend: Array  # how many such steps there are before it goes on in a straight line


class ValueScale(NamedTuple):
    """A value is `expanded(mean + std * output)`."""

    mean: Array
    std: Array
    target_std: Array  # `std` is this, kept away from zero
    usual_reward: Array  # the size of one that isn't zero
    largest: Array  # penalty, and reward
    tails: Tails
    updates: Array  # so far


def new_scale() -> ValueScale:
    zero, one = np.zeros((), np.float32), np.ones((), np.float32)
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    return ValueScale(zero, one, zero, zero, zeros, Tails(zero, ones, ones, zeros), zero)


def expanded(scale: ValueScale, compressed: Array, xp: ModuleType = jnp) -> Array:
    tails = scale.tails
    if isinstance(tails.bend, np.ndarray) and not tails.bend.any():  # keeps an export short
        return compressed
    gap = compressed - tails.centre
    threshold, width, bend = _sides(tails, gap, xp)
    steps = xp.maximum(xp.abs(gap) / threshold - 1, 0) / width
    curved = xp.minimum(steps, bend)
    distance = threshold * xp.exp(curved) * (1 + steps - curved)
    far = tails.centre + xp.where(gap > 0, distance, -distance)
    return xp.where(curved > 0, far, compressed)


def _sides(tails: Tails, gap: Array, xp: ModuleType = jnp) -> list[Array]:
    """The threshold, width and bend of the tail on each gap's side."""
    return [xp.where(gap > 0, each[1], each[0]) for each in tails[1:]]


def standardised(
    scale: ValueScale, chosen: jax.Array, values: jax.Array, targets: jax.Array, counted: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A batch's predictions (for the actions taken, and for all) and its targets, in units of the
    network's output, for the loss to compare."""
    tails, fixed = scale.tails, jax.lax.stop_gradient(chosen)
    predicted = fixed.mean(axis=-1, keepdims=True)
    threshold, width, bend = _sides(tails, predicted - tails.centre)
    out = jnp.abs(predicted - tails.centre) / threshold
    growth = jnp.clip(out, 1, jnp.exp(bend))
    # The tail's slope, and a little more, so that errors far out disturb the usual values less.
    unit = scale.std * jnp.where(out > 1, growth / width * jnp.sqrt(1 + jnp.log(growth)), 1)
    # Until an outlier has been learned, its gradient is bounded: Adam would otherwise hardly move
    # for thousands of updates after. The bound is on the batch, so a rare one keeps its size.
    gap = targets - tails.centre
    threshold, _, bend = _sides(tails, gap)
    is_outlier = counted[..., None] & (bend > 0) & (jnp.abs(gap) > threshold)
    shortfalls = jnp.where(is_outlier, jnp.maximum(jnp.sign(gap) * (targets - predicted), 0), 0)
    kept = MOST_TAIL_ERROR / jnp.maximum((shortfalls / unit).mean(), MOST_TAIL_ERROR)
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
    count, rewards = valid.sum().astype(jnp.float32), jnp.where(valid, rewards, 0)
    # If the first rewards were all outliers, the scale was theirs, and it begins again.
    is_misled = (scale.usual_reward > OUTLIER * _usual_size(rewards)) & (scale.updates < WINDOW)
    is_misled &= (valid & (jnp.abs(targets) > scale.target_std / 3)).sum() < count / 5
    blank = new_scale()._replace(largest=scale.largest)
    scale = jax.tree.map(partial(jnp.where, is_misled), blank, scale)
    new = jnp.where(count > 0, updates, 0).astype(jnp.float32)
    total = jnp.minimum(scale.updates + new, jnp.maximum(new, WINDOW))
    rate = new / jnp.maximum(total, 1)
    scale = _with_rewards(scale, rewards, rate)
    # Clipped so, even one target in five may be an outlier without widening the scale.
    spread = jnp.maximum(scale.target_std, scale.usual_reward)
    reach = jnp.where(_has_outliers(scale), 2 * spread, jnp.inf)
    gaps = jnp.where(valid, jnp.clip(targets - scale.mean, -reach[0], reach[1]), 0)
    # Outliers that can't be foreseen widen the scale, so that the bound on them seldom applies.
    # The rarer they are, the more one of them must be allowed to weigh.
    outliers = (valid & (jnp.abs(rewards) > OUTLIER * scale.usual_reward)).sum()
    noise = jnp.minimum(0.2 * count / jnp.maximum(outliers, 1), MOST_NOISE)
    most = jnp.maximum(reach.min() / 8, noise * scale.usual_reward)
    error = jnp.minimum(td_error, most)
    # Squares are taken in this unit, where they can't overflow.
    unit = jnp.maximum(jnp.maximum(jnp.abs(gaps).max(), error), scale.target_std) + 1e-30
    gap, square = ((y / jnp.maximum(count, 1)).sum() for y in (gaps / unit, (gaps / unit) ** 2))
    error = jnp.where(scale.updates > 0, error / unit, gap)  # a new network predicts the mean
    variance = (1 - rate) * (scale.target_std / unit) ** 2
    variance += rate * (square - rate * gap**2 + error**2)
    mean, target_std = scale.mean + rate * gap * unit, unit * jnp.sqrt(jnp.maximum(variance, 0))
    largest = jnp.minimum(scale.largest, reach).max()
    std = jnp.maximum(target_std, 0.01 * jnp.maximum(jnp.abs(mean), largest))
    std = jnp.maximum(std, _has_outliers(scale).any() * scale.usual_reward / THRESHOLD)
    std = jnp.where(std > 0, std, scale.std)
    return _with_tails(scale._replace(mean=mean, std=std, target_std=target_std, updates=total))


def _usual_size(rewards: Array) -> jax.Array:
    """NaN if all are zero. Huge rewards hardly move a mean of inverse square roots, and they are
    left out of the second one. A reward near zero moves it less than it would a harmonic mean."""
    sizes, usual = jnp.abs(rewards), jnp.array(jnp.inf)
    for _ in range(2):
        counted = (sizes > 1e-30) & (sizes <= OUTLIER * usual)
        usual = (counted.sum() / jnp.where(counted, sizes**-0.5, 0).sum()) ** 2
    return usual


def _with_rewards(scale: ValueScale, rewards: Array, rate: Array) -> ValueScale:
    old, fresh = scale.usual_reward, _usual_size(rewards)
    mixed = jnp.where(old > 0, ((1 - rate) * old**-0.5 + rate * fresh**-0.5) ** -2, fresh)
    largest = jnp.maximum(scale.largest, jnp.stack([-rewards.min(), rewards.max()]))
    return scale._replace(usual_reward=jnp.where(fresh > 0, mixed, old), largest=largest)


def _has_outliers(scale: ValueScale) -> Array:
    return scale.largest > OUTLIER * scale.usual_reward


def _with_tails(scale: ValueScale) -> ValueScale:
    """However large the outliers, a tail is bent enough to hold them within a few thresholds. Any
    change to a tail moves the values in it a long way, so it stays until it fits badly."""
    old, threshold = scale.tails, THRESHOLD * jnp.maximum(scale.target_std, scale.usual_reward)
    thresholds = jnp.full(2, threshold + 1e-30)
    bend = jnp.log(jnp.maximum(_has_outliers(scale) * scale.largest / (2 * thresholds), 1))
    misfit = jnp.log(thresholds / old.threshold)
    # A tail that has grown too wide does little harm, and narrowing it would inflate its values.
    fits = jnp.where(scale.updates < WINDOW, jnp.abs(misfit), misfit) < 1
    fits &= jnp.abs(bend + misfit * (bend > 0) - old.bend) < 1
    stays = fits.all() & (jnp.abs(scale.mean - old.centre) < old.threshold.min() / 2) & bend.any()
    new = Tails(scale.mean, thresholds, LONGEST_TAIL / (LONGEST_TAIL + bend), bend)
    return scale._replace(tails=jax.tree.map(partial(jnp.where, stays), old, new))


def rescaled(spec: NetworkSpec, weights: Weights, old: ValueScale, new: ValueScale) -> Weights:
    """The weights that give the same values under a new scale. Where that has begun again, the
    old values are noise to it, and the head begins again too."""
    kept = (new.updates >= old.updates) / new.std
    head = spec.head.rescaled(weights.head, kept * old.std, kept * (old.mean - new.mean))
    if guess := weights.guess:
        guess = guess._replace(weights=rescaled(spec.as_list, guess.weights, old, new))
    return weights._replace(head=head, guess=guess)
