"""The first stage of the network: the encoder of each kind of image, or the user's own module."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import runtime
from qlearn.deep.network import saving
from qlearn.deep.network.images import Grid, Image, sides_after
from qlearn.deep.network.inputs import Inputs, Observation
from qlearn.deep.network.layers import Array, Dense
from qlearn.errors import QlearnError

USUAL_CODES = 12  # in one channel of a grid, however many its space allows


def has_codes(image: Image) -> bool:
    return isinstance(image, Grid) and bool(image.codes)


def image_features(image: Image) -> int:
    return math.prod(sides_after(image.layers, image.shape)) * image.layers[-1].filters


def new_convolutions(image: Image, frames: int, rng: np.random.Generator) -> tuple[Dense, ...]:
    planes = usual = 1
    if isinstance(image, Grid):
        planes = len(image.codes) + image.has_amounts
        usual = min(len(image.codes), USUAL_CODES) + image.has_amounts
    channels = [image.shape[2] * planes * frames, *(layer.filters for layer in image.layers)]
    first, *rest = (layer.new(n, rng) for layer, n in zip(image.layers, channels, strict=False))
    return first._replace(weight=first.weight * math.sqrt(planes / usual)), *rest


def embedded(grid: Grid, layer: Dense, stack: Array, amounts: Array) -> jax.Array:
    """The layer applied to one-hot codes and then the amounts, by looking its rows up."""
    count, weight, total = len(grid.codes), jnp.asarray(layer.weight), jnp.asarray(layer.bias)
    for channel in range(stack.shape[-1]):
        codes = stack[..., channel].astype(np.float32) - grid.codes.start
        known = jnp.clip(codes, 0, count - 1)
        rows = weight.at[known.astype(np.int32) + channel * count]
        found = rows.get(mode="promise_in_bounds", wrap_negative_indices=False)
        total += jnp.where((codes == known)[..., None], found, 0)
    return total + amounts @ weight[-stack.shape[-1] :] if grid.has_amounts else total


class OwnEncoder:
    """A user's Equinox module, compared by identity because its arrays can't be hashed."""

    def __init__(self, module: object) -> None:
        import equinox as eqx  # 0.15 s, which other networks never pay

        if not (isinstance(module, eqx.Module) and callable(module)):
            raise QlearnError(f"encoder must be an Equinox module, not {module!r:.60}.")
        self.module = module
        arrays, rest = eqx.partition(module, eqx.is_inexact_array)
        structure = jax.tree.structure(arrays)
        self._rebuild = lambda leaves: eqx.combine(jax.tree.unflatten(structure, leaves), rest)
        self.weights = {name: x.astype(np.float32) for name, x in saving.named(arrays).items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnEncoder) and other.module is self.module

    def __hash__(self) -> int:
        return id(self.module)

    def __call__(self, weights: Mapping[str, Array], scaled: Observation) -> jax.Array:
        """The module takes one observation, with images channel-first as Equinox has them."""
        module = self._rebuild([weights[name] for name in self.weights])
        given = [scaled.vector] if scaled.vector.shape[1] else []
        given += [image.transpose(0, 3, 1, 2) for image in scaled.images]
        features = jax.vmap(module)(*given)
        return features.reshape(len(features), -1).astype(np.float32)

    def features(self, inputs: Inputs, frames: int) -> int:
        stacks = [(i.height, i.width, i.channels * frames) for i in inputs.images]
        images = tuple(np.zeros((1, *stack), np.float32) for stack in stacks)
        width = inputs.features * inputs.vector_frames(frames)
        example = Observation(np.zeros((1, width), np.float32), images)
        try:
            with runtime.scope():
                return jax.eval_shape(self, self.weights, example).shape[1]
        except (TypeError, ValueError, RuntimeError) as error:
            shapes: list[tuple[int, ...]] = [(width,)] if width else []
            shapes += [(planes, height, width) for height, width, planes in stacks]
            raise QlearnError(
                f"The encoder must take one observation, as arrays of shapes {shapes}, and return "
                f"features. It raised: {str(error).splitlines()[0]}"
            ) from error

    def require_match(self, saved: Mapping[str, tuple[int, ...]]) -> None:
        """`saved` has the shape of each array in a run's encoder."""
        given = {name: x.shape for name, x in self.weights.items()}
        for name in sorted(saved.keys() | given.keys()):
            if saved.get(name) != given.get(name):
                raise QlearnError(
                    f"The run was trained with another encoder: its {name} is "
                    f"{saved.get(name, 'absent')}, and this one's is {given.get(name, 'absent')}. "
                    "Give the encoder that it was trained with."
                )
