"""Amounts that share what they learn, and moves that change nothing."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import qlearn
from qlearn.agent.training.first_steps import Facts
from qlearn.deep.network.head import Head
from qlearn.export import write
from qlearn.recipe.actions import _has_no_ops


class Order(gym.Env):
    """One step. Units should meet the demand, the dial should be at its share, and 2 pays."""

    observation_space = spaces.Box(10, 90, (1,))
    action_space = spaces.Tuple(
        (spaces.Box(0, 100, (1,), int), spaces.Box(0, 1, (1,)), spaces.Discrete(3))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.demand = self.np_random.uniform(10, 90, 1).astype("f4")
        return self.demand, {}

    def step(self, action):
        misses = np.concatenate([action[0], 100 * action[1]]) - self.demand
        return self.demand, 10 * (action[2] == 2) - abs(misses).sum(), True, False, {}


class Locks(gym.Env):
    """Four locks, each of which opens to one of five keys. Only the last one pays."""

    observation_space, action_space = spaces.Box(0, 4, (1,)), spaces.Discrete(5)
    KEYS = (3, 1, 4, 2)

    def reset(self, *, seed=None, options=None):
        self.opened = self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.opened, self.age = self.opened + int(action == self.KEYS[self.opened]), self.age + 1
        won = self.opened == 4
        return np.float32([self.opened]), float(won), won, self.age == 50, {}


def exported_values(agent, observations, folder):
    write(agent, folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return session.run(["q_values"], {session.get_inputs()[0].name: observations})[0]


def test_amounts_are_found_closely_with_a_few_tries_of_each(tmp_path):
    agent = qlearn.DQN(Order, steps=6000, steps_per_update=6, frames=1).learn()
    demands = np.float32([[20], [37], [55], [81]])
    units, dial, kind = agent.act(demands)
    assert units == pytest.approx(demands, abs=4) and 100 * dial == pytest.approx(demands, abs=4)
    assert kind.tolist() == [2] * 4
    q = agent.q_values(demands)
    assert q.shape == (4, 101 + 101 + 3)
    assert exported_values(agent, demands, tmp_path) == pytest.approx(q, abs=1e-3)
    agent.save(tmp_path / "run")
    np.testing.assert_array_equal(qlearn.load(tmp_path / "run").q_values(demands), q)


def test_an_ordered_head_sums_waves_that_shrink_as_they_get_finer():
    head = Head((3, 2), dueling=True, ordered=(True, False))
    half, whole = np.array([1, 0, -1]) * 0.75**0.5, np.array([0.5, -1, 0.5]) / 2
    found = head.outputs(np.float32([2, 4, 1, 7, 10]))[0]
    assert found == pytest.approx([*(10 + 2 * half + 4 * whole), 7, 13], abs=1e-5)


@pytest.mark.parametrize(
    ("space", "given", "ordered", "width"),
    [
        (spaces.Box(-1, 1, (1,)), {}, True, 101),
        (spaces.Box(-1e-3, 1e6, (6,)), {}, True, 6 * 21),
        (spaces.Box(0, 10, (2,), int), {}, True, 22),
        (spaces.Box(0, 5, (2,), int), {}, False, 36),
        (spaces.Box(-1, 1, (2,)), {"factored": False}, False, 25),
        (spaces.Box(-1, 1, (6,)), {"ordered": False}, False, 18),
        (spaces.Box(-1, 1, (1,)), {"preset": "textbook"}, False, 9),
        (spaces.Discrete(50), {}, False, 50),
        (spaces.MultiDiscrete([20, 20]), {"ordered": True}, True, 40),
    ],
)
def test_the_spaces_decide_which_actions_are_ordered(space, given, ordered, width):
    agent = qlearn.DQN((Order.observation_space, space), **given)
    assert (agent.settings.ordered, agent.spec.head.width) == (ordered, width)
    for name in ("ordered", "factored", "action_bins"):
        again = given | {name: agent.recipe[name].value}
        assert qlearn.DQN((Order.observation_space, space), **again).settings == agent.settings


def test_at_gamma_one_a_move_that_changes_nothing_is_never_the_best(tmp_path):
    agent = qlearn.DQN(Locks, steps=5000, gamma=1, steps_per_update=4, frames=1).learn()
    assert agent.recipe["avoid_no_ops"].value
    states = np.float32([[0], [1], [2], [3]])
    assert tuple(agent.act(states)) == Locks.KEYS
    q = agent.q_values(states)
    assert q == pytest.approx(np.ones((4, 5)), abs=0.15)  # a wrong key costs nothing but time
    assert exported_values(agent, states, tmp_path) == pytest.approx(q, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "reward", "expected"), [(0, 0, True), (0, -5, True), (1, 0, False), (0, 2, False)]
)
def test_waiting_is_no_dead_end_if_it_pays_or_ever_brings_a_change(changes, reward, expected):
    before, never = np.zeros((200, 1)), np.zeros(200, bool)
    after = before + (np.arange(200) < changes)[:, None]
    facts = Facts([before], np.zeros((200, 1), int), np.full(200, reward), [after], never, never)
    assert _has_no_ops(facts) == expected
