"""What a reset in the same step may hide in a vector environment: masks, and last observations."""

from contextlib import closing, nullcontext

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import qlearn
from qlearn.tasks.adapters.vector import Vector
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


class Counter(gym.Env):
    """Counts in place, and is truncated after two steps."""

    observation_space, action_space = spaces.MultiDiscrete([3]), spaces.Discrete(1)

    def __init__(self, stride):
        self.stride, self.count = stride, np.zeros(1, int)

    def reset(self, *, seed=None, options=None):
        self.age, self.count[:] = 0, 0
        return self.count, {}

    def step(self, action):
        self.age += 1
        self.count += self.stride
        return self.count, 0.0, False, self.age == 2, {}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("stride", [0, 1])
def test_a_last_observation_that_another_process_overwrites_is_refused(stride):
    made = AsyncVectorEnv([lambda: Counter(stride)], autoreset_mode=AutoresetMode.SAME_STEP)
    vector = Vector(made)
    refusal = pytest.raises(qlearn.QlearnError, match="reuses") if stride else nullcontext()
    with closing(made), refusal:
        vector.reset([0])
        assert [vector.step([0])[0].truncated for _ in range(2)] == [False, True]
