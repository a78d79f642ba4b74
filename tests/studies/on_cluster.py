"""What `test_cluster` runs beside a loopback cluster. It prints what it found, as JSON."""

import json
import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

import qlearn
from qlearn.tasks.environments import actors


class Walk(gym.Env):
    """It has masks, endings and time limits. The first copy to find an order carries it out."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.uniform(-1, 1, 2).astype("f4"), 0
        return self.place.copy(), {}

    def step(self, action):
        assert self.action_masks()[action]
        for order in Path(FOLDER).glob("*.order"):
            try:
                order.unlink()
            except FileNotFoundError:
                continue
            time.sleep(600) if order.stem == "hang" else psutil.Process(os.getppid()).kill()
        self.place[0] += 0.3 * (action - 1)
        self.age += 1
        return self.place.copy(), -abs(self.place[0]), abs(self.place[0]) > 1.2, self.age == 7, {}

    def action_masks(self):
        return np.array([True, self.age % 2, True], bool)


FOLDER = os.getcwd()
actors.SHARE = 1
requests, submit = [], actors.Actors.submit


def counted(self, verb, arguments):
    requests.append(verb == "step" and self._is_training and not self._answers[0])
    submit(self, verb, arguments)


actors.Actors.submit = counted
# The textbook's preset plays no episodes of its own, for which it would start more actors.
same = {"envs": 2, "block_steps": 8, "steps": 800, "preset": "textbook", "longest_hold": 4}
here, there = (qlearn.train(Walk, "dqn", **same, ray=ray) for ray in (None, sys.argv[1]))
probes = np.random.default_rng(0).uniform(-1, 1, (9, 2))
found = {
    "same_values": bool((here.q_values(probes) == there.q_values(probes)).all()),
    "same_episodes": here.episodes == there.episodes,
    "trips": sum(requests),
}
actors.PATIENCE = 10
there._trainer.training.source.environments._group.processes._slowest = 0
for order in ("die", "hang"):
    Path(f"{order}.order").touch()
    there.learn(100)
found |= {"steps": there.steps, "episodes": there.episodes, "notes": there.notes()}
print(json.dumps(found))
