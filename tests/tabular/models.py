"""Small random models, and their values by plain linear algebra that shares no code with qlearn."""

import itertools
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import qlearn


class Arrays(NamedTuple):
    """The last state is terminal."""

    transitions: np.ndarray  # actions, states, states
    rewards: np.ndarray  # states, actions

    def task(self):
        return qlearn.MDP(self.transitions, self.rewards, terminals=[len(self.rewards) - 1])

    def q_of(self, policy, gamma):
        """`policy` has a probability for each state and action. The terminal row is left out."""
        moves, rewards = self.transitions[:, :-1, :-1], self.rewards[:-1]
        system = np.eye(len(rewards)) - gamma * np.einsum("sa,ast->st", policy, moves)
        values = np.linalg.solve(system, (policy * rewards).sum(axis=1))
        return rewards + gamma * (moves @ values).T

    def start_value(self, actions, gamma):
        policy = np.eye(len(self.transitions))[actions[: len(self.rewards) - 1]]
        return (policy * self.q_of(policy, gamma)).sum(axis=1).mean()

    def best_start_value(self, gamma):
        """By trying every policy."""
        every = itertools.product(range(len(self.transitions)), repeat=len(self.rewards) - 1)
        return max(self.start_value(np.array(actions), gamma) for actions in every)

    def best_q(self, gamma, epsilon=0.0):
        """Of the best epsilon-greedy policy, by policy iteration."""
        actions, q = len(self.transitions), self.rewards[:-1]
        for _ in range(30):
            q = self.q_of(
                np.eye(actions)[q.argmax(axis=1)] * (1 - epsilon) + epsilon / actions, gamma
            )
        return q


def random_model(seed, states=5, actions=3):
    """Every action may end the episode, so values are finite at gamma 1 too."""
    rng = np.random.default_rng(seed)
    transitions = 0.9 * rng.dirichlet(np.full(states, 0.4), (actions, states))
    transitions[:, :, -1] += 0.1
    return Arrays(transitions, rng.normal(0.3, 1, (states, actions)))


class Stepped(gym.Wrapper):
    """Hides a model, so that the task is stepped in Python."""

    def step(self, action):
        return self.env.step(action)


class DeepSea(gym.Env):
    """Osband's deep sea. Only going right `size` times running pays, each step right costs a
    little, and which action is right differs from cell to cell."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, size):
        self.size, self.observation_space = size, gym.spaces.Discrete((size + 1) ** 2)
        self.right = np.random.default_rng(size).integers(2, size=(size, size)).tolist()

    def reset(self, *, seed=None, options=None):
        self.row = self.column = 0
        return 0, {}

    def step(self, action):
        right = action == self.right[self.row][self.column]
        self.row, self.column = self.row + 1, max(0, self.column + (1 if right else -1))
        reward = (self.column == self.size) - right * 0.01 / self.size
        return self.row * (self.size + 1) + self.column, reward, self.row == self.size, False, {}
