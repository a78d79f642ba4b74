"""The processor time of a training step, by the kind of observation, with default settings.

    python benchmarks/step_costs.py [pictures] [grids] [lists]

The environment hands out observations that were drawn beforehand, so it costs next to nothing. The
time is taken within a run of 100,000 steps, after its first steps and after compiling.
"""

import sys
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import qlearn


class Slides(gym.Env):
    def __init__(self, space: gym.Space, actions: int) -> None:
        self.observation_space, self.action_space = space, spaces.Discrete(actions)
        space.seed(0)
        self.slides = [space.sample() for _ in range(17)]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, dict]:
        super().reset(seed=seed)
        return self.slides[0], {}

    def step(self, action: int) -> tuple[object, float, bool, bool, dict]:
        slide = self.np_random.integers(len(self.slides))
        return self.slides[slide], float(slide % 4 == action), bool(slide == 0), False, {}


def milliseconds(space: gym.Space, steps: int, actions: int = 4, **settings: object) -> float:
    agent = qlearn.DQN(lambda: Slides(space, actions), steps=100_000, warmup=2048, **settings)
    agent.learn(2304, quiet=True)
    began = time.process_time()
    agent.learn(steps, quiet=True)
    return 1000 * (time.process_time() - began) / steps


def pictures() -> dict[str, float]:
    shapes = (84, 84, 3), (240, 320, 3)
    return {str(shape): milliseconds(spaces.Box(0, 255, shape, np.uint8), 256) for shape in shapes}


def grids() -> dict[str, float]:
    shapes = (36,), (6, 6)
    return {str(shape): milliseconds(spaces.Box(0, 9, shape, np.uint8), 1536) for shape in shapes}


def lists() -> dict[str, float]:
    return {
        f"{rows} rows": milliseconds(spaces.Box(0, 1, (rows, 8)), 256, rows, read_as="candidates")
        for rows in (10, 100, 1000)
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or ("pictures", "grids", "lists"):
        costs = {"pictures": pictures, "grids": grids, "lists": lists}[name]()
        first = next(iter(costs.values()))
        for kind, cost in costs.items():
            print(f"{kind}: {cost:.3f} ms a step, {cost / first:.2f} times the first", flush=True)
