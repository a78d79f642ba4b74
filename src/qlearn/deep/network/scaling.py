"""The inputs' running scale, so that raw units need no tuning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.images import Image
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec

FURTHEST = 10.0  # standard deviations; inputs are clipped there
INPUT_WINDOW = 1e6  # observations that the input scale is a mean of, at most
_LARGEST = 1e17  # a sum of such numbers' squares fits in a float32


class Moments(NamedTuple):
    mean: Array
    variance: Array


class InputScale(NamedTuple):
    observations: Array  # so far
    numbers: Moments
    images: tuple[Moments, ...]  # of each pixel


def new_input_scale(spec: NetworkSpec) -> InputScale:
    def zeros(*shape: int) -> Moments:
        return Moments(np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    images = () if spec.plain else tuple(zeros(*image.shape) for image in spec.inputs.images)
    return InputScale(np.zeros((), np.float32), zeros(spec.inputs.numbers), images)


def scale_inputs(spec: NetworkSpec, scale: InputScale, observation: Observation) -> Observation:
    """A batch as the first layer takes it: numbers standardised, and discrete values one-hot."""
    if spec.vector_frames > 1:
        frames = observation.vector.reshape(-1, spec.inputs.width + 1)
        scaled = _scaled_vector(spec, scale, frames[:, :-1]) * frames[:, -1:]
        return Observation(scaled.reshape(len(observation.vector), -1), ())
    images = (
        _planes(image, x, None if spec.plain else scale.images[i], spec.frames)
        for i, (image, x) in enumerate(zip(spec.inputs.images, observation.images, strict=True))
    )
    return Observation(_scaled_vector(spec, scale, observation.vector), tuple(images))


def _scaled_vector(spec: NetworkSpec, scale: InputScale, stored: Array) -> jax.Array:
    vector, indices = jnp.split(stored, [spec.inputs.numbers], axis=1)
    if not spec.plain:
        vector = _standardised(vector, scale.numbers)
    if counts := spec.inputs.counts:
        if len(counts) > 1:
            indices = indices[:, np.repeat(np.arange(len(counts)), counts)]
        one_hot = indices == np.concatenate([np.arange(n, dtype=np.float32) for n in counts])
        vector = jnp.concat([vector, one_hot.astype(jnp.float32)], axis=1)
    return vector


def inverse_std(moments: Moments) -> Array:
    # Below a millionth of its mean, a float32's variation is only rounding.
    return (moments.variance + (1e-6 * moments.mean) ** 2 + 1e-30) ** -0.5


def _standardised(x: Array, moments: Moments) -> jax.Array:
    return jnp.clip((x - moments.mean) * inverse_std(moments), -FURTHEST, FURTHEST)


def _planes(image: Image, stack: Array, moments: Moments | None, frames: int) -> jax.Array:
    x = amounts = jnp.asarray(stack, jnp.float32)
    if moments is not None and not image.is_binary:
        # Taking each pixel's mean away leaves what moves. Left in, a bright, still background
        # drowns a small ball, and the network learns a constant.
        groups = image.shape[2] // image.block**2 if image.scales_channels else 1
        variance = moments.variance.reshape(-1, groups).mean(axis=0)
        repeats = x.shape[-1] // groups if groups > 1 else 1
        amounts = _standardised(
            x, Moments(jnp.tile(moments.mean, frames), jnp.tile(variance, repeats))
        )
    elif image.dtype == np.uint8 and not image.is_binary:
        amounts = x * (1 / 255)
    if not image.codes:
        return amounts
    one_hot = x[..., None] == np.array(image.codes, np.float32)
    planes = one_hot.reshape(*x.shape[:-1], -1).astype(jnp.float32)
    return jnp.concat([planes, amounts], axis=-1) if image.has_amounts else planes


def track_inputs(
    spec: NetworkSpec, scale: InputScale, observation: Observation, valid: Array
) -> InputScale:
    """Take in the `valid` rows of a block of single frames."""
    count = valid.sum().astype(jnp.float32)
    total = jnp.minimum(scale.observations + count, jnp.maximum(count, INPUT_WINDOW))
    rate, shares = count / jnp.maximum(total, 1), valid / jnp.maximum(count, 1)

    def tracked(moments: Moments, block: Array) -> Moments:
        x = jnp.asarray(block, jnp.float32).reshape(len(block), moments.mean.size)
        mean, variance = (moment.ravel() for moment in moments)
        if block.dtype.itemsize > 1:
            x = _winsorised(x, valid, Moments(mean, variance))
        # Measured from one of its own rows, a constant has no variance, not even from rounding.
        origin = x[valid.argmax()]
        block_mean = origin + shares @ (x - origin)
        gap = block_mean - mean
        variance += rate * (shares @ jnp.square(x - block_mean) - variance + (1 - rate) * gap * gap)
        return Moments(*(y.reshape(moments.mean.shape) for y in (mean + rate * gap, variance)))

    numbers = tracked(scale.numbers, observation.vector[:, : spec.inputs.numbers])
    each = zip(spec.inputs.images, scale.images, observation.images, strict=True)
    images = (moments if image.is_binary else tracked(moments, x) for image, moments, x in each)
    return InputScale(total, numbers, tuple(images))


def _winsorised(x: jax.Array, valid: Array, moments: Moments) -> jax.Array:
    """Clipped as the network's inputs are, so that a wild reading can't swamp the scale. Numbers
    that stay out there still widen it within a few blocks."""
    x = jnp.clip(jnp.where(valid[:, None], x, x[valid.argmax()]), -_LARGEST, _LARGEST)
    # Until a number has varied, there is only the block to go by. A median of three, and the
    # geometric mean of the gaps between rows, are hardly moved by a wild one and need no sorting.
    a, b, c = x[0], x[len(x) // 2], x[-1]
    median = jnp.clip(a, jnp.minimum(b, c), jnp.maximum(b, c))
    gaps = abs(x - jnp.roll(x, len(x) // 3 + 1, axis=0))
    logs = jnp.log(jnp.where(gaps > 0, gaps, 1)).sum(axis=0)
    usual_gap = jnp.exp(logs / jnp.maximum((gaps > 0).sum(axis=0), 1).astype(jnp.float32))
    has_varied = moments.variance > 0
    centre = jnp.where(has_varied, moments.mean, median)
    reach = FURTHEST * jnp.where(has_varied, 1 / inverse_std(moments), usual_gap)
    return jnp.clip(x, centre - reach, centre + reach)
