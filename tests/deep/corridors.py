"""Compiled tasks whose right values can be worked out by hand."""

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import qlearn


class Corridor(qlearn.CompiledTask):
    """Three steps right reach the prize. Action 0 steps back, and is illegal at the wall."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    max_steps = 6

    def reset(self, noise):
        return jnp.int32(0)

    def step(self, state, action, noise):
        after = state + 2 * action - 1
        return after, jnp.where(after < 0, 100.0, after == 3), after == 3

    def mask(self, state):
        return jnp.array([state > 0, True])


class Forked(Corridor):
    """Two equal ways right, so that two networks may disagree on which is best."""

    action_space = spaces.Discrete(3)

    def step(self, state, action, noise):
        return super().step(state, jnp.minimum(action, 1), noise)

    def mask(self, state):
        return jnp.array([state > 0, True, True])


class DeepSea(qlearn.CompiledTask):
    """Osband et al. (2019). Each step sinks a row. Only going right every time, at a small cost,
    reaches the prize, and which action goes right differs from cell to cell."""

    action_space = spaces.Discrete(2)

    def __init__(self, size=14):
        self.size, self.right = size, np.random.default_rng(0).integers(2, size=(size, size))
        self.observation_space = spaces.Box(0, 1, (size * size,))

    def reset(self, noise):
        return jnp.zeros(2, jnp.int32)

    def step(self, state, action, noise):
        row, column = state
        right = action == jnp.asarray(self.right)[row, column]
        reward = right * ((column == self.size - 1) - 0.01 / self.size)
        after = jnp.stack([row + 1, jnp.clip(column + 2 * right - 1, 0, self.size - 1)])
        return after, reward, row + 1 == self.size

    def observe(self, state):
        return 1.0 * (jnp.arange(self.size**2) == state[0] * self.size + state[1])
