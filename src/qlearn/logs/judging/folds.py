"""Dealing a log's episodes into folds."""

import math

import numpy as np

from qlearn.logs.reading.decisions import Decisions

COUNT = 4
MOST_ROWS = 120_000  # that an estimate uses
_MOST_CELLS = 40_000_000  # of those rows by the actions
_LONGEST_PIECE = 2000
_FEWEST_CLUSTERS = 8


class Folds:
    """Each row has a `unit`, which is its cluster, and a place from 0 to 1 that the unit shares.
    A log of only a few episodes, or of very long ones, is dealt in consecutive pieces instead."""

    def __init__(self, data: Decisions) -> None:
        episodes, few = data.episodes, data.episodes.count < _FEWEST_CLUSTERS
        longest = min(_LONGEST_PIECE, max(1, len(data) // 40)) if few else _LONGEST_PIECE
        self.in_pieces = episodes.lengths.max() > longest and not data.roles.group
        self.unit = data.cluster
        if self.in_pieces:
            self.unit = (episodes.step % longest == 0).cumsum(dtype=np.int32) - 1
        count = int(self.unit.max()) + 1
        self._places = np.random.default_rng(0).permutation(count) / count
        # Single decisions cost little to score, and their rewards are often rare.
        most = min(
            MOST_ROWS * (5 if episodes.count == len(data) else 1), _MOST_CELLS / len(data.actions)
        )
        self._width = min(1, most / len(data)) / COUNT

    def of(self, rows: np.ndarray) -> np.ndarray:
        return (self._places[self.unit[rows]] * COUNT).astype(int)

    def sample(self) -> np.ndarray:
        """All the rows, or of a large log the same share of each fold."""
        return np.flatnonzero((self._places % (1 / COUNT) < self._width)[self.unit])

    def outside(self, fold: int, most: float = math.inf) -> np.ndarray:
        """The rows that are not in a fold's sample, or about `most` of them."""
        beyond = (self._places - fold / COUNT) % 1 - self._width
        wanted = (beyond >= 0) & (beyond < most / len(self.unit))
        return np.flatnonzero(wanted[self.unit])
