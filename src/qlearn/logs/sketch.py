"""Telling whether two logs share rows, with none of the first one's rows at hand."""

import base64
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import hashes, mixed

_SAMPLE = 2048
_FEWEST_RARE = 20
_SELDOM = 0.1  # a recurrence at which longer sequences would add nothing
_LAGS = 1, 2, 4, 8, 16, 32  # each doubles the length of a sequence


class Hashes(NamedTuple):
    rows: np.ndarray  # of each decision and what followed
    step: np.ndarray
    decisions: int  # a checksum of the observations and actions alone, in their order

    @classmethod
    def of(cls, data: Decisions, values: np.ndarray, action: np.ndarray) -> "Hashes":
        """`values` and `action` are in the terms of the run that is asking."""
        observed, following = hashes(values), data.episodes.next
        decided = mixed(observed[: len(data)] + action.astype(np.uint64))
        after = np.where(following < 0, np.uint64(0), observed[following])
        rows = mixed(mixed(decided + hashes(data.reward[:, None].astype(np.float32))) + after)
        decisions = _checksum(mixed(decided + np.arange(len(data), dtype=np.uint64)))
        return cls(rows, data.episodes.step, decisions)

    def sequences(self) -> Iterator[np.ndarray]:
        """Each row alone, then with the rows before it in its episode, and then in the log. Where
        rows are so alike that any log has them all, their order still tells one from another."""
        yield self.rows
        for place in (self.step, np.arange(len(self.rows))):
            found = self.rows
            for lag in _LAGS:
                found = np.where(place >= lag, mixed(mixed(found) + np.roll(found, lag)), found)
            yield found


@dataclass(frozen=True)
class Sketch:
    """Enough of a log to know it again, and nothing that its rows could be rebuilt from. It has a
    sample and a recurrence for as many of `Hashes.sequences` as it needs."""

    rows: int
    checksum: int
    decisions: int
    samples: Sequence[str]  # some bits of some of the hashes that the log has only once
    recurrences: Sequence[float]  # how often, at most, another log as large would have such a hash

    @classmethod
    def of(cls, found: Hashes) -> "Sketch":
        samples, recurrences = [], []
        for sequences in found.sequences():
            distinct, counts = np.unique(sequences, return_counts=True)
            once, twice = distinct[counts == 1], int((counts == 2).sum())
            # This is Good and Turing's estimate, with room for its noise.
            recurrences.append(2 * (twice + 2 * math.sqrt(twice)) / max(len(once), 1))
            samples.append(base64.b64encode(once[:_SAMPLE].astype("<u4").tobytes()).decode())
            if recurrences[-1] < _SELDOM and len(once) >= _FEWEST_RARE:
                break
        return cls(len(found.rows), _checksum(found.rows), found.decisions, samples, recurrences)

    def is_same(self, found: Hashes) -> bool:
        return (self.rows, self.checksum) == (len(found.rows), _checksum(found.rows))

    def may_overlap(self, found: Hashes) -> bool:
        """Whether the rare hashes recur as they would in shared rows. Where nothing is rare, the
        answer is yes, unless the other log is so much larger that it would matter little."""
        ratio, can_tell = len(found.rows) / self.rows, False
        for text, recurrence, theirs in zip(
            self.samples, self.recurrences, found.sequences(), strict=False
        ):
            sample, theirs = np.frombuffer(base64.b64decode(text), "<u4"), theirs.astype("<u4")
            counts = np.unique(theirs[np.isin(theirs, sample)], return_counts=True)[1]
            by_luck = -math.expm1(-recurrence * ratio - len(theirs) / 2**32) * len(sample)
            most = by_luck + 3 * math.sqrt(by_luck) + 0.5
            # A part of the log has its share of them, and none twice.
            is_part = len(counts) >= max(_FEWEST_RARE, ratio * len(sample) / 2) and counts.max() < 2
            if len(counts) > most or is_part:
                return True
            can_tell |= most < len(sample)
        return not can_tell and ratio < 3


def _checksum(found: np.ndarray) -> int:
    return int(found.sum() >> 12)  # JSON readers keep 53 bits
