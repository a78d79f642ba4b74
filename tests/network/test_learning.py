"""What a network can learn from, and what must never matter to it."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from toys import SMALL, Cue, Match

import qlearn
from qlearn.export import write

RECURRENT = SMALL | {
    "batch_size": 8,
    "sequence_length": 6,
    "burn_in": 2,
    "memory_size": 8,
    "learning_rate": 0.005,
}


class Choose(gym.Env):
    """Of 25 readings, the signs of the first two name the action that pays. The last action is
    never right. All its variations share compiled code."""

    action_space = spaces.Discrete(5)

    def __init__(self, shape=(25,), units=1, shift=0, pay=1, order=range(5), penalty=0, glitch=0):
        self.observation_space = spaces.Box(-np.inf, np.inf, shape)
        self.units, self.shift, self.pay, self.order = units, shift, pay, list(order)
        self.penalty, self.glitch = penalty, glitch

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        signs = np.sign(self.np_random.random(25) - 0.5)
        self.right = 2 * (signs[1] > 0) + (signs[0] > 0)
        readings = self.units * (signs + self.shift)
        readings[:2] += self.glitch * (self.np_random.random() < 0.003)
        return np.float32(readings).reshape(self.observation_space.shape), {}

    def step(self, action):
        meant = self.order[action]
        reward = self.pay * (meant == self.right) + self.penalty * (meant == 4)
        return self.reset()[0], float(reward), True, False, {}


def variations():
    rng = np.random.default_rng(0)
    for _ in range(2):
        yield {"pay": 10 ** rng.uniform(-12, 20)}
        units = 10 ** rng.uniform(-6, 6, 25)
        yield {"shape": (5, 5), "units": units, "shift": rng.normal(0, 1000, 25)}
        yield {"order": rng.permutation(5), "penalty": -(10 ** rng.uniform(3, 20))}
    yield {"glitch": 1e9}


def chooser(task=Choose, **arguments):
    settings = SMALL | {"learning_rate": 0.005, "steps": 6000}
    return qlearn.DQN(lambda: task(**arguments), **settings).learn()


@pytest.mark.parametrize("arguments", [{}, *variations()], ids="-".join)
def test_units_shapes_orders_and_unused_penalties_never_matter(arguments):
    agent, pay = chooser(**arguments), arguments.get("pay", 1)
    assert not agent.has_memory
    assert agent.evaluate(200).mean / pay > 0.95
    q = agent.q_values([Choose(**arguments).reset(seed=seed)[0] for seed in range(20)])
    assert np.median(q.max(axis=1)) / pay == pytest.approx(1, abs=0.3)
    if penalty := arguments.get("penalty"):
        assert 0.1 < np.median(q.min(axis=1)) / penalty < 10


class Offers(Choose):
    """One step in 200 has an offer, far above the usual noise. Action 0 alone refuses it."""

    def reset(self, *, seed=None, options=None):
        readings, _ = super().reset(seed=seed)
        self.price = self.np_random.uniform(1, 10) * (self.np_random.random() < 0.005)
        readings[0] = 1e-3 * readings[0] + self.price
        return readings, {}

    def step(self, action):
        reward = (self.price - 5) * (action > 0) * (self.price > 0)
        return self.reset()[0], float(reward), True, False, {}


def test_a_rare_amount_keeps_its_size():
    settings = SMALL | {
        "steps": 30_000,
        "replay_size": 30_000,
        "learning_rate": 0.005,
        "epsilon": 1,
    }
    agent = qlearn.DQN(lambda: Offers(units=np.arange(25) == 0), **settings).learn()
    q = agent.q_values(np.outer([2, 3, 7, 9], np.arange(25) == 0))
    assert q[:, 1:].mean(axis=1) == pytest.approx([-3, -2, 2, 4], abs=1)


def test_a_small_change_in_a_huge_number_is_seen_by_act_and_export(tmp_path):
    space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    shown = np.array([[1.7e9 + second, 0.5] for second in range(2)])
    agent = qlearn.DQN(
        lambda: Match(space, spaces.Discrete(2), list(zip(shown, [1, 0], strict=True))),
        steps=5000,
        **SMALL,
    ).learn()
    assert agent.act(shown).tolist() == [1, 0]
    write(agent, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(["action"], {"obs": shown})[0].tolist() == [1, 0]


@pytest.mark.parametrize(("sizes", "factored", "values"), [(33, False, 1089), (3, True, 6)])
def test_factored_can_be_overruled(tmp_path, sizes, factored, values):
    task = spaces.Discrete(2), spaces.MultiDiscrete([sizes, sizes])
    assert qlearn.DQN(task).settings.factored != factored
    qlearn.DQN(task, factored=factored).save(tmp_path)
    assert qlearn.load(tmp_path).q_values(0).shape == (values,)


class Gamble(Choose):
    """Action 0 pays 1, or a wild penalty one time in a hundred. The others pay nothing."""

    def step(self, action):
        reward = (action == 0) * (-1e6 if self.np_random.random() < 0.01 else 1.0)
        return self.reset()[0], reward, True, False, {}


def test_a_rare_wild_penalty_still_counts():
    agent = chooser(Gamble, units=0)
    assert -3e4 < agent.learner.policy.q_values([np.zeros((1, 25))])[0, 0] < -3e3


@pytest.fixture(scope="module")
def remembering():
    return qlearn.train(Cue, steps=12_000, **RECURRENT)


def test_drqn_remembers_a_cue(remembering):
    assert remembering.evaluate(200).mean == 1


def test_act_carries_memory_reset_clears_it_and_q_values_leaves_it(remembering):
    agent, blank = remembering, np.zeros(2)
    agent.reset()
    fresh = agent.q_values(blank)
    for cue, shown in enumerate(np.eye(2)):
        agent.reset()
        assert np.array_equal(agent.q_values(blank), fresh)
        for each in (shown, blank, blank):
            agent.act(each)
            assert np.array_equal(agent.q_values(blank), agent.q_values(blank))
        assert agent.act(blank) == cue
    agent.reset()
    answers = [agent.act(each) for each in (np.eye(2), *[np.zeros((2, 2))] * 3)]
    assert answers[-1].tolist() == [0, 1]


@pytest.mark.parametrize("picture", [True, False])
def test_stacked_frames_show_the_past(picture):
    settings = SMALL | {"frames": 3, "steps": 8000, "learning_rate": 0.003}
    agent = qlearn.DQN(Cue, task_args={"wait": 2, "picture": picture}, **settings).learn()
    assert agent.evaluate(200).mean == 1
    assert "reset()" in agent.notes()[-1]


def test_a_grid_of_codes_is_read_together_with_text():
    space = spaces.Dict(view=spaces.Box(0, 255, (6, 6, 2), np.uint8), mission=spaces.Text(20))
    pairs = []
    for code, colour in np.ndindex(3, 2):
        view = np.ones((6, 6, 2), np.uint8)
        view[2, 3, 0] = 4 + code
        pairs.append(
            ({"view": view, "mission": f"go to {['red', 'blue'][colour]}"}, (code + colour) % 2)
        )
    settings = SMALL | {"replay_size": 2000, "learning_rate": 0.003, "batch_size": 16}
    agent = qlearn.DQN(lambda: Match(space, spaces.Discrete(2), pairs), steps=6000, **settings)
    assert agent.learn().act([shown for shown, _ in pairs]).tolist() == [
        right for _, right in pairs
    ]
