"""Play cuts off an idle episode where evaluation does."""

from pathlib import Path

IDLE = """
import gymnasium as gym
import numpy as np

class Still(gym.Env):
    observation_space = gym.spaces.MultiBinary(100)
    action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(100, np.int8), {}
    def step(self, action):
        self.age += 1
        return np.zeros(100, np.int8), float(self.age == 50), False, False, {}

def game():
    return gym.wrappers.TimeLimit(Still(), 27_000)
"""


def test_an_idle_episode_ends_300_steps_after_its_last_reward(cli):
    Path("idle.py").write_text(IDLE)
    trained = cli("train", "idle.py:game", "--algo", "q", "--steps", 5, "--out", "run", "--json")
    assert trained.json["cut_off"]
    played = cli("play", "run", "--task", "idle.py:game", "--json").json
    assert (played["steps"], played["return"], played["terminated"]) == (350, 1, False)
