"""The one test of whether a policy has reached a task's mark. It runs on the peers' side too."""

import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np

STAGES = (3, 20, 100)  # episodes; a policy that is clearly short after a stage plays no more


class Watch:
    """Also keeps the processor time since it was made, without that of its tests."""

    def __init__(self, task: str) -> None:
        self.env, self.reached = gym.make(task), False
        self.env.reset(seed=2**31)
        self._began = time.process_time()

    def has_reached(self, act: Callable[[np.ndarray], int]) -> bool:
        paused, returns = time.process_time(), []
        for episodes in STAGES:
            returns += [self._play(act) for _ in range(episodes - len(returns))]
            shortfall = self.env.spec.reward_threshold - np.mean(returns)
            if shortfall > 2 * np.std(returns, ddof=1) / np.sqrt(episodes):
                break
        self.reached = bool(shortfall <= 0)
        self._began += time.process_time() - paused
        return self.reached

    def result(self, steps: int) -> dict[str, float]:
        seconds = time.process_time() - self._began
        return {"reached": self.reached, "steps": steps, "seconds": seconds}

    def _play(self, act: Callable[[np.ndarray], int]) -> float:
        observation, total, over = self.env.reset()[0], 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = self.env.step(act(observation))
            total, over = total + reward, terminated or truncated
        return total
