"""The one network: an encoder, hidden layers, a recurrent core if there is memory, and a head."""

import functools
import itertools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import runtime
from qlearn.deep.config import NetworkSpec
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import GRU, Convolution, Dense, convolutions, layer_norm
from qlearn.errors import QlearnError, require_memory

MOST_WEIGHTS = 500_000_000
LARGE_LAYER = 2**16  # weights


class Network(eqx.Module):
    encoder: Any
    convolutions: list[list[Convolution]]
    hidden: list[Dense]
    core: GRU | None
    head: Dense  # last, so that its weights end the flat vector
    shape: NetworkSpec = eqx.field(static=True)

    def __init__(self, shape: NetworkSpec, rng: np.random.Generator) -> None:
        self.shape = shape
        self.encoder = shape.encoder.module if shape.encoder else None
        stacks = [(*i.shape[:2], i.shape[2] * shape.frames) for i in shape.inputs.images]
        width = shape.inputs.numbers + sum(shape.inputs.counts)
        images = () if shape.encoder else shape.inputs.images
        made = [convolutions(image, shape.frames, rng) for image in images]
        self.convolutions = [layers for layers, _ in made]
        if shape.encoder:
            width = _own_width(self.encoder, width, stacks)
        width += sum(size for _, size in made) + (shape.actions if shape.memory_size else 0)
        _require_room([width, *shape.hidden, shape.actions])
        self.hidden, self.core = [], None
        for size in shape.hidden:
            self.hidden.append(Dense(width, size, rng))
            width = size
            if shape.memory_size and self.core is None:
                self.core = GRU(width, shape.memory_size, rng)
                width += shape.memory_size
        # A zero head predicts nothing in any units, so the rewards' scale can't matter.
        self.head = Dense(width, shape.actions + shape.dueling, rng, size=shape.plain)

    def __call__(
        self, seen: Observation, previous: Any = None, memory: Any = None
    ) -> tuple[jax.Array, jax.Array | None]:
        """Values for a batch of scaled inputs, and the core's memory after each.

        With a core, the batch is time-major sequences, flattened. `previous` is then (time, batch)
        previous actions, -1 at an episode's start, and `memory` is as before the first step.
        """
        x = self._encode(seen)
        if self.core:
            x = jnp.concat([x, previous.reshape(-1, 1) == jnp.arange(self.shape.actions)], axis=1)
        for layer in self.hidden:
            x = jax.nn.relu(layer(x) if self.shape.plain else layer_norm(layer(x)))
            if self.core and layer is self.hidden[0]:
                memory = self.core(memory, x.reshape(*previous.shape, -1), previous < 0)
                x = jnp.concat([x, memory.reshape(len(x), -1)], axis=1)
        outputs = self.head(x)
        return dueling(outputs[:, :-1], outputs[:, -1:]) if self.shape.dueling else outputs, memory

    def _encode(self, seen: Observation) -> jax.Array:
        if self.encoder is not None:
            return _own_features(self.encoder, seen)
        features = []
        for layers, x in zip(self.convolutions, seen.images, strict=True):
            for layer in layers:
                x = jax.nn.relu(layer(x))
            features.append(x.reshape(len(x), -1))
        if not features:
            return seen.vector
        if width := seen.vector.shape[1]:
            # Beside an image's many features, a few numbers would go unheard.
            gain = 1 if self.shape.plain else math.sqrt(sum(x.shape[1] for x in features) / width)
            features.append(gain * seen.vector)
        return jnp.concat(features, axis=1)


def dueling(advantages: jax.Array, value: jax.Array) -> jax.Array:
    return value + advantages - advantages.mean(axis=-1, keepdims=True)


def narrowed(network: Network) -> Network:
    """With its costly products in bfloat16, where the processor gains by that. The head and the
    core keep float32, since their rounding would not average out."""
    layers = [layer for layer in network.hidden if layer.weight.size >= LARGE_LAYER]
    for stack, image in zip(network.convolutions, network.shape.inputs.images, strict=False):
        layers += [layer.dense for layer in stack if image.block > 1]
    if not (layers and runtime.multiplies_bfloat16()):
        return network
    costly = {id(layer.weight) for layer in layers}
    return jax.tree.map(lambda x: x.astype(jnp.bfloat16) if id(x) in costly else x, network)


def flatten(network: Network) -> np.ndarray:
    """All weights as one vector, which makes each step of the optimiser one pass over memory."""
    leaves = jax.tree.leaves(eqx.filter(network, eqx.is_inexact_array))
    return np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float32)


def unflatten(shape: NetworkSpec, weights: Any) -> Network:
    shapes, tree, rest = _skeleton(shape)
    ends = [0, *itertools.accumulate(map(math.prod, shapes))]
    pieces = jax.lax.split(weights, np.diff(ends).tolist())
    leaves = [piece.reshape(size) for piece, size in zip(pieces, shapes, strict=True)]
    return eqx.combine(jax.tree.unflatten(tree, leaves), rest)


def head_size(shape: NetworkSpec) -> tuple[int, int]:
    """How many of the last weights are the head's, and how many of those add to every value."""
    weight, bias = _skeleton(shape)[0][-2:]
    return math.prod(weight) + bias[0], 1 if shape.dueling else bias[0]


@functools.lru_cache(maxsize=64)
def _skeleton(shape: NetworkSpec) -> tuple[list[tuple[int, ...]], Any, Any]:
    arrays, rest = eqx.partition(Network(shape, np.random.default_rng(0)), eqx.is_inexact_array)
    leaves, tree = jax.tree.flatten(arrays)
    return [leaf.shape for leaf in leaves], tree, rest


def _own_features(encoder: Any, seen: Observation) -> jax.Array:
    """A user's encoder takes one observation, with images channel-first as Equinox has them."""
    given = [seen.vector] if seen.vector.shape[1] else []
    given += [image.transpose(0, 3, 1, 2) for image in seen.images]
    features = jax.vmap(encoder)(*given)
    return features.reshape(len(features), -1)


def _own_width(encoder: Any, width: int, stacks: list[tuple[int, int, int]]) -> int:
    seen = Observation(
        np.zeros((1, width), "f4"), tuple(np.zeros((1, *stack), "f4") for stack in stacks)
    )
    try:
        return jax.eval_shape(lambda seen: _own_features(encoder, seen), seen).shape[1]
    except (TypeError, ValueError, RuntimeError) as error:
        shapes = [(width,)] * bool(width) + [(stack[2], *stack[:2]) for stack in stacks]
        raise QlearnError(
            f"The encoder must take one observation, as arrays of shapes {shapes}, and return "
            f"features. It raised: {str(error).splitlines()[0]}"
        ) from error


def _require_room(widths: list[int]) -> None:
    if len(widths) < 3:
        raise QlearnError("hidden needs at least one layer, such as hidden=(64, 64).")
    count = sum(a * b for a, b in itertools.pairwise(widths))
    what, mend = f"A network of {count:,} weights", "Make `hidden` or the observation smaller."
    if count > MOST_WEIGHTS:
        raise QlearnError(f"{what} is past the limit of {MOST_WEIGHTS:,}. {mend}")
    require_memory(48.0 * count, what, mend)
