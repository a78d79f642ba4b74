"""How a log's columns reach a learner: as a table's states, or as a network's inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from gymnasium import spaces

from qlearn.logs.reading.columns import UNKNOWN, Column
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import novelty, thinned

_SAMPLE = 200_000
_WIDEST_RANGE = 100_000  # of whole numbers that are states as they are


@dataclass(frozen=True)
class Coding:
    """Of one column. A table gives a missing or unknown value the code after the last."""

    usual: float  # what a network reads in place of a missing or unknown value
    may_be_missing: bool  # whether the network is also told that a number is missing
    whole: Sequence[int] | None = None  # the least and greatest, where each number is a state
    edges: Sequence[float] = ()  # between a table's bins, otherwise
    read: bool = True

    def count(self, column: Column) -> int:
        if column.kind == "category":
            return len(column.categories)
        return self.whole[1] - self.whole[0] + 1 if self.whole else len(self.edges) + 1


@dataclass(frozen=True)
class Encoding:
    columns: Sequence[Column]
    codings: Sequence[Coding]
    tabular: bool

    @classmethod
    def fit(
        cls,
        data: Decisions,
        tabular: bool,
        read: Collection[Column],
        bins: int | None = None,
        edges: Mapping[Column, Sequence[float]] | None = None,
    ) -> "Encoding":
        """The learner is to `read` only some columns. A table cuts numbers at any given `edges`."""
        columns = [*data.columns, *(column for column in data.past if column in read)]
        sample = data.read(columns, thinned(len(data), _SAMPLE))
        exact = bins is None and novelty(sample[:, [column in read for column in columns]]) < 0.5
        numbers = max(1, sum(column.kind != "category" for column in read))
        bins = bins or int(np.clip((len(data) / (30 * len(data.actions))) ** (1 / numbers), 2, 30))
        codings = []
        for i, column in enumerate(columns):
            present = sample[~np.isnan(sample[:, i]), i]
            levels, counts = np.unique(present if len(present) else 0, return_counts=True)
            every = (sample if column.past else data.values)[:, i]
            low, high = (float(f(every, initial=levels[0])) for f in (np.nanmin, np.nanmax))
            usual = float(np.median(present)) if len(present) else 0.0
            coding = Coding(usual, column.past or bool(np.isnan(every).any()), read=column in read)
            if column.kind == "category":
                usual = 0 if column.categories[0] == "" else float(levels[counts.argmax()])
                coding = replace(coding, usual=usual, may_be_missing=False)
            elif not (tabular and coding.read):
                pass
            elif edges is not None:
                coding = replace(coding, edges=tuple(edges[column]))
            elif exact and not (levels % 1).any() and high - low < _WIDEST_RANGE:
                coding = replace(coding, whole=(int(low), int(high)))
            else:
                between = (levels[1:].astype(float) + levels[:-1]) / 2
                if not exact and len(levels) > bins:
                    wanted = np.arange(1, bins) / bins * len(present)
                    between = np.unique(between[counts.cumsum()[:-2].searchsorted(wanted)])
                coding = replace(coding, edges=tuple(between.tolist()))
            codings.append(coding)
        return cls(tuple(columns), tuple(codings), tabular)

    @property
    def read(self) -> list[int]:
        """The columns that actions depend on. A table lacks the others, and a network gets each
        one's usual value, so that its shape, and so its compiled code, stays the same."""
        return [i for i, coding in enumerate(self.codings) if coding.read]

    @property
    def observed(self) -> list[Column]:
        return [column for column in self.columns if not column.past]

    @property
    def numbers(self) -> list[int]:
        """The columns that a network reads as numbers."""
        return [i for i, column in enumerate(self.columns) if column.kind != "category"]

    @property
    def categories(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.kind == "category"]

    @property
    def flagged(self) -> list[int]:
        return [i for i, coding in enumerate(self.codings) if coding.may_be_missing]

    @property
    def space(self) -> spaces.Space:
        counts = [
            coding.count(column) for column, coding in zip(self.columns, self.codings, strict=True)
        ]
        if self.tabular or not self.columns:
            return spaces.MultiDiscrete([counts[i] + 1 for i in self.read] or [1])
        parts: list[spaces.Space] = []
        if self.numbers:
            parts.append(spaces.Box(-np.inf, np.inf, (len(self.numbers) + len(self.flagged),)))
        if self.categories:
            parts.append(spaces.MultiDiscrete([counts[i] for i in self.categories]))
        return spaces.Tuple(parts) if len(parts) > 1 else parts[0]

    def leaves(self, values: np.ndarray) -> list[np.ndarray]:
        if not (self.read if self.tabular else self.columns):
            return [np.zeros((len(values), 1), np.int32)]
        if self.tabular:
            return [np.stack([self._states(i, values[:, i]) for i in self.read], axis=1)]
        usual, found = np.array([coding.usual for coding in self.codings], np.float32), []
        if len(self.read) < len(self.columns):
            values = np.where([coding.read for coding in self.codings], values, usual)
        if self.numbers:
            numbers = values.take(self.numbers + self.flagged, axis=1)
            filled, flags = numbers[:, : len(self.numbers)], numbers[:, len(self.numbers) :]
            np.copyto(filled, usual[self.numbers], where=np.isnan(filled))
            flags[:] = np.isnan(flags)
            found.append(numbers)
        if self.categories:
            codes = values[:, self.categories]
            found.append(np.where(codes == UNKNOWN, usual[self.categories], codes).astype(np.int32))
        return found

    def middles(self, states: np.ndarray) -> np.ndarray:
        """For a table's states of numbers, a value in each; NaN for a missing one."""
        columns = []
        for coding, codes in zip(self.codings, states.T, strict=True):
            if coding.whole:
                levels: np.ndarray = np.arange(coding.whole[0], coding.whole[1] + 1)
            else:
                edges = [*coding.edges[:1], *coding.edges, *coding.edges[-1:]] or [coding.usual] * 2
                levels = np.convolve(edges, [0.5, 0.5], "valid")
            columns.append(np.append(levels, np.nan)[codes])
        return np.stack(columns, axis=1)

    def shown(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """A table's states as people read them, by column. A missing value is empty."""
        found = {}
        for i, codes in zip(self.read, states.T, strict=False):
            column, coding = self.columns[i], self.codings[i]
            if column.kind == "category":
                names = column.shown(np.arange(coding.count(column)))
            elif coding.whole:
                names = column.shown(np.arange(coding.whole[0], coding.whole[1] + 1.0))
            else:
                ends = pairwise([-np.inf, *coding.edges, np.inf])
                names = [f"[{low:.6g}, {high:.6g})" for low, high in ends]
            found[column.name] = np.array([*names, None], object)[codes]
        return found

    def _states(self, i: int, cells: np.ndarray) -> np.ndarray:
        column, coding = self.columns[i], self.codings[i]
        if column.kind == "category":
            codes = np.where(cells == UNKNOWN, np.nan, cells)
        elif coding.whole:
            codes = np.rint(cells).clip(*coding.whole) - coding.whole[0]
        else:
            codes = np.where(np.isnan(cells), np.nan, np.searchsorted(coding.edges, cells, "right"))
        return np.nan_to_num(codes, nan=coding.count(column)).astype(np.int32)
