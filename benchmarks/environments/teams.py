"""A generated task for a team, with an exact optimum."""

import itertools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PLACES, SIGNALS, ACTIONS, LENGTH = 3, 2, 3, 4


class Crew(ParallelEnv):
    """All agents see the team's place and the time, and each sees a signal of its own. They share
    one reward, which has a part for each agent and one for each pair of neighbours. The next place
    depends on all their actions.

    Signals are drawn afresh at each step, so the past is of no use, and the best that agents can
    do without seeing each other's signals is found by trying all their rules at each place.
    """

    metadata = {"name": "crew"}

    def __init__(self, case=0, agents=3):
        rng = np.random.default_rng(case)
        self.possible_agents = [f"agent_{i}" for i in range(agents)]
        self.own = rng.normal(size=(agents, PLACES, SIGNALS, ACTIONS))
        self.pairs = rng.normal(size=(agents, ACTIONS, ACTIONS)) / 3
        self.pulls = rng.integers(PLACES, size=(agents, PLACES, ACTIONS))
        self.rents = rng.normal(size=PLACES) * agents
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return spaces.MultiDiscrete([LENGTH + 1, PLACES, SIGNALS])

    def action_space(self, agent):
        return spaces.Discrete(ACTIONS)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time, self.place = self.possible_agents[:], 0, 0
        return self.observe(), {}

    def step(self, actions):
        agents, moves = self.agents, np.array([actions[agent] for agent in self.agents])
        reward, pulls = self.outcome(self.place, self.signals, moves)
        self.place, self.time = self.rng.choice(pulls), self.time + 1
        seen, is_over = self.observe(), self.time == LENGTH
        self.agents = [] if is_over else agents
        return seen, *(dict.fromkeys(agents, each) for each in (reward, is_over, False)), {}

    def observe(self):
        self.signals = self.rng.integers(SIGNALS, size=len(self.agents))
        pairs = zip(self.agents, self.signals, strict=True)
        return {agent: np.array([self.time, self.place, signal]) for agent, signal in pairs}

    def outcome(self, place, signals, moves):
        """The reward, and the places to which the agents pull, of which one is drawn."""
        each = np.arange(len(self.own))
        parts = self.own[each, place, signals, moves]
        parts = parts + self.pairs[each, moves, np.roll(moves, 1, axis=-1)]
        return self.rents[place] + parts.sum(axis=-1), self.pulls[each, place, moves]

    def value(self, pick):
        """The return, summed over the agents, where `pick` reduces the values of all rules."""
        agents = len(self.own)
        rules = np.array([*itertools.product(range(ACTIONS), repeat=agents * SIGNALS)])
        rules = rules.reshape(-1, agents, SIGNALS)
        signals = np.array([*itertools.product(range(SIGNALS), repeat=agents)])
        moves, values = rules[:, np.arange(agents), signals], np.zeros(PLACES)
        outcomes = [self.outcome(place, signals, moves) for place in range(PLACES)]
        for _ in range(LENGTH):
            totals = [rewards + values[pulls].mean(axis=-1) for rewards, pulls in outcomes]
            values = np.array([pick(total.mean(axis=1)) for total in totals])
        return agents * values[0]

    def share_of_gap(self, score):
        """0 for random play, and 1 for the optimum."""
        return (score - self.value(np.mean)) / (self.value(np.max) - self.value(np.mean))
