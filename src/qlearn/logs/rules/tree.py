"""A small tree that gives each row the action with the greatest score (Athey and Wager, 2021)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.statistics import thinned

_BINS = 128
_MOST_ACTIONS = 12  # that compete
_LOOKAHEAD_SPLITS, _LOOKAHEAD_ROWS = 150, 6000


class Split(NamedTuple):
    """It holds for a number `below` a threshold, or else for one of some `levels`, or else for a
    missing number."""

    column: int
    below: float | None = None
    levels: tuple[int, ...] = ()

    def holds(self, values: np.ndarray) -> np.ndarray:
        cells = values[:, self.column]
        if self.below is not None:
            return cells < np.float32(self.below)
        return np.isin(cells, self.levels) if self.levels else np.isnan(cells)


class Branch(NamedTuple):
    split: Split
    yes: "Tree"
    no: "Tree"


Tree = Branch | int  # a leaf is its action
Path = tuple[tuple[Split, bool], ...]


def leaves(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, int]]:
    if isinstance(tree, Branch):
        yield from leaves(tree.yes, (*path, (tree.split, True)))
        yield from leaves(tree.no, (*path, (tree.split, False)))
    else:
        yield path, tree


def places(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Each row's leaf."""
    found = np.zeros(len(values), int)
    for place, (path, _) in enumerate(leaves(tree)):
        if path:
            found[np.all([split.holds(values) == side for split, side in path], axis=0)] = place
    return found


def actions(tree: Tree, values: np.ndarray) -> np.ndarray:
    return np.array([action for _, action in leaves(tree)])[places(tree, values)]


class Grower:
    """`scores` has a column for each action. A split stands only if it gains `least` in all. Where
    scores are noisy, `units` numbers the independent parts, and it must also gain more than the
    luckiest of all the splits would."""

    def __init__(
        self,
        values: np.ndarray,
        columns: Sequence[Column],
        scores: np.ndarray,
        units: np.ndarray | None = None,
        least: float = 0,
    ) -> None:
        self._values, self._scores, self._units, self._least = values, scores, units, least
        often = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
        ranked = np.column_stack(
            [np.argsort(-scores.mean(axis=0), kind="stable"), np.argsort(-often)]
        )
        self._actions = np.array(list(dict.fromkeys(ranked.ravel().tolist()))[:_MOST_ACTIONS])
        self._contrasts = scores[:, self._actions] - scores[:, self._actions[:1]]
        self._options = [
            _options(i, c, values[:, i], self._contrasts) for i, c in enumerate(columns)
        ]
        self._luck = 2 * np.log(3 * max(len(columns), 1) * len(self._actions))

    def grow(self, depth: int, rows: np.ndarray | None = None) -> Tree:
        rows = np.arange(len(self._values)) if rows is None else rows
        best: Tree = int(self._actions[self._contrasts[rows].sum(axis=0).argmax()])
        if not depth or not (self._scores[rows].argmax(axis=1) != best).any():
            return best
        tried = [self._best_split(rows, self._contrasts[rows], self._options)]
        if depth > 1:
            tried.append(self._look_ahead(rows))
        for split in filter(None, dict.fromkeys(tried)):
            tree = self._branch(split, rows, depth - 1)
            best = tree if self._beats(tree, best, rows) else best
        return best

    def _branch(self, split: Split, rows: np.ndarray, depth: int) -> Branch:
        holds = split.holds(self._values[rows])
        return Branch(split, self.grow(depth, rows[holds]), self.grow(depth, rows[~holds]))

    def _earned(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        return self._scores[rows, actions(tree, self._values[rows])]

    def _beats(self, tree: Tree, other: Tree, rows: np.ndarray) -> bool:
        gains = self._earned(tree, rows) - self._earned(other, rows)
        more = len(list(leaves(tree))) - len(list(leaves(other)))
        if gains.sum() <= self._least * more or more <= 0 or self._units is None:
            return bool(gains.sum() > self._least * more)
        noise = np.square(np.bincount(self._units[rows], gains)).sum()
        return bool(gains.sum() ** 2 > self._luck * min(more, 2) * noise)

    def _best_split(
        self, rows: np.ndarray, scores: np.ndarray, options: Sequence["_Options"]
    ) -> Split | None:
        best, most = None, scores.sum(axis=0).max()
        for splits, members, bins in options:
            sums = np.stack(
                [np.bincount(bins[rows], x, members.shape[1]) for x in scores.T], axis=1
            )
            yes = members @ sums
            totals = yes.max(axis=1) + (sums.sum(axis=0) - yes).max(axis=1)
            if len(totals) and totals.max() > most + 1e-9 * abs(most):
                best, most = splits[totals.argmax()], totals.max()
        return best

    def _look_ahead(self, rows: np.ndarray) -> Split | None:
        """The first split of the best tree of depth 2, which may gain nothing alone."""
        each = max(1, _LOOKAHEAD_SPLITS // max(len(self._options), 1))
        some = rows[thinned(len(rows), _LOOKAHEAD_ROWS)]
        coarse = [
            (splits[i], members[i, bins[some]])
            for splits, members, bins in self._options[: 2 * _LOOKAHEAD_SPLITS]
            for i in sorted(
                {len(splits) * k // (each + 1) for k in range(1, each + 1)} if splits else ()
            )
        ]
        if not coarse:
            return None
        holds = np.array([np.ones(len(some)), *(cells for _, cells in coarse)], np.float32)
        both = np.stack([(holds * x.astype(np.float32)) @ holds.T for x in self._contrasts[some].T])
        totals = sum(
            (side.max(axis=0) + (side[..., :1] - side).max(axis=0)).max(axis=1)
            for side in (both[:, 1:], both[:, :1] - both[:, 1:])
        )
        split = coarse[int(np.argmax(totals))][0]
        # With the two sides settled, the threshold between them can be made exact.
        _, yes, no = self._branch(split, rows, 1)
        sides = np.column_stack([self._earned(yes, rows), self._earned(no, rows)])
        return self._best_split(rows, sides, [self._options[split.column]]) or split


class _Options(NamedTuple):
    """A column's splits, the bins for which each holds, and each row's bin."""

    splits: list[Split]
    members: np.ndarray
    bins: np.ndarray


def _options(index: int, column: Column, cells: np.ndarray, scores: np.ndarray) -> _Options:
    if column.kind == "category":
        levels, bins = np.unique(cells.astype(int), return_inverse=True)
        counts = np.bincount(bins)
        common = np.flatnonzero(counts >= min(len(cells) / 100, 20))[:_BINS]
        sets = [(i,) for i in common] + [*itertools.combinations(common, 2)] * (
            3 < len(common) <= 8
        )
        if len(common) > 5:  # and the levels in which one action does best
            best = np.stack([np.bincount(bins, x) for x in scores.T]).argmax(axis=0)[common]
            sets += [tuple(common[best == action]) for action in np.unique(best)]
        members = np.array([np.isin(np.arange(len(levels)), each) for each in sets], float)
        splits = [Split(index, levels=tuple(levels[list(each)].tolist())) for each in sets]
        return _Options(splits, members.reshape(len(sets), len(levels)), bins)
    missing = np.isnan(cells)
    ordered = np.sort(cells[~missing])
    levels = np.unique(ordered)
    if len(levels) > _BINS:
        levels = np.unique(ordered[np.arange(_BINS) * len(ordered) // _BINS])
    # Any threshold near a quantile will do, so the roundest is taken.
    edges = [_roundest(low, high) for low, high in itertools.pairwise(levels.tolist())]
    bins = np.where(
        missing, len(edges) + 1, np.array(edges, np.float32).searchsorted(cells, "right")
    )
    members = np.tri(len(edges), len(edges) + 2)
    splits = [Split(index, edge) for edge in edges]
    if missing.any():
        members, splits = np.vstack([members, np.eye(len(edges) + 2)[-1]]), [*splits, Split(index)]
    return _Options(splits, members, bins)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above one float32 and at most another."""
    if low < 0 <= high:
        return 0.0
    near = (float(f"{x:.{digits}g}") for digits in range(1, 10) for x in ((low + high) / 2, high))
    return next(x for x in near if np.float32(low) < np.float32(x) <= np.float32(high))
