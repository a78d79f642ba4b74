"""Loops that an agent can stay in for ever, which matter only where nothing is discounted.

One that pays or costs makes values infinite. One that is free keeps any value that luck once gave
it, and the greedy policy then marks time there.
"""

from typing import NamedTuple

import numpy as np

from qlearn.tabular.counts import Outcomes
from qlearn.tabular.kernel import counted


class Loops(NamedTuple):
    """The end components of a counted model: sets of states, and pairs that never leave them."""

    pairs: np.ndarray
    firsts: np.ndarray  # where each pair's outcomes begin, and where the last one's end
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray

    def ceilings(self, q: np.ndarray) -> np.ndarray:
        """For free loops, the most that each pair can be worth: a way out, or else nothing."""
        ceilings, exits = np.full(q.shape, np.inf), q.copy()
        exits.flat[self.pairs] = 0
        found = q.flat[self.pairs]
        if counted.settle(*self, q.shape[1], exits.max(axis=1), q.flat[self.pairs], found):
            ceilings.flat[self.pairs] = found
        return ceilings


def free(outcomes: Outcomes, shape: tuple[int, ...]) -> Loops | None:
    return _among(outcomes, (outcomes.rewards == 0) & (outcomes.squares == 0), shape)


def are_endless(outcomes: Outcomes, shape: tuple[int, ...]) -> bool:
    """Whether values are infinite: some loop gains, or there is no way to stop paying."""
    goes_on = outcomes.discounts > 0
    if goes_on.all() and not free(outcomes, shape):
        return True
    if not (outcomes.rewards[goes_on] > 0).any() or not (loops := _among(outcomes, goes_on, shape)):
        return False
    limits = np.full(len(loops.pairs), np.inf)
    return not counted.settle(*loops, shape[1], np.zeros(shape[0]), limits, limits.copy())


def _among(outcomes: Outcomes, allowed: np.ndarray, shape: tuple[int, ...]) -> Loops | None:
    """Drop the pairs that may leave their strongly connected component, until none does."""
    inside = allowed & (outcomes.discounts > 0)
    while len((outcomes := outcomes.where(~np.isin(outcomes.pairs, outcomes.pairs[~inside])))[0]):
        from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

        moves = outcomes.pairs // shape[1], outcomes.next_states
        graph = coo_array((outcomes.counts, moves), shape=(shape[0], shape[0]))
        components = csgraph.connected_components(graph, connection="strong")[1]
        if (inside := components[moves[0]] == components[moves[1]]).all():
            pairs, firsts, places = np.unique(outcomes.pairs, True, True)
            shares = outcomes.counts / np.bincount(places, outcomes.counts)[places]
            return Loops(pairs, np.append(firsts, len(places)), moves[1], shares, outcomes.rewards)
    return None
