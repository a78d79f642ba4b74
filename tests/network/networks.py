"""Networks with random weights and scales, which need no training."""

import jax
import numpy as np
from gymnasium import spaces

from qlearn.deep.network import network
from qlearn.deep.network.head import Head
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.settings import DQNSettings
from qlearn.recipe import inputs
from qlearn.tasks.observations import leaves_of
from qlearn.tasks.task import Task


def inputs_of(space, own_encoder=False, **given):
    return inputs.read(Task.open((space, spaces.Discrete(3))), DQNSettings(**given), own_encoder)


def spec_of(space, head=None, hidden=(10, 7), read=None, **fields):
    given = {"preset": "textbook" if fields.get("plain") else "default"} | (read or {})
    return NetworkSpec(
        inputs_of(space, "encoder" in fields, **given),
        head or Head((3,), dueling=True),
        hidden,
        **fields,
    )


def shaken(params, seed=0):
    """Every array is far from its first value, so that none can be left out unnoticed."""
    rng = np.random.default_rng(seed)

    def noise(x, low, high):
        return np.asarray(x + rng.uniform(low, high, x.shape), np.float32)

    weights = jax.tree.map(lambda x: noise(x, -0.2, 0.2), params.weights)
    scale, values = jax.tree.map(lambda x: noise(x, 0.5, 2), (params.inputs, params.values))
    return network.Params(weights, scale, values._replace(tails=params.values.tails))


def random_policy(space, head=None, **fields):
    spec = spec_of(space, head, **fields)
    return NetworkPolicy(spec, shaken(network.init(spec, 0)), leaves_of(space))
