"""Networks with random weights and scales, which need no training."""

from types import SimpleNamespace

import jax
import numpy as np

from qlearn.deep.network import network
from qlearn.deep.network.head import Head
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import NetworkSpec
from qlearn.tasks.observations import leaves_of


def inputs_of(space, own_encoder=False, **given):
    settings = SimpleNamespace(
        **dict.fromkeys(["read_as", "channels", "frames", "centre_on"]) | given
    )
    return Inputs.of(leaves_of(space), settings, own_encoder)


def spec_of(space, head=None, hidden=(10, 7), **fields):
    inputs = inputs_of(space, own_encoder="encoder" in fields)
    return NetworkSpec(inputs, head or Head((3,), dueling=True), hidden, **fields)


def shaken(params, seed=0):
    """Every array is far from its first value, so that none can be left out unnoticed."""
    rng = np.random.default_rng(seed)

    def noise(x, low, high):
        return np.asarray(x + rng.uniform(low, high, x.shape), np.float32)

    weights = jax.tree.map(lambda x: noise(x, -0.2, 0.2), params.weights)
    inputs, values = jax.tree.map(lambda x: noise(x, 0.5, 2), (params.inputs, params.values))
    return network.Params(weights, inputs, values._replace(knee=params.values.knee))


def random_policy(space, head=None, **fields):
    spec = spec_of(space, head, **fields)
    return NetworkPolicy(spec, shaken(network.init(spec, 0)), leaves_of(space))
