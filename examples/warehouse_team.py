"""Two robots on a ring of shelves. A crate moves only when both stand at it, and only one of them
is told where it is, so the other must learn to follow."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import qlearn

SHELVES, SHIFT = 6, 20


class Warehouse(ParallelEnv):
    """An observation is a number of shelves to the right: to the crate, or to the leader."""

    metadata = {"name": "warehouse"}
    possible_agents = ["leader", "helper"]

    def observation_space(self, agent):
        return spaces.Discrete(SHELVES)

    def action_space(self, agent):
        return spaces.Discrete(3, start=-1)  # left, stay, right

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents[:], 0
        self.leader, self.helper, self.crate = self.rng.integers(SHELVES, size=3)
        return self.observe(), {}

    def step(self, actions):
        self.leader = (self.leader + actions["leader"]) % SHELVES
        self.helper = (self.helper + actions["helper"]) % SHELVES
        lifted = self.leader == self.helper == self.crate
        if lifted:
            self.crate = self.rng.integers(SHELVES)
        self.time += 1
        answers = float(lifted), False, self.time == SHIFT, {}
        self.agents = self.agents if self.time < SHIFT else []
        return self.observe(), *(dict.fromkeys(self.possible_agents, each) for each in answers)

    def observe(self):
        gaps = {"leader": self.crate - self.leader, "helper": self.leader - self.helper}
        return {agent: gap % SHELVES for agent, gap in gaps.items()}


if __name__ == "__main__":
    agent = qlearn.train(Warehouse, "q", steps=20_000)
    print(agent.evaluate().comparison)
    print(agent.act({"leader": 1, "helper": 5}))
