"""Masks from `action_masks()` in a vector environment."""

import gymnasium as gym
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import qlearn
from qlearn.tasks.environments import open_environments
from qlearn.tasks.task import Task


class Shifting(gym.Env):
    """One state, truncated after two steps. The one legal action is drawn anew at each step."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.legal = 0, 0
        return 0, {}

    def step(self, action):
        assert action == self.legal
        self.age, self.legal = self.age + 1, int(self.np_random.integers(1, 3))
        return 0, 1.0, False, self.age == 2, {"legal": self.legal}

    def action_masks(self):
        return [action == self.legal for action in range(3)]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_truncated_episode_keeps_its_last_mask(mode):
    envs = open_environments(Task.open(SyncVectorEnv([Shifting] * 2, autoreset_mode=mode)), 2)
    envs.reset([0, 1])
    for last in envs.step([step.info["legal"] for step in envs.step([0, 0])]):
        assert last.truncated
        assert last.next_mask.nonzero()[0].tolist() == [last.info["legal"]]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_table_obeys_each_environments_own_mask(mode):
    agent = qlearn.train(SyncVectorEnv([Shifting] * 3, autoreset_mode=mode), "q", steps=200)
    assert {episode["return"] for episode in agent.episodes} == {2}
