"""From an observation to the whole numbers that name its state."""

import math
import operator
import sys
from bisect import bisect_right
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from qlearn.errors import QlearnError, require_memory
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.observations import Leaf
from qlearn.tasks.spaces import pick

Key = Callable[[Any], Hashable]  # of an observation, which may be anything


class States:
    """A state is a row of indices: a discrete value as it is, a float as the number of its bin.
    `starts` and `sizes` give each index's range.

    With tile coding, each of those bins is one part in `tilings` of a tile's width.
    """

    def __init__(self, leaves: list[Leaf], settings: TabularSettings) -> None:
        self.leaves, self.tilings = leaves, settings.tilings or 1
        self.edges: dict[Leaf, list[np.ndarray]] = {}  # between the bins of each binned number
        self.starts: list[int] = []
        self.sizes: list[int] = []
        limits = list(settings.limits or ())
        bins = (np.broadcast_to(settings.bins or 0, len(limits)) * self.tilings).tolist()
        require_memory(40.0 * sum(bins), "The edges of these bins", "Lower bins.")
        for leaf in leaves:
            if is_binned(leaf) and settings.bins is not None:
                ranges = [(*limits.pop(0), bins.pop(0) + 1) for _ in range(leaf.size)]
                self.edges[leaf] = [np.linspace(*each)[1:-1] for each in ranges]
                starts, sizes = [0] * leaf.size, [len(edges) + 1 for edges in self.edges[leaf]]
            else:
                starts, sizes = whole_ranges(leaf)
            self.starts += starts
            self.sizes += sizes
        self.count = math.prod(self.sizes)

    def indices(self, arrays: list[np.ndarray]) -> np.ndarray:
        """The states of a batch, given as one checked array for each leaf."""
        columns = []
        for leaf, array in zip(self.leaves, arrays, strict=True):
            array = array.reshape(len(array), leaf.size)
            if leaf in self.edges:
                both = zip(self.edges[leaf], array.T, strict=True)
                array = np.array([edges.searchsorted(x, side="right") for edges, x in both]).T
            elif leaf.starts is None:
                low, high = bounds(leaf)
                if ((array < low) | (array > high) | (array % 1 != 0)).any():
                    raise QlearnError(
                        f"The {leaf.name} is outside its space, {leaf.space}. Make the two agree."
                    )
            columns.append(array.astype(np.int64))
        return np.concatenate(columns, axis=1)

    def read(self, observation: object) -> np.ndarray:
        """The state of one observation, as a batch of one."""
        return self.indices([leaf.read(observation)[None] for leaf in self.leaves])

    def texts(self, observation: object) -> list[str]:
        """Its strings, one for each leaf of text."""
        parts = [pick(observation, leaf.path) for leaf in self.leaves if leaf.text]
        return [part if isinstance(part, str) else "" for part in parts]

    def quick_key(self) -> Key:
        """A function that takes a fraction of a microsecond and checks nothing. Observations with
        one key are one state, and a bad observation never has a good one's key."""
        keys = [self._leaf_key(leaf) for leaf in self.leaves]
        paths = [leaf.path for leaf in self.leaves]
        has_text = any(leaf.text for leaf in self.leaves)
        if paths == [()] and not has_text:
            return keys[0]
        if has_text or len(paths) == 1 or any(len(path) > 1 for path in paths):
            pairs = [(key, leaf.pick) for key, leaf in zip(keys, self.leaves, strict=True)]
            return lambda observation: tuple([key(part(observation)) for key, part in pairs])
        pick_all = operator.itemgetter(*(path[0] for path in paths))
        if all(key is operator.index for key in keys):
            return lambda observation: tuple(map(operator.index, pick_all(observation)))
        return lambda observation: tuple(map(operator.call, keys, pick_all(observation)))

    def _leaf_key(self, leaf: Leaf) -> Key:
        if leaf in self.edges:
            # The outermost edges give NaN and infinity bins that no finite number has.
            edges = [[-sys.float_info.max, *inner.tolist(), math.inf] for inner in self.edges[leaf]]
            return lambda x: tuple(map(bisect_right, edges, np.asarray(x).ravel().tolist()))
        if leaf.shape:
            return lambda x: tuple(np.asarray(x).ravel().tolist())
        return operator.index


def is_binned(leaf: Leaf) -> bool:
    """Whether `bins` applies to it."""
    return leaf.starts is None and not leaf.text


def whole_ranges(leaf: Leaf) -> tuple[list[int], list[int]]:
    """The least value and the number of values of each entry in a leaf of whole numbers."""
    if leaf.starts is not None:
        return leaf.starts.tolist(), leaf.counts.tolist()
    lows, highs = ([int(x) for x in side.tolist()] for side in bounds(leaf))
    return lows, [high - low + 1 for low, high in zip(lows, highs, strict=True)]


def bounds(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    assert isinstance(leaf.space, spaces.Box)
    return leaf.space.low.ravel(), leaf.space.high.ravel()
