"""Dealing a log's episodes into folds."""

import math

import numpy as np

from qlearn.logs.reading.decisions import Decisions

COUNT = 4  # the first makes a run's choices, and so only the others score it
MOST_ROWS = 30_000  # of a fold
_LONGEST_PIECE = 2000
_FEWEST_EPISODES = 8


class Folds:
    """Each row has a place from 0 to 1, the same for all of an episode. A log of only a few
    episodes, or of very long ones, is dealt in consecutive pieces instead."""

    def __init__(self, data: Decisions) -> None:
        episodes = data.episodes
        longest = _LONGEST_PIECE if episodes.count >= _FEWEST_EPISODES else max(1, len(data) // 40)
        piece = (episodes.step % min(longest, _LONGEST_PIECE) == 0).cumsum(dtype=np.int32) - 1
        count = int(piece[-1]) + 1
        self._places = (np.random.default_rng(0).permutation(count) / count)[piece]
        # Single decisions cost little to score, and their rewards are often rare.
        most = MOST_ROWS * (5 if len(episodes.horizon) == 1 else 1)
        self._width = min(1 / COUNT, most / len(data))

    def inside(self, fold: int) -> np.ndarray:
        """A fold's rows, or of a large log some of them."""
        beyond = self._places - fold / COUNT
        return np.flatnonzero((beyond >= 0) & (beyond < self._width))

    def outside(self, fold: int, most: float = math.inf) -> np.ndarray:
        """The rows that are not `inside` a fold, or about `most` of them."""
        beyond = (self._places - fold / COUNT) % 1 - self._width
        return np.flatnonzero((beyond >= 0) & (beyond < most / len(beyond)))

    def every(self) -> np.ndarray:
        """As many rows as all the folds have."""
        return np.flatnonzero(self._places < COUNT * self._width)
