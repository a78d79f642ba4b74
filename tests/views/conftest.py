import gymnasium as gym
import numpy as np
import pytest

import qlearn


class Corridor(gym.Env):
    """Five cells, and no pictures. Going right from the last pays 10 and ends the episode; any
    other step pays -1. Going left is illegal in the first. Time is up after 8 steps."""

    observation_space = gym.spaces.Box(0, 4, (1,), np.float32)
    action_space = gym.spaces.Discrete(3)
    action_names = ("left", "wait", "right")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.age = 0
        return self.seen()

    def step(self, action):
        ended = self.cell == 4 and action == 2
        self.cell, self.age = min(self.cell + action - 1, 4), self.age + 1
        observation, info = self.seen()
        return observation, 10.0 if ended else -1.0, ended, self.age == 8, info

    def seen(self):
        return np.array([self.cell], np.float32), {"action_mask": np.array([self.cell > 0, 1, 1])}


@pytest.fixture(scope="session")
def corridor():
    return Corridor


@pytest.fixture(scope="session")
def maze_run(tmp_path_factory):
    """The built-in maze, solved."""
    folder = tmp_path_factory.mktemp("maze") / "run"
    qlearn.train("maze", gamma=0.9, learning_rate=1, steps=100_000, out=folder)
    return folder


@pytest.fixture(scope="session")
def pong_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pong") / "run"
    qlearn.train("pong", steps=2000, hidden=(8,), replay_size=2000, out=folder)
    return folder
