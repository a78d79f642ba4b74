"""From an observation to its row in the table."""

import math
import operator
import sys
from bisect import bisect_right
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.observations import Leaf


class States:
    """A state is a row of whole numbers, its digits: a discrete value as it is, a float as the
    number of its bin. `starts` and `sizes` give each digit's range."""

    def __init__(self, parts: list[Leaf], settings: TabularSettings) -> None:
        self.leaves = parts
        self.edges: dict[Leaf, list[np.ndarray]] = {}  # between the bins of each binned number
        self.starts: list[int] = []
        self.sizes: list[int] = []
        limits = list(settings.limits or ())
        bins = np.broadcast_to(settings.bins or 0, len(limits)).tolist()
        for part in parts:
            if part.starts is None and settings.bins is not None:
                cuts = [(*limits.pop(0), bins.pop(0) + 1) for _ in range(part.size)]
                self.edges[part] = [np.linspace(*cut)[1:-1] for cut in cuts]
                starts, sizes = [0] * part.size, [len(edges) + 1 for edges in self.edges[part]]
            else:
                starts, sizes = whole_ranges(part)
            self.starts += starts
            self.sizes += sizes
        self.count = math.prod(self.sizes)

    def digits(self, arrays: list[np.ndarray]) -> np.ndarray:
        """The digits of a batch, given as one checked array for each part."""
        columns = []
        for part, array in zip(self.leaves, arrays, strict=True):
            array = array.reshape(len(array), part.size)
            if part in self.edges:
                both = zip(self.edges[part], array.T, strict=True)
                array = np.stack([edges.searchsorted(x, side="right") for edges, x in both], 1)
            elif part.starts is None:
                low, high = part.space.low.ravel(), part.space.high.ravel()
                if ((array < low) | (array > high) | (array % 1 != 0)).any():
                    raise QlearnError(
                        f"The {part.name} is outside its space, {part.space}. Make the two agree."
                    )
            columns.append(array.astype(np.int64))
        return np.concatenate(columns, axis=1)

    def quick_key(self) -> Callable[[Any], Hashable]:
        """A function that takes a fraction of a microsecond and checks nothing. Observations with
        one key are one state, and a bad observation never has a good one's key."""
        keys = [self._part_key(part) for part in self.leaves]
        if not self.leaves[0].path:
            return keys[0]
        paths = [part.path for part in self.leaves]
        if any(len(path) > 1 for path in paths) or len(paths) == 1:
            pairs = [(key, part.pick) for key, part in zip(keys, self.leaves, strict=True)]
            return lambda seen: tuple([key(pick(seen)) for key, pick in pairs])
        pick_all = operator.itemgetter(*(path[0] for path in paths))
        if all(key is operator.index for key in keys):
            return lambda seen: tuple(map(operator.index, pick_all(seen)))
        return lambda seen: tuple(map(operator.call, keys, pick_all(seen)))

    def _part_key(self, part: Leaf) -> Callable[[Any], Hashable]:
        if part in self.edges:
            # The outermost edges give NaN and infinity bins that no finite number has.
            edges = [[-sys.float_info.max, *inner.tolist(), math.inf] for inner in self.edges[part]]
            return lambda x: tuple(map(bisect_right, edges, np.asarray(x).ravel().tolist()))
        if part.shape:
            return lambda x: tuple(np.asarray(x).ravel().tolist())
        return operator.index


def whole_ranges(part: Leaf) -> tuple[list[int], list[int]]:
    """The least value and the number of values of each entry in a part of whole numbers."""
    if part.starts is not None:
        return part.starts.tolist(), part.counts.tolist()
    lows, highs = part.space.low.ravel().tolist(), part.space.high.ravel().tolist()
    return [int(low) for low in lows], [
        high - low + 1 for low, high in zip(lows, highs, strict=True)
    ]
