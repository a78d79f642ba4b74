"""Compiled tasks whose right values can be worked out by hand."""

import jax.numpy as jnp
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
