"""Example 6.7 of Sutton and Barto (2018): `python examples/maximisation_bias.py [RUNS]`.

From A, going right ends the episode with no reward. Going left leads to B, where every action
ends it with a reward of mean -0.1. Left is a mistake, but the largest of B's noisy estimates is
above zero, and so Q-learning prefers it for a long time. Double Q-learning doesn't.
"""

import sys

import gymnasium as gym
import numpy as np

import qlearn

A, B = 0, 1
LEFT, RIGHT = 0, 1
ACTIONS = 10  # In B. The book says only "many".
EPISODES = 300

Info = dict[str, object]


class Casino(gym.Env[int, int]):
    """Keeps a note of whether each episode went left."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Discrete(2)
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self.went_left: list[bool] = []

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self.state = A
        return A, {"action_mask": (np.arange(ACTIONS) <= RIGHT).astype(np.int8)}

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        info = {"action_mask": np.ones(ACTIONS, np.int8)}
        if self.state == B:
            return B, self.np_random.normal(-0.1, 1), True, False, info
        self.went_left.append(action == LEFT)
        self.state = B
        return B, 0.0, action == RIGHT, False, info


def share_left(double: bool, runs: int) -> np.ndarray:
    """For each episode, the share of runs that went left. The textbook preset has the book's
    zero table, learning rate of 0.1 and epsilon of 0.1."""
    choices = []
    for seed in range(runs):
        casino = Casino()
        settings = {"preset": "textbook", "gamma": 1, "double": double, "episodes": EPISODES}
        qlearn.train(casino, "q", seed=seed, quiet=True, **settings)
        choices.append(casino.went_left[:EPISODES])
    return np.mean(choices, axis=0)


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    single, double = share_left(False, runs), share_left(True, runs)
    print(f"Left from A, over {runs:,} runs. Exploration alone accounts for 5%.")
    print("Episode  Q-learning  Double Q-learning")
    for episode in (1, 10, 25, 50, 100, 200, 300):
        print(f"{episode:>7}  {single[episode - 1]:>10.0%}  {double[episode - 1]:>17.0%}")


if __name__ == "__main__":
    main()
