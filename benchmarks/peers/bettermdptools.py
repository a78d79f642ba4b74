"""bettermdptools' Q-learning and SARSA, with their default settings."""

import statistics
from typing import Any

import gymnasium as gym
import numpy as np
from bettermdptools.algorithms.rl import RL
from harness.timing import REPEATS, seconds_of, serve

EPISODES = 1_000


class CountSteps(gym.Wrapper[int, int, int, int]):
    steps = 0

    def step(self, action: int) -> Any:
        self.steps += 1
        return self.env.step(action)


def learn(env: gym.Env[int, int], rule: str) -> np.ndarray:
    np.random.seed(0)  # It explores with NumPy's global generator.
    return getattr(RL(env), rule)(n_episodes=EPISODES, seed=0)[0]


def table_rate(task: str, rule: str = "q_learning") -> float:
    """It runs for episodes, so count the steps of one seeded run and time plain repeats of it."""
    counted, plain = CountSteps(gym.make(task)), gym.make(task)
    table = learn(counted, rule)

    def repeat() -> None:
        if not np.array_equal(learn(plain, rule), table):
            raise RuntimeError("The seeded run did not repeat, so its steps are unknown.")

    return counted.steps / statistics.median(seconds_of(repeat) for _ in range(REPEATS))


if __name__ == "__main__":
    serve(table_rate)
