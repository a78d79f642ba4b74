"""Dealing a log's episodes into folds, and telling whether two logs share rows."""

import base64
import math
from dataclasses import dataclass

import numpy as np

from qlearn.logs.judging.features import hashes, mixed
from qlearn.logs.reading.decisions import Decisions

COUNT = 4  # the first makes a run's choices, and so only the others score it
MOST_ROWS = 30_000  # of a fold
_LONGEST_PIECE = 2000
_FEWEST_EPISODES = 8
_SKETCH = 2048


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


def row_hashes(data: Decisions, values: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Of each decision and what followed, given in the terms of the run that is asking."""
    observed = hashes(values)
    rest = hashes(np.column_stack([action, data.reward]).astype(np.float32))
    after = np.where(data.episodes.next < 0, np.uint64(0), observed[data.episodes.next])
    return mixed(mixed(observed[: len(data)] + rest) + after)


@dataclass(frozen=True)
class Sketch:
    """Enough of a log to know it again, and nothing that its rows could be rebuilt from."""

    rows: int
    checksum: int
    sample: str  # some bits of the hashes of some rows that the log has only once
    recurrence: float  # how often, at most, another log as large would have such a row

    @classmethod
    def of(cls, found: np.ndarray) -> "Sketch":
        distinct, counts = np.unique(found, return_counts=True)
        once, twice = distinct[counts == 1], int((counts == 2).sum())
        recurrence = 2 * (twice + 2 * math.sqrt(twice)) / max(len(once), 1)  # Good and Turing
        sample = base64.b64encode(once[:_SKETCH].astype("<u4").tobytes()).decode()
        return cls(len(found), _checksum(found), sample, recurrence)

    def is_same(self, found: np.ndarray) -> bool:
        return (self.rows, self.checksum) == (len(found), _checksum(found))

    def may_overlap(self, found: np.ndarray) -> bool:
        """Whether more of the rare rows recur than by luck. Where rows repeat too much to tell,
        the answer is yes, unless the other log is so much larger that it would matter little."""
        sample = np.frombuffer(base64.b64decode(self.sample), "<u4")
        ratio = len(found) / self.rows
        by_luck = -math.expm1(-self.recurrence * ratio - len(found) / 2**32) * len(sample)
        most = by_luck + 3 * math.sqrt(by_luck) + 0.5
        if most >= len(sample):
            return ratio < 3
        return bool(np.isin(sample, found.astype("<u4")).sum() > most)


def _checksum(found: np.ndarray) -> int:
    return int(found.sum() >> 12)  # JSON readers keep 53 bits
