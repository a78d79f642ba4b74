"""A user's task, spread over two files, that tests write where they need it."""

from pathlib import Path

TASK = """
import os, time
import gymnasium as gym
from prizes import PRIZE

class Levers(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, gate=None):
        self.gate, self.steps = gate, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        # While the gate is there, a run that has begun says so, and goes slowly.
        if self.gate and self.steps > 100 and os.path.exists(self.gate):
            open(f"{self.gate}-{os.getpid()}", "w").close()
            time.sleep(0.005)
        return 0, PRIZE * action + self.np_random.normal(), True, False, {}
"""


def write(folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    (folder / "prizes.py").write_text("PRIZE = 7\n")
    (folder / "levers.py").write_text(TASK)
    return f"{folder / 'levers.py'}:Levers"
