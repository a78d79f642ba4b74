import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from qlearn.agent.training.first_steps import play_at_random
from qlearn.recipe import memory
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
        return self.state.copy(), {}

    def step(self, action):
        self.state[:3] = (self.state[:3] + 0.1 * self.state[3:]) % 1
        return (
            self.state.copy(),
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


class Arms(gym.Env):
    """Each arm pays with a probability of its own, which may be drawn again for each episode."""

    observation_space = spaces.Discrete(1)

    def __init__(self, arms, changes, length):
        self.action_space, self.changes, self.length = spaces.Discrete(arms), changes, length
        self.odds = np.linspace(0.1, 0.9, arms)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.odds, self.age = (
            self.np_random.permutation(self.odds) if self.changes else self.odds,
            0,
        )
        return 0, {}

    def step(self, action):
        self.age += 1
        return 0, self.np_random.random() < self.odds[action], False, self.age == self.length, {}


class Level(gym.Env):
    """A level that the actions raise and lower. The noise is in the level, or in its reading."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, misread):
        self.misread = misread

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.normal(size=1)
        return self.level, {}

    def step(self, action):
        noise = self.np_random.normal()
        self.level = 0.98 * self.level + 0.4 * action - 0.2 + (not self.misread) * noise
        return self.level + self.misread * noise, 0.0, False, False, {}


def showing(make, entries):
    def wrapped():
        space = spaces.Box(-np.inf, np.inf, (len(entries),))
        return gym.wrappers.TransformObservation(make(), lambda state: state[entries], space)

    return wrapped


def evidence(task, seed=0, **arguments):
    opened = Task.open(task, arguments)
    return memory.find(opened, play_at_random(opened, 2048, seed))


@pytest.mark.parametrize(("lag", "noise"), [(1, 0), (3, 0.5), (20, 0)])
def test_a_reward_for_recalling_is_noticed_with_its_lag(lag, noise):
    found = evidence(Recall, lag=lag, noise=noise)
    assert (found.lag, found.frames) == (lag, lag + 1)


@pytest.mark.parametrize("seed", range(2))
def test_odds_that_differ_by_episode_are_noticed_and_fixed_ones_are_not(seed):
    assert "Rewards" in evidence(Arms, seed, arms=8, changes=True, length=150).reason
    for arms, length in ((8, 150), (8, 10**6), (200, 10**6)):
        assert evidence(Arms, seed, arms=arms, changes=False, length=length) is None


@pytest.mark.parametrize("seed", range(2))
def test_a_noisy_sensor_is_noticed_and_a_noisy_world_is_not(seed):
    assert evidence(Level, seed, misread=True).recurrent
    assert evidence(Level, seed, misread=False) is None


@pytest.mark.parametrize(
    "task",
    [showing(lambda: gym.make("CartPole-v1"), [0, 2]), "pong-blind"],
)
def test_positions_without_velocities_are_noticed(task):
    assert "moving" in evidence(task).reason


@pytest.mark.parametrize("seed", range(2))
def test_markov_tasks_need_none_however_noisy_or_nonlinear(seed):
    assert evidence(Recall, seed, lag=0, noise=3) is None
    for task in (Drift, "Pendulum-v1", "Blackjack-v1", lambda: gym.make("Acrobot-v1")):
        assert evidence(task, seed) is None


@pytest.mark.parametrize("seed", range(2))
def test_an_angle_that_wraps_around_is_no_noisy_sensor(seed):
    class Heading(Level):
        def step(self, action):
            self.level = (self.level + action - 0.5 + np.pi) % (2 * np.pi) - np.pi
            return self.level, 0.0, False, self.np_random.random() < 0.02, {}

    assert evidence(Heading, seed, misread=False) is None


def test_numbers_beside_a_map_get_a_core_since_frames_would_not_hold_them():
    def make():
        space = spaces.Dict(card=spaces.Discrete(3), map=spaces.MultiBinary([5, 5]))
        blank = np.zeros((5, 5), np.int8)
        return gym.wrappers.TransformObservation(
            Recall(3), lambda x: {"card": x, "map": blank}, space
        )

    found = evidence(make)
    assert (found.lag, found.frames, found.recurrent) == (3, 1, True)


class Current(gym.Env):
    """A point that drifts in a smooth field. The observation is the whole state."""

    action_space = spaces.Discrete(2)

    def __init__(self, size, field):
        self.observation_space, self.field = spaces.Box(-np.inf, np.inf, (size,)), field

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.np_random.uniform(-2, 2, self.observation_space.shape)
        return self.at, {}

    def step(self, action):
        self.at = self.at + 0.05 * self.field(self.at) + 0.02 * action - 0.01
        return self.at, -abs(self.at).sum(), False, self.np_random.random() < 0.01, {}


@pytest.mark.parametrize("size", [2, 6])
@pytest.mark.parametrize("field", [lambda x: x - x**3, lambda x: np.sin(3 * np.roll(x, 1))])
def test_a_curved_drift_is_no_hidden_velocity(size, field):
    assert evidence(lambda: Current(size, field)) is None


def test_many_categories_are_tested_in_little_memory():
    class Wide(Level):
        observation_space = spaces.MultiDiscrete([200] * 100)

        def reset(self, *, seed=None, options=None):
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.integers(200, size=100), 0.0, False, False, {}

    tracemalloc.start()
    found = evidence(Wide, misread=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found is None
    assert peak < 200e6


@pytest.mark.parametrize("seed", range(2))
def test_a_small_picture_gets_frames_only_if_they_show_its_motion(seed):
    assert evidence(Dots, seed, motion="bounces").frames == 4
    assert evidence(Dots, seed, motion="falls") is None
    assert evidence(Dots, seed, motion="wanders") is None


def test_weather_that_moves_every_actions_reward_alike_needs_no_memory():
    class Weather(Arms):
        def reset(self, *, seed=None, options=None):
            found = super().reset(seed=seed)
            self.weather = self.np_random.normal()
            return found

        def step(self, action):
            seen, reward, *others = super().step(action)
            return seen, reward + self.weather, *others

    for seed in range(3):
        assert evidence(Weather, seed, arms=2, changes=False, length=30) is None
