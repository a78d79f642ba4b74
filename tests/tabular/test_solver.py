import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from tabular.models import random_model

import qlearn
from qlearn.tabular import solver


def test_cliff_walking_whose_goal_is_not_absorbing():
    assert qlearn.solve("CliffWalking-v1", gamma=1).start_value == -13
    assert qlearn.solve("CliffWalking-v1", gamma=0.9).start_value == pytest.approx(-7.458, abs=1e-3)


def test_frozen_lake_whose_next_states_repeat():
    moves, values = gym.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(800):
        q = [
            [
                sum(p * (r + 0.99 * values[t] * (not end)) for p, t, r, end in moves[s][a])
                for a in range(4)
            ]
            for s in range(16)
        ]
        values = np.max(q, axis=1)
    np.testing.assert_allclose(qlearn.solve("FrozenLake-v1").q, q, atol=1e-8)
    assert qlearn.solve("FrozenLake-v1", 1).start_value == pytest.approx(14 / 17)


@given(
    st.integers(0, 2**32), st.integers(1, 7), st.booleans(), st.sampled_from([0, 0.5, 0.9, 0.9999])
)
def test_random_models_against_linear_algebra(seed, states, deterministic, gamma):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(states, 0.3), (3, states))
    if deterministic:
        probabilities = np.eye(states)[probabilities.argmax(axis=2)]
    rewards, every = rng.normal(size=(states, 3)), np.arange(states)
    task = qlearn.MDP(probabilities, rewards)

    def value_of(policy):
        return np.linalg.solve(
            np.eye(states) - gamma * probabilities[policy, every], rewards[every, policy]
        )

    policy = rng.integers(3, size=states)
    np.testing.assert_allclose(
        solver.policy_values(task.model, policy, gamma), value_of(policy), 1e-7
    )
    best = qlearn.solve(task, gamma)
    q = rewards + gamma * (probabilities @ value_of(best.policy)).T
    np.testing.assert_allclose(best.q, q, 1e-7)
    np.testing.assert_allclose(best.values, q.max(axis=1), 1e-7)


def test_infinite_values_are_refused():
    with pytest.raises(qlearn.QlearnError, match="infinite"):
        qlearn.solve(([[[1.0]]], [1.0]), gamma=1)
    with pytest.raises(qlearn.QlearnError, match="infinite"):
        qlearn.solve(([[[1.0]], [[1.0]]], [[1.0, -1e12]]), gamma=1)


@pytest.mark.parametrize("slippery", [False, True])
def test_at_gamma_1_the_policy_and_the_argmax_make_progress(slippery):
    lake = gym.make("FrozenLake8x8-v1", is_slippery=slippery)
    best = qlearn.solve(lake, gamma=1)
    for policy in best.policy, best.q.argmax(axis=1):
        assert qlearn.solve(lake, 1, policy=policy).start_value == pytest.approx(1, abs=1e-5)


@given(st.integers(0, 2**32), st.sampled_from([0.5, 1]))
def test_the_value_of_a_stochastic_policy(seed, gamma):
    model, policy = random_model(seed), np.random.default_rng(seed).dirichlet(np.ones(3), 5)
    found = qlearn.solve(model.task(), gamma, policy=policy)
    np.testing.assert_allclose(found.q[:-1], model.q_of(policy[:-1], gamma), atol=1e-7)


def test_sweeps_of_the_books_4x4_grid_world():
    """Sutton and Barto's figure 4.1."""
    grid = qlearn.Maze("G...\n.A..\n....\n...G", gold=0, bump=True)

    def top_row(**how):
        return qlearn.solve(grid, 1, **how).values[:4].tolist()

    assert top_row(policy="random", sweeps=2) == [0, -1.75, -2, -2]
    assert top_row(policy="random", sweeps=10) == pytest.approx([0, -6.1, -8.4, -9.0], abs=0.05)
    assert top_row(policy="random") == pytest.approx([0, -14, -20, -22])
    assert top_row(sweeps=2) == [0, -1, -2, -2]
    assert top_row(sweeps=0) == [0] * 4


@pytest.mark.parametrize("policy", [[[1], [0, 1]], [1, 2], np.full((25, 4), 0.25), "best"])
def test_a_policy_that_does_not_fit_is_refused(policy):
    with pytest.raises(qlearn.QlearnError, match="probabilities"):
        qlearn.solve("maze", policy=policy)


def test_a_richly_connected_model_is_never_factored(monkeypatch):
    """Factoring it would take minutes. One state's huge cost must not blur the other values."""
    monkeypatch.setattr("scipy.sparse.linalg.spsolve", None)
    size, rng = 5000, np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(size), 3), rng.integers(1, size, size=3 * size)
    moves = sparse.csr_array((np.full(3 * size, 1 / 3), (rows, columns)), shape=(size, size))
    rewards = np.append(-1e12, rng.random(size - 1))
    values = qlearn.solve(qlearn.MDP([moves], rewards[:, None]), 0.9999).values
    np.testing.assert_allclose(values, rewards + 0.9999 * (moves @ values), rtol=1e-11)


def test_a_long_undiscounted_walk_is_exact():
    """A random walk from a reflecting end takes n squared steps to go n tiles."""
    corridor = qlearn.Maze("A" + "." * 1499 + "G", gold=0)
    assert qlearn.solve(corridor, 1, policy="random").start_value == pytest.approx(
        -(1500**2), abs=1
    )


def test_a_state_from_which_a_policy_never_ends_is_worth_minus_infinity():
    left, right = 2, 3
    found = qlearn.solve(qlearn.Maze("GA..", gold=0, bump=True), 1, policy=[0, left, right, right])
    assert found.values.tolist() == [0, -1, -np.inf, -np.inf]
    assert found.start_value == -1


def test_an_illegal_action_in_a_policy_is_named():
    with pytest.raises(qlearn.QlearnError, match="In state 0, the policy takes action 0"):
        qlearn.solve("maze", policy=[0] * 25)


def test_a_dense_model_s_policy_against_linear_algebra():
    rng, states = np.random.default_rng(0), np.arange(120)
    moves, rewards = rng.dirichlet(np.ones(120), (3, 120)), rng.normal(size=(120, 3))
    policy = rng.integers(3, size=120)
    expected = np.linalg.solve(np.eye(120) - 0.9 * moves[policy, states], rewards[states, policy])
    found = solver.policy_values(qlearn.MDP(moves, rewards).model, policy, 0.9)
    assert found == pytest.approx(expected)
