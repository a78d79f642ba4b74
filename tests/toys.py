"""Tiny environments whose right values can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

# Small enough to compile and learn quickly; tests that share it share their compiled code.
SMALL = {"hidden": (16,), "batch_size": 32, "envs": 4, "replay_size": 20_000}


class Toy(gym.Env):
    """`rule(state, action, rng)` gives the next state, the reward and whether that terminates."""

    def __init__(self, rule, states=1, actions=1, limit=None, masks=None):
        self.rule, self.limit, self.masks = rule, limit, masks
        self.observation_space = spaces.Discrete(states)
        self.action_space = spaces.Discrete(actions)
        self.taken = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.age = 0
        return 0, self.info()

    def step(self, action):
        self.taken.append((self.state, action))
        self.state, reward, terminated = self.rule(self.state, action, self.np_random)
        self.age += 1
        return self.state, reward, terminated, self.age == self.limit, self.info()

    def info(self):
        return {} if self.masks is None else {"action_mask": np.array(self.masks[self.state])}


def forever():
    """Reward 1 in one state, cut off every 5 steps: worth 10 at gamma 0.9."""
    return Toy(lambda s, a, rng: (0, 1.0, False), limit=5)


def both_flags():
    """Terminated and truncated at once: worth the reward alone."""
    return Toy(lambda s, a, rng: (0, 1.0, True), limit=1)


def cut_in_a_rich_state():
    """Action 1 reaches state 1 for nothing, which then pays 1 for ever; action 0 ends with
    nothing. Half of all steps in state 1 are cut off."""
    return Toy(lambda s, a, rng: (1, 1.0, False) if s else (a, 0.0, a == 0), 2, 2, limit=3)


def tempting():
    """State 1 allows only action 1, for 1. Nothing may pay the 100 of its action 0, and the last
    state allows no action."""
    masks = [[1, 1], [0, 1], [0, 0]]
    return Toy(
        lambda s, a, rng: (2, 1.0 if a else 100.0, True) if s else (1, 0.0, False),
        3,
        2,
        masks=masks,
    )


def disaster():
    """Action 0 pays 1, or -100 one time in 50: -1.02 on average. Action 1 pays 0."""
    return Toy(
        lambda s, a, rng: (0, 0.0 if a else -100.0 if rng.random() < 0.02 else 1.0, True), 1, 2
    )


class Match(gym.Env):
    """Shows one of some observations, and pays 1 for the action that goes with it."""

    def __init__(self, observation_space, action_space, pairs):
        self.observation_space, self.action_space = observation_space, action_space
        self.pairs = pairs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen, self.right = self.pairs[self.np_random.integers(len(self.pairs))]
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, float(np.array_equal(action, self.right)), True, False, {}


class Cue(gym.Env):
    """Shows a cue, then nothing for `wait` steps, and then pays 1 for naming the cue. As a
    picture, the cue is the side that is lit."""

    action_space = spaces.Discrete(2)

    def __init__(self, wait=3, picture=False):
        self.wait, self.picture = wait, picture
        shape = (6, 6) if picture else (2,)
        self.observation_space = spaces.Box(0, 1, shape, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        seen = np.zeros(self.observation_space.shape, np.float32)
        seen[-self.cue] = 1
        return seen, {}

    def step(self, action):
        self.age += 1
        over = self.age > self.wait
        seen = np.zeros(self.observation_space.shape, np.float32)
        return seen, float(over and action == self.cue), over, False, {}


class InPlace(gym.Env):
    """Counts in one array, and zeroes it on reset. Pays 1 for the step from 1 to 2."""

    observation_space, action_space = spaces.MultiDiscrete([3]), spaces.Discrete(1)

    def __init__(self):
        self.count = np.zeros(1, int)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, float(self.count[0] == 2), False, self.count[0] == 2, {}

    def action_masks(self):
        return [True]
