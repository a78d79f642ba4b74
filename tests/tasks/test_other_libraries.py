"""Vector environments of EnvPool, by a stand-in with its interface, and of ALE."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from qlearn import QlearnError
from qlearn.tasks.adapters import atari
from qlearn.tasks.task import Task


class Pool(gym.vector.VectorEnv, gym.Env):
    """Its spaces are of one environment, its spec is no EnvSpec, and rows come in any order."""

    __module__ = "envpool.python"
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)
    num_envs, spec = 2, object()

    def __init__(self, players=1):
        self.config = {"num_envs": 2, "batch_size": 2, "max_episode_steps": 7}
        self.config["max_num_players"] = players

    def reset(self, **keywords):
        return np.array([5, 4]), {"env_id": np.array([1, 0]), "legal_action_mask": np.eye(2)}


def test_a_wrapped_pool_is_read_with_its_masks():
    task = Task.open(gym.wrappers.vector.TransformReward(Pool(), abs))
    observation, info = task.env.reset(seed=0)
    assert (task.time_limit, observation, info["action_mask"].tolist()) == (7, 4, [0, 1])


def test_a_pool_that_would_be_misread_is_refused():
    with pytest.raises(QlearnError, match="several players"):
        Task.open(Pool(players=2))
    with pytest.raises(QlearnError, match="this wrapper is for one"):
        Task.open(lambda: gym.wrappers.TransformReward(Pool(), abs))


def test_a_random_frame_skip_gives_the_longest_episode():
    atari.register()
    with closing(gym.make_vec("ALE/Pong-v5", 1, "sync", frameskip=(2, 5))) as envs:
        assert Task.open(envs).time_limit == 108_000 // 2
