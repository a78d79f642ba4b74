"""Tasks that cannot be played well without memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

Info = dict[str, Any]
Start = tuple[np.ndarray, Info]
Step = tuple[np.ndarray, float, bool, bool, Info]


class BlindCartPole(gym.Env[np.ndarray, int]):
    """CartPole-v1 with both velocities hidden, leaving the position and the angle."""

    limit = 500

    def __init__(self) -> None:
        self.cart = CartPoleEnv()
        bound = self.cart.observation_space.high[::2]
        self.observation_space = spaces.Box(-bound, bound)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.cart.np_random = self.np_random
        self.steps = 0
        obs, info = self.cart.reset(options=options)
        return obs[::2], info

    def step(self, action: int) -> Step:
        obs, reward, terminated, _, info = self.cart.step(action)
        self.steps += 1
        return obs[::2], reward, terminated, self.steps >= self.limit, info


class Cue(gym.Env[np.ndarray, int]):
    """Show one of two cues once, and ask for it 20 steps later.

    The observation is three flags: the first cue, the second cue and the question. Only the action
    that answers the question counts. It pays 1 if right and 0 if not, so the mean return is the
    share of right answers, and 0.5 without memory.
    """

    delay = 20

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (3,))
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.steps = 0
        return np.array([self.cue == 0, self.cue == 1, 0], np.float32), {}

    def step(self, action: int) -> Step:
        answered = self.steps == self.delay
        self.steps += 1
        obs = np.array([0, 0, self.steps == self.delay], np.float32)
        return obs, float(answered and action == self.cue), answered, False, {}


TASKS = (BlindCartPole, Cue)
