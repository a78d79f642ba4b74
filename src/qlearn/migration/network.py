"""A network of format 1, which kept all its weights in one vector."""

import itertools
import math

import jax
import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.deep.network import network, pop_art, saving, scaling
from qlearn.deep.network.scaling import InputScale, Moments
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.network.weights import Weights, new_weights
from qlearn.errors import QlearnError


def policy(arrays: Arrays, spec: NetworkSpec, steps: int) -> Arrays:
    """Format 1 didn't record whether a network had learned with masks, so it asks for none."""
    return saving.named(params(arrays, spec, steps)) | {"needs_mask": np.array(False)}


def params(arrays: Arrays, spec: NetworkSpec, steps: int) -> network.Params:
    """From a policy's `weights`, `inputs` and `outputs`."""
    mean, std = (np.array(x, np.float32) for x in arrays["outputs"])
    updates = np.array(min(steps / 16, pop_art.WINDOW), np.float32)  # roughly, as a rule
    values = pop_art.new_scale()._replace(mean=mean, std=std, target_std=std, updates=updates)
    inputs = _input_scale(arrays["inputs"], spec, steps)
    return network.Params(weights(arrays["weights"], spec), inputs, values)


def weights(flat: np.ndarray, spec: NetworkSpec) -> Weights:
    """Also for whatever has one number for each weight, such as Adam's moments."""
    like = new_weights(spec, np.random.default_rng(0))
    # JAX orders a dict's leaves by name, and the vector has them in the module's own order.
    leaves, structure = jax.tree.flatten((list(like.encoder.values()), like._replace(encoder={})))
    if spec.encoder and flat.size != sum(leaf.size for leaf in leaves):
        raise QlearnError("The run was trained with an encoder of another size. Give that one.")
    pieces = _split(flat, [leaf.shape for leaf in leaves], "weights")
    encoder, rest = jax.tree.unflatten(structure, pieces)
    return rest._replace(encoder=dict(zip(like.encoder, encoder, strict=True)))


def _input_scale(rows: np.ndarray, spec: NetworkSpec, steps: int) -> InputScale:
    """From a row of means and a row of variances: for each number, and then for each pixel."""
    if spec.plain:
        return scaling.new_input_scale(spec)
    shapes = [(spec.inputs.numbers,), *(image.shape for image in spec.inputs.images)]
    means, variances = (_split(row, shapes, "inputs") for row in rows)
    numbers, *images = map(Moments, means, variances)
    return InputScale(np.array(min(steps, scaling.INPUT_WINDOW), np.float32), numbers, (*images,))


def _split(flat: np.ndarray, shapes: list[tuple[int, ...]], name: str) -> list[np.ndarray]:
    *ends, size = itertools.accumulate(map(math.prod, shapes))
    if flat.shape != (size,) or flat.dtype != np.float32:
        raise ValueError(f"{name} has shape {flat.shape}, and the run needs {(size,)}")
    return [x.reshape(shape) for x, shape in zip(np.split(flat, ends), shapes, strict=True)]
