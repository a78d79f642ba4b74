"""A courier picks the next parcel from a list. It learns on 8 parcels, and then delivers 40."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import qlearn


class Courier(gym.Env):
    """A row is a waiting parcel's place, seen from the courier. Each trip costs its length."""

    observation_space = spaces.Sequence(spaces.Box(-1, 1, (2,)), stack=True)

    def __init__(self, parcels=8):
        self.action_space = spaces.Discrete(parcels)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        places = self.np_random.random((self.action_space.n + 1, 2), np.float32)
        self.parcels = places[1:] - places[0]
        return self.parcels, {}

    def step(self, action):
        trip = self.parcels[action]
        self.parcels = np.delete(self.parcels, action, axis=0) - trip
        return self.parcels, -float(np.hypot(*trip)), not len(self.parcels), False, {}


if __name__ == "__main__":
    agent = qlearn.train(Courier, steps=30_000)
    print("8 parcels:", agent.evaluate(), "at random:", agent.evaluate_random_play())
    env, total, done = Courier(40), 0.0, False
    parcels, _ = env.reset(seed=0)
    while not done:
        parcels, reward, done, _, _ = env.step(agent.act(parcels))
        total -= reward
    print(f"40 parcels: a round of length {total:.1f}")
