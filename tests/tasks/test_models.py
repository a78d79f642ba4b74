import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import sparse

import qlearn
from qlearn import MDP, QlearnError
from qlearn.tasks.task import Task

# pymdptoolbox's forest example, whose values at gamma 0.9 its documentation gives.
FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
PAYS = np.array([[0, 0], [0, 1], [4, 2]])
EACH = np.repeat(PAYS.T[:, :, None], 3, axis=2)


@pytest.mark.parametrize(
    "task",
    [
        (FOREST, PAYS),
        (FOREST.tolist(), PAYS.tolist()),
        (FOREST, EACH),
        ([m.view(np.matrix) for m in FOREST], PAYS.view(np.matrix)),
        ([sparse.csr_matrix(m) for m in FOREST], sparse.csr_array(PAYS)),
        ([sparse.coo_array(m) for m in FOREST], [sparse.csr_array(m) for m in EACH]),
    ],
)
def test_arrays_in_every_form(task):
    assert qlearn.solve(task, 0.9).values == pytest.approx([26.244, 29.484, 33.484])


def test_starts_terminals_and_masks():
    onward = np.eye(3, k=1)
    task = MDP(
        [onward, onward],
        [[5, 1], [2, 3], [9, 9]],
        starts=0,
        terminals=[2],
        mask=[[0, 1], [1, 1], [0, 0]],
    )
    assert qlearn.solve(task, 0.5).start_value == 1 + 0.5 * 3
    assert qlearn.train(task, gamma=0.5).q_table.tolist() == [[-np.inf, 2.5], [2, 3], [0, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": FOREST * 0.9}, "action 0 in state 0 sum to 0.9"),
        ({"transitions": FOREST.transpose(1, 0, 2)}, r"\(actions, states, states\)"),
        ({"rewards": PAYS.T}, "rewards must have shape"),
        ({"rewards": PAYS * np.nan}, "NaN"),
        ({"starts": 3}, "from 0 to 2"),
        ({"starts": 1, "terminals": [1]}, "terminal"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(QlearnError, match=message):
        MDP(**{"transitions": FOREST, "rewards": PAYS} | arguments)


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


@pytest.mark.parametrize(
    "make",
    [
        Generous,
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: r + 1),
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
    ],
)
def test_p_is_not_trusted_where_it_is_not_the_dynamics(make):
    with pytest.raises(QlearnError, match="isn't known"):
        qlearn.solve(make)
    agent = qlearn.TabularQ(make).learn(200)
    assert agent.task.env.unwrapped.lastaction is not None
    assert np.abs(agent.q_table[np.isfinite(agent.q_table)]).max() >= 1


def test_p_is_trusted_with_arguments_and_as_an_object():
    assert Task.open(gym.make("Taxi-v4", is_rainy=True)).model is not None
    plain = qlearn.solve("FrozenLake-v1", 0.9, task_args={"is_slippery": False})
    assert plain.start_value == pytest.approx(0.9**5)
