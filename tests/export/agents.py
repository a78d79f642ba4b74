"""Small agents of every kind that can be exported."""

import dataclasses

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import qlearn
from qlearn.agent.run import RunFolder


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


def network(folder, observations, actions=None, *, algo="DQN", encoder=None, **settings):
    """With random weights and scales, which tell a wrong export apart as well as learned ones."""
    env = Noise(observations, actions)
    getattr(qlearn, algo)(env, encoder=encoder, hidden=(8, 8), **settings).save(folder)
    run, rng = RunFolder(folder), np.random.default_rng(0)
    saved = run.read()
    policy = {
        name: np.float32(array + rng.normal(0, 0.1, array.shape))
        if name == "weights"
        else np.float32(array + rng.uniform(0.5, 3, array.shape))
        for name, array in saved.policy.items()
    }
    run.write(dataclasses.replace(saved, policy=policy))
    return qlearn.load(folder, encoder=encoder)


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

MAKERS = {
    "maze": lambda _: qlearn.TabularQ("maze").learn(3000),
    "dense table": lambda _: table(
        spaces.Tuple([spaces.Discrete(3, start=10), MIXED["inner"]]), PAIRS, double=True
    ),
    "sparse table": lambda _: table(box(30, low=-2, high=2, dtype=np.int8), steps=11),
    "sparse table with like states": lambda _: table(spaces.MultiDiscrete([2, 2**17]), steps=16),
    "empty sparse table": lambda _: table(spaces.Discrete(10**9), steps=0),
    "binned table": lambda _: table(
        spaces.Dict({"at": box(3), "flag": spaces.Discrete(2)}),
        bins=(4, 1, 7),
        limits=[(-20, 20), (0, 1), (-30, 35)],
    ),
    "vector": lambda run: network(run, box(4)),
    "textbook": lambda run: network(run, spaces.Discrete(9, start=3), preset="textbook"),
    "dict": lambda run: network(run, MIXED, PAIRS),
    "stacked image": lambda run: network(run, picture(15, 14), frames=3),
    "large image": lambda run: network(run, picture(3, 50, 53), frames=1),
    "recurrent": lambda run: network(run, box(4), algo="DRQN", memory_size=5),
    "recurrent image": lambda run: network(
        run,
        spaces.Tuple([box(6, 7, 2, dtype=np.float64), spaces.MultiBinary([5, 5]), box(2)]),
        algo="DRQN",
        memory_size=5,
        frames=2,
    ),
    "own encoder": lambda run: network(
        run, spaces.Tuple([box(3), box(2, 7, 6, low=-2, high=2)]), encoder=Layers(), frames=1
    ),
}
