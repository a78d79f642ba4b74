"""What gradient descent changes: a tree of float32 arrays."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.encoders import has_codes, new_convolutions
from qlearn.deep.network.layers import GRU, Array, Dense
from qlearn.deep.network.lists import ROW_TAILS, RowWeights
from qlearn.deep.network.spec import NetworkSpec
from qlearn.errors import QlearnError, require_memory

MOST_WEIGHTS = 500_000_000
ANGLE_GAIN = 10  # a share can then cross its range in a few hundred updates


class Weights(NamedTuple):
    encoder: dict[str, Array]  # of the user's own
    convolutions: tuple[tuple[Dense, ...], ...]  # for each image
    gates: tuple[Dense | None, ...]  # from the vector to the cells of each grid of codes
    hidden: tuple[Dense, ...]
    core: GRU | None
    head: Dense
    lists: tuple[RowWeights, ...] = ()
    guess: "Guess | None" = None
    no_ops: Dense | None = None  # beside the head: the log odds that each action changes nothing


class Guess(NamedTuple):
    """An array with a row for each action may be a list or a board. So a second network reads it
    as candidates, each of the two learns alone, and their values are mixed in the share that best
    predicts steps which neither learns from: stacking (Wolpert, 1992)."""

    weights: Weights
    angle: Array  # by which the share can reach 0 or 1, and never gets stuck there

    def mixed(self, whole: Array, listed: Array) -> Array:
        return whole + (1 + jnp.sin(ANGLE_GAIN * self.angle)) / 2 * (listed - whole)


def new_weights(spec: NetworkSpec, rng: np.random.Generator) -> Weights:
    _require_room(spec.dense_weights)
    images = () if spec.encoder else spec.inputs.images
    stacks = tuple(new_convolutions(image, spec.frames, rng) for image in images)
    features = spec.inputs.features
    first_shape, *later_shapes, head_shape = spec.dense_shapes
    # The tails' inputs are nearly always 0, so the first weights are as large as without them.
    unused = 2 * spec.inputs.tails * spec.vector_frames
    first = Dense.new(*first_shape, rng, gain=(1 - unused / first_shape[0]) ** -0.5)
    core = GRU.new(spec.hidden[0], spec.memory_size, rng) if spec.memory_size else None
    tails, vector = 0 if spec.plain else 2 * ROW_TAILS, features * spec.vector_frames
    no_ops = Dense.new(head_shape[0], spec.head.width, rng, 0) if spec.head.avoids_no_ops else None
    return Weights(
        encoder=dict(spec.encoder.weights) if spec.encoder else {},
        convolutions=stacks,
        gates=tuple(
            Dense.new(features, len(stack[0].bias), rng) if has_codes(image) and features else None
            for image, stack in zip(images, stacks, strict=True)
        ),
        hidden=(first, *(Dense.new(*shape, rng) for shape in later_shapes)),
        core=core,
        # A zero head predicts nothing in any units, so the rewards' scale can't matter.
        head=Dense.new(*head_shape, rng, gain=1 if spec.plain else 0),
        lists=tuple(
            RowWeights.new(part, part.columns + tails, vector, spec.hidden[0], head_shape[0], rng)
            for part in spec.inputs.lists
            if not part.guessed_rows
        ),
        guess=Guess(new_weights(spec.as_list, rng), np.zeros((), np.float32))
        if spec.inputs.guess
        else None,
        no_ops=no_ops,
    )


def _require_room(count: int) -> None:
    what, fix = f"A network of {count:,} weights", "Make `hidden` or the observation smaller."
    if count > MOST_WEIGHTS:
        raise QlearnError(f"{what} is past the limit of {MOST_WEIGHTS:,}. {fix}")
    require_memory(48.0 * count, what, fix)
