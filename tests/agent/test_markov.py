import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from qlearn.agent.probes.markov import needs_memory
from qlearn.tasks.task import Task


class Recall(gym.Env):
    """Pays for naming the card that was shown `lag` steps ago, apart from some noise."""

    observation_space = action_space = spaces.Discrete(3)

    def __init__(self, lag, noise=0.0):
        self.lag, self.noise = lag, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = [self.np_random.integers(3)]
        return self.cards[-1], {}

    def step(self, action):
        right = len(self.cards) > self.lag and action == self.cards[-1 - self.lag]
        self.cards.append(self.np_random.integers(3))
        reward = right + self.noise * self.np_random.normal()
        return self.cards[-1], reward, len(self.cards) > 50, False, {}


class Drift(gym.Env):
    """Things cross a screen that wraps around, each at a speed that the observation shows."""

    observation_space, action_space = spaces.Box(-1, 1, (6,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 6)
        return self.state, {}

    def step(self, action):
        self.state[:3] = (self.state[:3] + 0.1 * self.state[3:]) % 1
        return (
            self.state,
            action * np.sin(9 * self.state[0]),
            self.np_random.random() < 0.02,
            False,
            {},
        )


class Dots(gym.Env):
    """A ball and a paddle. The ball bounces about, or falls straight, or wanders at random."""

    observation_space, action_space = spaces.Box(0, 255, (10, 12), np.uint8), spaces.Discrete(3)

    def __init__(self, motion):
        self.motion = motion

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ball, self.paddle = self.np_random.integers(1, 8, 2), 5
        self.heading = self.np_random.choice([-1, 1], 2)
        return self.picture(), {}

    def step(self, action):
        self.heading = {
            "bounces": np.where(self.ball % 8 == 0, -self.heading, self.heading),
            "falls": np.array([1, 0]),
            "wanders": self.np_random.choice([-1, 1], 2),
        }[self.motion]
        self.ball = (self.ball + self.heading) % 9
        self.paddle = np.clip(self.paddle + action - 1, 0, 11)
        return self.picture(), 0.0, self.np_random.random() < 0.03, False, {}

    def picture(self):
        picture = np.zeros((10, 12), np.uint8)
        picture[tuple(self.ball)] = picture[9, self.paddle] = 255
        return picture


def showing(make, entries):
    def wrapped():
        space = spaces.Box(-np.inf, np.inf, (len(entries),))
        return gym.wrappers.TransformObservation(make(), lambda state: state[entries], space)

    return wrapped


def evidence(task, seed=0, steps=None, **arguments):
    return needs_memory(Task.open(task, arguments), seed, steps)


@pytest.mark.parametrize(("lag", "noise"), [(1, 0), (3, 0.5), (20, 0)])
def test_a_reward_for_recalling_is_noticed_with_its_lag(lag, noise):
    assert evidence(Recall, lag=lag, noise=noise).lag == lag


@pytest.mark.parametrize(
    "task",
    [showing(lambda: gym.make("CartPole-v1"), [0, 2]), "pong-blind"],
)
def test_positions_without_velocities_are_noticed(task):
    assert "moving" in evidence(task).reason


@pytest.mark.parametrize("seed", range(3))
def test_markov_tasks_need_none_however_noisy_or_nonlinear(seed):
    assert evidence(Recall, seed, lag=0, noise=3) is None
    for task in (Drift, "Pendulum-v1", "Blackjack-v1", lambda: gym.make("Acrobot-v1")):
        assert evidence(task, seed) is None


def test_an_environment_object_and_a_short_run_take_no_extra_steps():
    env = Recall(1)
    assert evidence(env) is None
    assert not hasattr(env, "cards")
    assert evidence(Recall, steps=2000, lag=1) is None


@pytest.mark.parametrize("seed", range(2))
def test_a_small_picture_gets_frames_only_if_they_show_its_motion(seed):
    assert evidence(Dots, seed, motion="bounces").frames == 4
    assert evidence(Dots, seed, motion="falls") is None
    assert evidence(Dots, seed, motion="wanders") is None
