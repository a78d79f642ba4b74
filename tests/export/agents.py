"""Small agents of every kind that can be exported."""

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from network.networks import shaken

import qlearn
from qlearn.deep.network.pop_art import Tails


class Noise(gym.Env):
    """Random observations and rewards, in any spaces."""

    def __init__(self, observations, actions=None):
        self.observation_space = observations
        self.action_space = actions or spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.normal(), False, False, {}


def table(observations, actions=None, steps=300, **settings):
    return qlearn.TabularQ(Noise(observations, actions), **settings).learn(steps)


def network(observations, actions=None, *, algo="DQN", **settings):
    """With random weights and scales, which tell a wrong export apart as well as learned ones."""
    agent = getattr(qlearn, algo)(Noise(observations, actions), hidden=(8, 8), **settings)
    agent.policy.params = shaken(agent.policy.params)
    return agent


def with_tails(agent):
    """As after huge rewards of both signs, with both thresholds among its values."""
    policy = agent.policy
    parts = 0, [0.1, 0.2], [0.5, 0.3], [2, 3]
    tails = Tails(*(np.array(each, np.float32) for each in parts))
    values = policy.params.values._replace(tails=tails)
    params = policy.params._replace(values=values)
    agent.start_from(type(policy)(policy.spec, params, policy.leaves).arrays())
    return agent


ACTIVATIONS = [
    *(jax.nn.relu, jax.nn.gelu, jax.nn.silu, jax.nn.elu, jax.nn.selu, jax.nn.leaky_relu),
    *(jax.nn.softplus, jax.nn.sigmoid, jax.nn.softmax, jax.nn.mish, jax.nn.relu6, jnp.tanh),
    lambda x: jax.nn.gelu(x, approximate=False),
]


class Layers(eqx.Module):
    """The layers that docs/deployment.md promises."""

    vector: eqx.nn.Sequential
    image: eqx.nn.Sequential

    def __init__(self):
        key = jax.random.key(0)
        self.vector = eqx.nn.Sequential(
            [eqx.nn.MLP(3, 6, 6, 1, key=key), eqx.nn.LayerNorm(6), eqx.nn.RMSNorm(6)]
        )
        self.image = eqx.nn.Sequential(
            [
                eqx.nn.Conv2d(2, 6, (3, 2), stride=(1, 2), padding=((1, 0), (0, 2)), key=key),
                eqx.nn.MaxPool2d(2, 1, padding=1),
                eqx.nn.AvgPool2d((2, 3), 2),
            ]
        )

    def __call__(self, vector, image):
        x, y = self.vector(vector), self.image(image)
        mixed = jnp.stack([x[0] * x[1], x[::2].max(), x @ y.mean(axis=(1, 2))])
        return jnp.concatenate([*(f(x) for f in ACTIVATIONS), y.ravel(), mixed])


def box(*shape, low=-40.0, high=40.0, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


MIXED = spaces.Dict(
    {
        "speed": box(2, dtype=np.float64),
        "count": box(1, low=0, high=2**40, dtype=np.int64),
        "gear": spaces.Discrete(4, start=10),
        "inner": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[-1, 5])]),
    }
)
PAIRS = spaces.MultiDiscrete([2, 3], start=[1, -1])
LIMBS = spaces.Dict(
    legs=box(2, 2, low=-1, high=3),
    rest=spaces.Tuple([spaces.Discrete(5, start=2), spaces.MultiBinary(2)]),
)

MAKERS = {
    "maze": lambda: qlearn.TabularQ("maze").learn(3000),
    "dense table": lambda: table(
        spaces.Tuple([spaces.Discrete(3, start=10), MIXED["inner"]]), PAIRS, double=True
    ),
    "sparse table": lambda: table(box(30, low=-2, high=2, dtype=np.int8), steps=11),
    "sparse table with like states": lambda: table(spaces.MultiDiscrete([2, 2**17]), steps=16),
    "empty sparse table": lambda: table(spaces.Discrete(10**9), steps=0),
    "binned table": lambda: table(
        spaces.Dict({"at": box(3), "flag": spaces.Discrete(2)}),
        bins=(4, 1, 7),
        limits=[(-20, 20), (0, 1), (-30, 35)],
    ),
    "vector": lambda: network(box(4)),
    "textbook": lambda: network(spaces.Discrete(9, start=3), preset="textbook"),
    "dict": lambda: network(MIXED, PAIRS),
    "stacked image": lambda: network(picture(17, 16), frames=3),
    "stacked vector": lambda: network(MIXED, frames=3),
    "centred grid": lambda: network(box(6, 7, 2, low=0, high=3, dtype=np.uint8), centre_on=(1, 2)),
    "large image": lambda: network(picture(3, 50, 53), frames=1),
    "shrunk image": lambda: network(picture(100, 151, 3), frames=1, picture_side=60),
    "origins": lambda: network(box(2, dtype=np.float64), origins=(0.5, -2)),
    "recurrent": lambda: network(box(4), algo="DRQN", memory_size=5),
    "recurrent image": lambda: network(
        spaces.Tuple([box(6, 7, 2, dtype=np.float64), spaces.MultiBinary([5, 5]), box(2)]),
        read_as="image",
        algo="DRQN",
        memory_size=5,
        frames=2,
    ),
    "grid and text": lambda: network(
        spaces.Dict(view=box(7, 7, 3, low=0, high=20, dtype=np.uint8), mission=spaces.Text(6))
    ),
    "binned action": lambda: network(box(4), box(1, low=-2, high=2), quantiles=3),
    "outliers": lambda: with_tails(network(box(4))),
    "factored": lambda: network(box(4), LIMBS, algo="DRQN", memory_size=5),
    "own encoder": lambda: network(
        spaces.Tuple([box(3), box(2, 7, 6, low=-2, high=2)]), encoder=Layers(), frames=1
    ),
}
