"""Tasks whose observation is a list of rows, each with an exact optimum and in several forms."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FORMS = ("sequence", "records", "keyed", "array")
EPISODE = 10


def numbers(*shape):
    return spaces.Box(-np.inf, np.inf, shape)


class Jobs(gym.Env):
    """Each step offers new jobs. A job has two amounts, which are paid at today's two prices, and
    a fee, which falls due at the next step. With `wait`, the last action takes no job.

    So the best action is the one with the highest `worth`, however long the list is. The `form` is
    one of FORMS, the `mask` is in "info" or the "observation" or is None, and `units` scales the
    rows. Padding is zeros, unless the observation has a mask to mark it.
    """

    def __init__(self, most=10, fewest=1, form="sequence", mask="info", wait=False, units=1):
        self.most, self.fewest, self.form, self.mask, self.units = most, fewest, form, mask, units
        self.action_space = spaces.Discrete(most + wait)
        record = spaces.Dict(amounts=numbers(2), fee=spaces.Discrete(3))
        rows = {"sequence": spaces.Sequence(numbers(3)), "records": spaces.Sequence(record)}
        self.key = "candidates" if form == "keyed" else "jobs"
        parts = {self.key: rows.get(form, numbers(most, 3)), "today": numbers(3)}
        if mask == "observation":
            parts["action_mask"] = spaces.MultiBinary(most + wait)
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.due = 0, 0
        return self._offer()

    def step(self, action):
        if not self.legal[action]:
            raise IndexError(f"There is no job {action}.")
        reward, self.due, self.age = -self.due, 0, self.age + 1
        if action < len(self.jobs):
            reward, self.due = reward + self.jobs[action, :2] @ self.prices, self.jobs[action, 2]
        observation, info = self._offer()
        return observation, float(reward), False, self.age == EPISODE, info

    def worth(self):
        """Of each action, with NaN for an illegal one."""
        found = np.zeros(len(self.legal))
        found[: len(self.jobs)] = self.jobs @ [*self.prices, -1]
        return np.where(self.legal, found, np.nan)

    def _offer(self):
        rng, actions = self.np_random, np.arange(self.action_space.n)
        count = rng.integers(self.fewest, self.most + 1)
        self.jobs = np.column_stack([rng.uniform(-2, 2, (count, 2)), rng.integers(3, size=count)])
        self.prices, self.legal = rng.uniform(-1, 1, 2), (actions < count) | (actions >= self.most)
        rows = np.float32(self.jobs * self.units)
        if self.form == "records":
            fees = self.jobs[:, 2].astype(int)
            rows = tuple({"amounts": x[:2], "fee": fee} for x, fee in zip(rows, fees, strict=True))
        elif self.form == "sequence":
            rows = tuple(rows)
        else:
            padding = rng.normal(0, 50, (self.most - count, 3)) * (self.mask == "observation")
            rows = np.float32([*rows, *padding])
        observation = {self.key: rows, "today": np.float32([*self.prices, self.due])}
        masks = {"action_mask": self.legal.astype(np.int8)}
        if self.mask == "observation":
            return observation | masks, {}
        return observation, masks if self.mask else {}


class Lanes(gym.Env):
    """Cars stand in three lanes, and the driver picks one. It pays the distance to its nearest
    car, or 1 if it has none. The cars are a set: a Sequence, or an "array" padded with zeros."""

    action_space = spaces.Discrete(3)

    def __init__(self, most=10, fewest=0, form="sequence"):
        self.most, self.fewest, self.is_array = most, fewest, form == "array"
        self.observation_space = (
            numbers(most, 2) if self.is_array else spaces.Sequence(numbers(2), stack=True)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(self.fewest, self.most + 1)
        lanes, distances = self.np_random.integers(3, size=count), self.np_random.random(count)
        self.cars = np.float32([lanes, distances]).T
        return np.pad(self.cars, ((0, (self.most - count) * self.is_array), (0, 0))), {}

    def step(self, action):
        reward = self.worth()[action]
        return self.reset()[0], float(reward), True, False, {}

    def worth(self):
        return np.array([self.cars[self.cars[:, 0] == n, 1].min(initial=1) for n in range(3)])


class Ring(gym.Env):
    """A square board that only looks like a list: an action pays what the next row around the ring
    holds on the diagonal."""

    def __init__(self, side=5):
        self.observation_space, self.action_space = numbers(side, side), spaces.Discrete(side)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = self.np_random.random(self.observation_space.shape, np.float32)
        return self.board, {}

    def step(self, action):
        reward = self.worth()[action]
        return self.reset()[0], float(reward), True, False, {}

    def worth(self):
        return np.roll(self.board.diagonal(), -1)


def gap_closed(agent, env, episodes=300):
    """From random play to the optimum, by the exact worth of the agent's first actions."""
    gained = possible = 0.0
    for seed in range(10**6, 10**6 + episodes):
        observation, info = env.reset(seed=seed)
        worth = env.worth()
        agent.reset()
        gained += worth[agent.act(observation, info.get("action_mask"))] - np.nanmean(worth)
        possible += np.nanmax(worth) - np.nanmean(worth)
    return gained / possible
