import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qlearn.deep.learning import targets
from qlearn.deep.learning.replay import EXPLORED, PREVIOUS, REWARD, TERMINATED
from qlearn.deep.network import network

ALL = np.ones(3, bool)


@pytest.mark.parametrize(
    ("q", "action", "reward", "discount", "target", "error"),
    [([100, 45, 15], 0, 10, 1, 108, 8), ([23, 12, 42], 2, -10, 0, -10, -52)],
)
def test_the_worked_cases(q, action, reward, discount, target, error):
    later, q = jnp.array([76.0, 98, 16]), jnp.array(q, float)
    assert targets.target(reward, discount, later, later, ALL) == target

    def error_of(q):
        return targets.errors(
            q, jnp.array(action), targets.target(reward, discount, later, later, ALL)
        )

    assert error_of(q) == error
    assert jax.grad(error_of)(q).tolist() == [-(i == action) for i in range(3)]


def test_double_picks_with_the_online_network():
    lagging, online = jnp.array([9.0, 2, 5]), jnp.array([0.0, 7, 1])
    assert targets.target(1, 0.5, lagging, lagging, ALL) == 5.5
    assert targets.target(1, 0.5, lagging, online, ALL) == 2


@pytest.mark.parametrize("double", [False, True])
def test_illegal_actions_stay_out_of_the_maximum(double):
    later = jnp.array([100.0, 1])
    picked_by = later + 1 if double else later
    assert targets.target(0, 0.9, later, picked_by, np.array([False, True])) == pytest.approx(0.9)


@pytest.mark.parametrize("double", [False, True])
def test_a_last_state_with_no_legal_action(double):
    def target_of(outputs):
        later = network.dueling(outputs[:2], outputs[2:])
        return targets.target(1.0, 0.0, later, later + 1 if double else later, np.zeros(2, bool))

    value, gradient = jax.value_and_grad(target_of)(jnp.array([1.0, 3, 0]))
    assert value == 1
    assert np.isfinite(gradient).all()


def test_the_dueling_mean_is_over_actions():
    q = network.dueling(jnp.array([[1.0, 3], [50, 90]]), jnp.array([[0.0], [4]]))
    assert q.tolist() == [[-1, 1], [-16, 24]]


def returns_of(rows, exists=None, cut_returns=False):
    """Rows are (reward, terminated, begins an episode, explored); the result is the first's."""
    steps = np.zeros((4, 1, 5), np.float32)
    steps[:, 0, [REWARD, TERMINATED, PREVIOUS, EXPLORED]] = np.array(rows) * [1, 1, -1, 1]
    exists = np.array(exists or [True] * 4)[:, None]
    return [x.item() for x in targets.n_step_returns(steps, exists, 0.5, 3, cut_returns)]


def test_n_step_windows():
    whole = [(1, 0, 1, 1), (2, 0, 0, 0), (4, 0, 0, 1), (64, 0, 0, 0)]
    assert returns_of(whole) == [3, 0.125, 3]
    assert returns_of(whole, cut_returns=True) == [2, 0.25, 2]
    assert returns_of(whole, exists=[True, True, False, False]) == [1, 0.5, 1]

    # The third row is the last observation of an episode that was cut off, and is worth 8.
    rewards, discount, length = returns_of(
        [(1, 0, 1, 0), (2, 0, 0, 0), (0, 0, 0, 0), (64, 0, 1, 0)]
    )
    assert (rewards + discount * 8, length) == (4, 2)
    rewards, discount, _ = returns_of([(1, 0, 1, 0), (2, 1, 0, 0), (64, 0, 1, 0), (64, 0, 0, 0)])
    assert rewards + discount * 8 == 2
    assert returns_of([(0, 0, 0, 0), (64, 0, 1, 0), (64, 0, 0, 0), (64, 0, 0, 0)])[2] == 0
