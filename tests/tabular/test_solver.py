import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    chances = rng.dirichlet(np.full(states, 0.3), (3, states))
    if deterministic:
        chances = np.eye(states)[chances.argmax(axis=2)]
    rewards, every = rng.normal(size=(states, 3)), np.arange(states)
    task = qlearn.MDP(chances, rewards)

    def value_of(policy):
        return np.linalg.solve(
            np.eye(states) - gamma * chances[policy, every], rewards[every, policy]
        )

    policy = rng.integers(3, size=states)
    np.testing.assert_allclose(
        solver.policy_values(task.model, policy, gamma), value_of(policy), 1e-7
    )
    best = qlearn.solve(task, gamma)
    q = rewards + gamma * (chances @ value_of(best.policy)).T
    np.testing.assert_allclose(best.q, q, 1e-7)
    np.testing.assert_allclose(best.values, q.max(axis=1), 1e-7)


def test_infinite_values_are_refused():
    with pytest.raises(qlearn.QlearnError, match="infinite"):
        qlearn.solve(([[[1.0]]], [1.0]), gamma=1)
