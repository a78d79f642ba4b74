"""Small noisy tasks whose model is known, so that a policy's value is exact."""

from typing import Any

import numpy as np

import qlearn


def random_masked() -> qlearn.MDP:
    """30 states and 5 actions, a third of them illegal. Each leads to three states, or ends."""
    rng = np.random.default_rng(7)
    states, actions = 31, 5
    probabilities = np.zeros((actions, states, states))
    for action, state in np.ndindex(actions, states):
        probabilities[action, state, rng.choice(states - 1, 3, replace=False)] = rng.dirichlet(
            [2, 2, 2]
        )
    probabilities *= 0.95
    probabilities[:, :, -1] = 0.05
    mask = rng.random((states, actions)) > 1 / 3
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    rewards = rng.normal(size=probabilities.shape)
    return qlearn.MDP(probabilities, rewards, terminals=[states - 1], mask=mask, max_steps=200)


def slippery_maze() -> qlearn.Maze:
    return qlearn.Maze(slip=0.2)


def random_value(model: Any, gamma: float) -> float:
    """The exact start value of choosing among the legal actions at random."""
    pairs = np.repeat(np.arange(model.legal.size), np.diff(model.offsets))
    states = pairs // model.legal.shape[1]
    probabilities = model.probabilities / model.legal.sum(axis=1)[states]
    moves = np.zeros((model.states, model.states))
    np.add.at(moves, (states, model.next_states), gamma * probabilities * ~model.ends)
    rewards = np.bincount(states, probabilities * model.rewards, model.states)
    return float(model.starts @ np.linalg.solve(np.eye(model.states) - moves, rewards))


TASKS = {
    "NoisyFrozenLake": "FrozenLake-v1",
    "NoisyCliffWalking": "CliffWalkingSlippery-v1",
    "SlipperyMaze": slippery_maze,
    "RandomMasked": random_masked,
}
