"""The inputs' running scale, so that raw units need no tuning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.images import Grid, Image
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.lists import ROW_TAILS
from qlearn.deep.network.spec import NetworkSpec

FURTHEST = 10.0  # standard deviations, past which a pixel is an outlier
TAIL = 4.0  # the same for a number
INPUT_WINDOW = 1e6  # observations that the input scale is a mean of, at most
LARGEST = 1e17  # a sum of such numbers' squares fits in a float32


class Moments(NamedTuple):
    mean: Array
    variance: Array


class InputScale(NamedTuple):
    observations: Array  # so far
    numbers: Moments
    images: tuple[Moments, ...]  # of each pixel
    lists: tuple[Moments, ...] = ()  # of each column


def new_input_scale(spec: NetworkSpec) -> InputScale:
    def zeros(*shape: int) -> Moments:
        return Moments(np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    images = () if spec.plain else tuple(zeros(*image.shape) for image in spec.inputs.images)
    lists = tuple(zeros(part.columns) for part in spec.inputs.lists)
    return InputScale(np.zeros((), np.float32), zeros(spec.inputs.numbers), images, lists)


def scaled_vector(spec: NetworkSpec, scale: InputScale, stored: Array) -> jax.Array:
    """A batch as the first layer takes it: numbers standardised, and codes one-hot."""
    inputs, batch = spec.inputs, len(stored)
    if spec.vector_frames > 1:
        stored = stored.reshape(-1, inputs.width + 1)
    vector, indices, shown = jnp.split(stored, [inputs.numbers, inputs.width], axis=1)
    if not spec.plain:
        vector = _standardised(vector, scale.numbers)
        vector = (
            vector.clip(-FURTHEST, FURTHEST) if inputs.clips else with_tails(vector, inputs.tails)
        )
    if counts := inputs.counts:
        if len(counts) > 1:
            indices = indices[:, np.repeat(np.arange(len(counts)), counts)]
        one_hot = indices == np.concatenate([np.arange(n, dtype=np.float32) for n in counts])
        vector = jnp.concat([vector, one_hot.astype(jnp.float32)], axis=1)
    return (
        (vector * shown).reshape(batch, spec.frames * inputs.features)
        if spec.vector_frames > 1
        else vector
    )


def scaled_rows(spec: NetworkSpec, moments: Moments, stored: Array) -> jax.Array:
    rows = jnp.asarray(stored[..., :-1])
    return rows if spec.plain else with_tails(_standardised(rows, moments), ROW_TAILS)


def with_tails(numbers: Array, tails: int) -> jax.Array:
    """An outlier is read by its logarithm, so that it can't drown the other inputs.

    LayerNorm gives nearly the same features for every large input, so an amount that is seldom
    anything but 0 would still lose its size. The logarithm's sine and cosine show it at any scale.
    They are 0 for ordinary numbers, and so several numbers can share one pair.
    """
    excess = _excess(numbers, TAIL)
    numbers = jnp.clip(numbers, -TAIL, TAIL) + excess / TAIL
    if not tails:
        return numbers
    if tails != (count := numbers.shape[-1]):
        excess @= np.eye(tails, dtype=np.float32)[np.arange(count) % tails]
    return jnp.concat([numbers, TAIL * jnp.sin(excess), TAIL * (1 - jnp.cos(excess))], axis=-1)


def scaled_image(spec: NetworkSpec, scale: InputScale, index: int, stack: Array) -> jax.Array:
    image, x = spec.inputs.images[index], jnp.asarray(stack, jnp.float32)
    if _is_binary(image):
        return x
    if spec.plain:
        return x * (1 / 255) if image.dtype == np.uint8 else x
    # Taking each pixel's mean away leaves what moves. Left in, a bright, still background
    # drowns a small ball, and the network learns a constant.
    mean, variance = scale.images[index]
    groups = image.shape[2] if isinstance(image, Grid) else image.channels
    variance = variance.reshape(-1, groups if image.scales_channels else 1).mean(axis=0)
    variance = jnp.tile(variance, x.shape[-1] // groups) if len(variance) > 1 else variance
    x = _standardised(x, Moments(jnp.tile(mean, spec.frames), variance))
    clipped = jnp.clip(x, -FURTHEST, FURTHEST)
    return clipped if spec.inputs.clips else clipped + _excess(x, FURTHEST)


def inverse_std(moments: Moments) -> Array:
    # Below a millionth of its mean, a float32's variation is only rounding.
    return (moments.variance + (1e-6 * moments.mean) ** 2 + 1e-30) ** -0.5


def _standardised(x: Array, moments: Moments) -> jax.Array:
    return jnp.asarray((x - moments.mean) * inverse_std(moments))


def _excess(x: Array, bound: float) -> jax.Array:
    """The logarithm of how many times `x` is past the bound, with its sign."""
    return jnp.sign(x) * jnp.log(jnp.clip(jnp.abs(x) / bound, 1, LARGEST))


def _is_binary(image: Image) -> bool:
    return isinstance(image, Grid) and image.is_binary


def track_inputs(
    spec: NetworkSpec, scale: InputScale, observation: Observation, valid: Array
) -> InputScale:
    """Take in the `valid` rows of a block of single frames."""
    count = valid.sum().astype(jnp.float32)
    total = jnp.minimum(scale.observations + count, jnp.maximum(count, INPUT_WINDOW))

    def tracked(moments: Moments, block: Array, valid: Array = valid) -> Moments:
        rate, shares = (
            valid.any() * count / jnp.maximum(total, 1),
            valid / jnp.maximum(valid.sum(), 1),
        )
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
    images = (moments if _is_binary(image) else tracked(moments, x) for image, moments, x in each)
    lists = (
        tracked(
            moments, x.reshape(-1, x.shape[2])[:, :-1], (valid[:, None] & (x[..., -1] > 0)).ravel()
        )
        for moments, x in zip(scale.lists, observation.lists, strict=True)
    )
    return InputScale(total, numbers, tuple(images), tuple(lists))


def _winsorised(x: jax.Array, valid: Array, moments: Moments) -> jax.Array:
    """Clipped, so that an outlier can't swamp the scale. Numbers that stay out there still widen it
    within a few blocks."""
    x = jnp.clip(jnp.where(valid[:, None], x, x[valid.argmax()]), -LARGEST, LARGEST)
    # Until a number has varied, there is only the block to go by. A median of three, and the
    # geometric mean of the gaps between rows, are hardly moved by an outlier and need no sorting.
    a, b, c = x[0], x[len(x) // 2], x[-1]
    median = jnp.clip(a, jnp.minimum(b, c), jnp.maximum(b, c))
    gaps = abs(x - jnp.roll(x, len(x) // 3 + 1, axis=0))
    logs = jnp.log(jnp.where(gaps > 0, gaps, 1)).sum(axis=0)
    usual_gap = jnp.exp(logs / jnp.maximum((gaps > 0).sum(axis=0), 1).astype(jnp.float32))
    has_varied = moments.variance > 0
    centre = jnp.where(has_varied, moments.mean, median)
    reach = FURTHEST * jnp.where(has_varied, 1 / inverse_std(moments), usual_gap)
    return jnp.clip(x, centre - reach, centre + reach)
