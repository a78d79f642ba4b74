"""Tile coding: overlapping grids, so that what is learned in one state reaches its neighbours."""

import math

import numpy as np

from qlearn.tabular.states import States

_MOST_ROWS = 1_048_573  # a prime; beyond it, tiles share rows by hashing


class Tiles:
    """A state's row in each tiling is `(((indices + shifts) // widths) @ strides + firsts) %
    count`."""

    def __init__(self, states: States) -> None:
        tilings = np.arange(states.tilings)
        binned = np.repeat(
            [leaf in states.edges for leaf in states.leaves], [leaf.size for leaf in states.leaves]
        )
        self.widths = np.where(binned, states.tilings, 1)
        # Shifting by 1, 3, 5, ... parts of a tile keeps the grids from lining up on a diagonal.
        odd = 2 * np.cumsum(binned) - 1
        self.shifts = np.outer(tilings, odd) % self.widths - states.starts
        sizes = [
            size // states.tilings + 1 if is_binned else size
            for size, is_binned in zip(states.sizes, binned, strict=True)
        ]
        self.count = min(states.tilings * math.prod(sizes), _MOST_ROWS)
        if self.count < _MOST_ROWS:
            strides = [math.prod(sizes[place:]) for place in range(len(sizes) + 1)]
        else:  # powers of a number with no small multiple near the prime's, so neighbours differ
            strides = [pow(648_055, place + 1, _MOST_ROWS) for place in range(len(sizes) + 1)]
        self.firsts, self.strides = tilings * strides[0], np.array(strides[1:])

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """For each state, its row in each tiling."""
        tiles = (indices[:, None] + self.shifts) // self.widths
        return (tiles @ self.strides + self.firsts) % self.count
