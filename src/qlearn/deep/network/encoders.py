"""The first stage of the network: convolutions that suit an image, or the user's own module."""

from collections.abc import Mapping

import jax
import numpy as np

from qlearn.deep import runtime
from qlearn.deep.network import saving
from qlearn.deep.network.images import Image
from qlearn.deep.network.inputs import Inputs, Observation
from qlearn.deep.network.layers import Array, Convolution
from qlearn.errors import QlearnError


def convolutions(image: Image) -> tuple[list[Convolution], int]:
    """The layers for an image, and how many features they give. From 48 pixels a side they are
    those of Mnih et al. (2015), with more strides for more than about 110."""
    height, width, _ = image.shape
    layers: list[Convolution] = []

    def add(filters: int, kernel: int, stride: int) -> None:
        nonlocal height, width
        layers.append(Convolution(filters, kernel, stride))
        height, width = map(layers[-1].side_after, (height, width))

    folded = image.block > 1
    if folded:
        add(32, 2, 1)  # 8 by 8 with a stride of 4, on the folded image
    elif image.codes:
        add(16, 1, 1)  # what a cell holds means the same wherever it is
    strides = 0
    while min(height, width) > 12 or (folded and not strides):
        strides += 1
        add(64 if folded else 16 * strides, 4, 2)
    if folded or not strides:
        add(64 if folded else 16, 3, 1)
    return layers, height * width * layers[-1].filters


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
        stacks = [(i.height, i.width, i.planes * frames) for i in inputs.images]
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
