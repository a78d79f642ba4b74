"""Training on a named, pure-Python environment that takes 1 ms a step: two cores against one.

    python benchmarks/parallel.py

It needs Linux, to hold a process to its cores.
"""

import os
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np

WARM_UP, STEPS = 2400, 12_000


class Slow(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        end = time.thread_time() + 1e-3
        while time.thread_time() < end:
            pass
        self.age += 1
        observation = self.np_random.uniform(-1, 1, 4).astype(np.float32)
        return observation, float(action), False, self.age == 20, {}


def steps_a_second(cores: int) -> float:
    """Evaluations along the way are included, and compiling isn't."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import qlearn

    with qlearn.DQN(f"{__file__}:Slow", steps=100_000) as agent:
        agent.learn(WARM_UP)
        began = time.perf_counter()
        agent.learn(STEPS)
        return STEPS / (time.perf_counter() - began)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(steps_a_second(int(sys.argv[1])))
    else:
        one, two = (float(subprocess.check_output([sys.executable, __file__, n])) for n in "12")
        print(f"One core: {one:,.0f} steps a second. Two: {two:,.0f}, or {two / one:.2f} times.")
