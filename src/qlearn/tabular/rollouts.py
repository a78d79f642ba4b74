"""Evaluation episodes that are sampled from a known model."""

import math

import numpy as np

from qlearn.agent import interrupts
from qlearn.agent.evaluation import Ending, Evaluation, greedy
from qlearn.agent.parts import Policy
from qlearn.agent.seeds import derive
from qlearn.tabular.kernel import sampling
from qlearn.tabular.policy import TablePolicy
from qlearn.tasks.model import Model
from qlearn.tasks.task import Task


class ModelRollouts:
    def __init__(self, task: Task, gamma: float) -> None:
        assert task.model is not None
        self._model, self._time_limit, self._gamma = task.model, task.time_limit, gamma

    def play(
        self, policy: Policy | None, episodes: int, seed: int, cap: int, seconds: float = math.inf
    ) -> Evaluation:
        model = self._model
        if policy is None:
            return self._play(model.legal, np.zeros(model.states), episodes, seed, cap)
        assert isinstance(policy, TablePolicy)
        q, visited = policy.look_up(np.arange(model.states)[:, None])
        actions = greedy(policy.preferences(q, visited), model.legal)
        values = q[np.arange(model.states), actions]
        values[~visited | (values == -np.inf)] = np.nan
        return self._play(self._only(actions), values, episodes, seed, cap)

    def play_actions(self, actions: np.ndarray, episodes: int, seed: int, cap: int) -> Evaluation:
        """Play a policy that is given as an action for each state."""
        return self._play(self._only(actions), np.zeros(len(actions)), episodes, seed, cap)

    def _only(self, actions: np.ndarray) -> np.ndarray:
        return actions[:, None] == np.arange(self._model.legal.shape[1])

    def _play(
        self, allowed: np.ndarray, values: np.ndarray, episodes: int, seed: int, cap: int
    ) -> Evaluation:
        """`values` are those that the policy predicts, and NaN where it has none."""
        model, longest = self._model, min(cap, self._time_limit or cap)
        played, counts = np.zeros(episodes, sampling.PLAYED), np.zeros(allowed.shape, np.int64)
        batch, how = max(1, 10**7 // longest), episodes_of(model, longest)
        allowed = np.array(allowed)  # one type of array, so that it is compiled once
        for first in range(0, episodes, batch):
            interrupts.check()
            key, some = derive(seed, first), played[first : first + batch]
            sampling.play_on_model(allowed, model.outcomes, how, key, self._gamma, some, counts)
        unfinished = Ending.TRUNCATED if longest == self._time_limit else Ending.CUT_OFF
        return Evaluation(
            returns=played["total"].copy(),
            discounted_returns=played["discounted"].copy(),
            predicted_values=np.nan_to_num(values[played["start"]]),
            lengths=played["length"].copy(),
            endings=np.where(played["terminated"], Ending.TERMINATED, unfinished),
            starts=played["start"].copy(),
            action_counts=counts.sum(axis=0),
            cap=cap,
            unvisited_steps=int(counts[np.isnan(values)].sum()),
        )


def episodes_of(model: Model, longest: int) -> sampling.Episodes:
    starts = np.flatnonzero(model.starts)
    return sampling.Episodes(starts, np.cumsum(model.starts[starts]), longest)


def reachable(model: Model) -> np.ndarray:
    """Whether an episode can ever act in each state: not in a wall, say, or on the goal."""
    return sampling.reachable(model.outcomes, np.flatnonzero(model.starts), model.states)
