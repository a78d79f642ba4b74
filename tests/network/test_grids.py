"""Centring a grid on the agent, and advantage learning."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from network.networks import inputs_of
from toys import SMALL

import qlearn
from qlearn.deep.network.head import Head


@given(st.integers(5, 9), st.integers(5, 9), st.integers(0, 2**32))
def test_a_centred_grid_is_the_grid_and_its_edges_rolled(height, width, seed):
    rng = np.random.default_rng(seed)
    grid = rng.integers(3, size=(height, width, 2), dtype=np.uint8)
    row, column = rng.integers(height), rng.integers(width)
    grid[row, column, 1] = 7
    inputs = inputs_of(spaces.Box(0, 7, grid.shape, np.uint8), centre_on=(1, 7))
    edges = [[7 * (i == 0 or j == 0) for j in range(width)] for i in range(height)]
    wanted = np.roll(np.dstack([grid, edges]), (height // 2 - row, width // 2 - column), (0, 1))
    assert np.array_equal(inputs.encode([grid[None]]).images[0][0], wanted)


def test_each_dimensions_gaps_are_narrowed_toward_its_own_best():
    head = Head((2, 3), advantage_learning=0.75)
    outputs = head.with_true_gaps(jnp.array([[[1.0, 5, -2, -10, -6]]]))
    assert outputs.ravel().tolist() == [4, 5, -2, -4, -3]


def test_advantage_learning_leaves_every_value_in_the_tasks_units():
    rewards = np.array([[1.0, 0.0, 0.5], [0.0, 2.0, -1.0]])
    chain = qlearn.MDP(np.eye(2)[[[0, 0], [1, 1], [0, 1]]], rewards)
    # Staying in state 1 is worth 2 / (1 - 0.5), and state 0 is worth 2 by either good action.
    exact = rewards + 0.5 * np.array([[2, 4, 2], [2, 4, 4]])
    settings = SMALL | {
        "envs": 1,
        "gamma": 0.5,
        "epsilon": 1,
        "steps": 12_000,
        "learning_rate": 0.01,
    }
    agent = qlearn.DQN(chain, advantage_learning=0.8, **settings).learn()
    assert agent.learner.policy.q_values([np.arange(2)]) == pytest.approx(exact, abs=0.05)
