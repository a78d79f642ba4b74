"""How often the interval of a gain holds the truth, and how often a verdict is wrong.

Each trial trains a table on a task whose true gain is known, and takes the summary that
`qlearn train` would print. Half of the trials are against a rule, and half against random play.

    python benchmarks/verdicts.py [TRIALS] [FIRST_SEED]
"""

import sys
import time
from collections import Counter
from unittest import mock

import gymnasium as gym
import numpy as np

import qlearn
from qlearn.summary import summarise

LENGTH = 5  # steps in an episode
KINDS = ("outside conditions", "own generator", "slow step", "rare failures")


class Shift(gym.Env):
    """Action 1 is worth `edge` more than action 0 at each step, on average."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    slept = 0.0  # seconds that slow steps would have taken

    def __init__(self, kind: str, edge: float, risk: float, own_seed: int) -> None:
        self.kind, self.edge, self.risk = kind, edge, risk
        rng = np.random.default_rng(own_seed)
        self.own_noise = lambda: rng.normal()  # out of any seed's reach, and alike in every copy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.weather = 0, self.np_random.lognormal(3)
        return 0, {}

    def step(self, action):
        self.age += 1
        rng, reward = self.np_random, action * self.edge
        if self.kind == "outside conditions":
            reward += action * rng.normal() - self.weather
        elif self.kind == "own generator":
            reward += self.own_noise()
        elif self.kind == "slow step":
            Shift.slept += 0.2
            reward += rng.exponential() * (1 + action) - action
        else:  # a steady profit, which a rare failure takes back
            reward += action * (1 - (rng.random() < self.risk) / self.risk)
        return 0, reward, False, self.age == LENGTH, {}


def trial(seed: int) -> tuple[str, bool, str]:
    """Its kind, whether the interval held the truth, and whether the verdict was right."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % 4]
    edge, risk = (
        rng.choice([0, 0.1, 0.5, 2]) * rng.choice([-1, 1]),
        rng.choice([0.002, 0.005, 0.02]),
    )
    agent = qlearn.train(lambda: Shift(kind, edge, risk, seed), "q", steps=3000, gamma=0, seed=seed)
    action, has_rule = agent.act(0), seed // 4 % 2
    truth = LENGTH * edge * (action - (1 - action if has_rule else 0.5))
    clock = time.perf_counter
    with mock.patch("time.perf_counter", lambda: clock() + Shift.slept):
        score = summarise(agent, baseline=(lambda obs: 1 - action) if has_rule else None).score
    low, high = score.gain_interval
    claimed = {"better": 1, "worse": -1}.get(score.verdict)
    outcome = "none" if claimed is None else "right" if claimed == np.sign(truth) else "wrong"
    return kind, low - 1e-9 <= truth <= high + 1e-9, outcome


def main(trials: int = 200, first: int = 0) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for kind, held, outcome in map(trial, range(first, first + trials)):
        for row in (kind, "all"):
            counts.update([(row, "trials"), (row, outcome), *[(row, "held")] * int(held)])
    print(f"{'':20}{'trials':>8}{'held':>8}   verdicts: right, wrong, none")
    for row in (*KINDS, "all"):
        verdicts = ", ".join(str(counts[row, each]) for each in ("right", "wrong", "none"))
        print(f"{row:20}{counts[row, 'trials']:8}{counts[row, 'held']:8}   {verdicts}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
