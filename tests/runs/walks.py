"""Python environments, sound and faulty."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Counts its steps, and is cut off after 9. `fault` strikes at its own step number `at`."""

    observation_space, action_space = spaces.Discrete(10), spaces.Discrete(2)

    def __init__(self, fault=None, at=7):
        self.fault, self.at, self.steps = fault, at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place, self.steps = self.place + 1, self.steps + 1
        fault = self.fault if self.steps == self.at else None
        if fault == "exception":
            raise RuntimeError("the simulator broke")
        seen = {"outside": 10, "shape": np.zeros(3)}.get(fault, self.place)
        reward = {"nan": np.nan, "infinity": np.inf}.get(fault, float(action))
        info = {"action_mask": np.zeros(2)} if fault == "mask" else {}
        return seen, reward, False, self.place == 9, info


class Endless(Walk):
    def step(self, action):
        return 0, 1.0, False, False, {}


class FourValues(Walk):
    def step(self, action):
        return 0, 0.0, False, {}


class OldGym:
    def reset(self):
        return 0

    def step(self, action):
        return 0, 0.0, False, {}
