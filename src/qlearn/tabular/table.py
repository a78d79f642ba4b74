"""The table: a row for every state of a small space, or for each visited state of a large one."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from qlearn.errors import require_memory
from qlearn.tabular.kernel.records import CELL
from qlearn.tabular.loops import Loops
from qlearn.tabular.states import States
from qlearn.tabular.tiles import Tiles

MOST_DENSE_CELLS = 2**18
NO_ROW = -1
DOUBTED_VISITS = 30  # at the strongest pull; see `_below_advice`
Rows = np.ndarray | slice


class Table:
    """`cells`, `legal` and `inherited` may have spare rows at the end, and are replaced when the
    table grows. With tile coding, the rows are those of tiles and not of states."""

    def __init__(
        self, states: States, actions: int, tables: int = 1, dense: bool = False, initial: float = 0
    ) -> None:
        self.states, self.initial = states, initial
        self.tiles = Tiles(states) if states.tilings > 1 else None
        self.dense = dense or bool(self.tiles) or states.count * actions <= MOST_DENSE_CELLS
        self.cells = np.zeros((0, tables, actions), CELL)
        self.legal = np.ones((0, actions), bool)  # as last seen
        self.inherited = np.zeros((0, actions), bool)  # values that came without their visits
        self.needs_mask = False  # tiles can't remember which actions a state allows
        self.free_loops: Loops | None = None  # with gamma 1, once the learner has seen some
        self.votes: np.ndarray | None = None  # how often a teacher has advised each pair
        self.pull = np.zeros(())
        self.changed()
        self.texts: dict[int, list[str]] = {}  # by row, since its indices hold only their hashes
        self._row_of: dict[bytes, int] = {}  # by indices, if not dense
        self._grow(len(self) if self.dense else 16)

    def __len__(self) -> int:
        if self.tiles:
            return self.tiles.count
        return self.states.count if self.dense else len(self._row_of)

    def changed(self) -> None:
        """Drop what was worked out from the values."""
        self.average: np.ndarray | None = None  # kept for the policy
        self._ceilings: np.ndarray | None = None

    @property
    def actions(self) -> int:
        return self.cells.shape[2]

    @property
    def indices(self) -> np.ndarray:
        """The state of each row."""
        sizes = self.states.sizes
        if self.dense:
            return np.arange(len(self))[:, None] // self.strides % sizes + self.states.starts
        return np.frombuffer(b"".join(self._row_of), np.int64).reshape(-1, len(sizes))

    @cached_property
    def strides(self) -> np.ndarray:
        """Of a dense table's rows, for each index of a state."""
        return np.cumprod([1, *self.states.sizes[:0:-1]])[::-1]

    @property
    def visits(self) -> np.ndarray:
        return self.cells["visits"][: len(self)].sum(axis=1, dtype=float)

    def tried(self, rows: Rows | None = None) -> np.ndarray:
        """Whether each pair's value has been learned, in this run or an earlier one."""
        rows = slice(len(self)) if rows is None else rows
        visits = self.cells["visits"][rows]
        tried = self.inherited[rows] | (visits[..., 0, :] > 0) | (visits[..., -1, :] > 0)
        return tried if self.votes is None else tried | (self.votes[rows] > 0)

    def visited(self, rows: Rows | None = None) -> np.ndarray:
        return np.asarray(self.tried(rows).any(axis=-1))

    def values(self, rows: Rows | None = None) -> np.ndarray:
        """Q-values, with minus infinity for actions that were never legal in that state."""
        rows = slice(len(self)) if rows is None else rows
        if self.free_loops is None:
            return self._below_advice(self._learned(rows), rows)
        if self._ceilings is None or len(self._ceilings) < len(self.cells):
            self._ceilings = self.free_loops.ceilings(self._learned(slice(None)))
        return self._below_advice(np.minimum(self._learned(rows), self._ceilings[rows]), rows)

    def _below_advice(self, q: np.ndarray, rows: Rows) -> np.ndarray:
        """An action ranks below the teacher's usual one until it has been tried often enough."""
        if self.votes is None:
            return q
        votes, visits = self.votes[rows], self.cells["visits"][rows].sum(axis=-2)
        is_advised = (votes == votes.max(axis=-1, keepdims=True)) & (votes > 0) & (q > -np.inf)
        advised = np.where(is_advised, q, np.inf).min(axis=-1, keepdims=True)
        ceiling = advised * (1 - 1e-5 * np.sign(advised)) - 1e-30  # lower even as a float32
        is_free = is_advised | (visits > DOUBTED_VISITS * self.pull)
        return np.where(is_free, q, np.minimum(q, ceiling))

    def _learned(self, rows: Rows) -> np.ndarray:
        both, visits = self.cells["value"][rows], self.cells["visits"][rows]
        allowed = self.legal[rows] | (visits[..., 0, :] > 0) | (visits[..., -1, :] > 0)
        return np.where(allowed, (both[..., 0, :] + both[..., -1, :]) / 2, -np.inf)

    def set_values(self, q: np.ndarray, rows: Rows | None = None) -> None:
        """Take values that were found elsewhere. Minus infinity bars an action."""
        rows = slice(len(self)) if rows is None else rows
        self.inherited[rows] = finite = q > -np.inf
        self.legal[rows] = finite | ~finite.any(axis=1, keepdims=True)
        self.cells["value"][rows] = np.where(finite, q, 0)[:, None]
        self.changed()

    def allow_all(self) -> None:
        """Forget which actions were illegal. They start as the worst of their states."""
        q, rows = self.values(), slice(len(self))
        worst = np.where(q > -np.inf, q, np.inf).min(axis=1, keepdims=True)
        self.cells["value"][rows] = np.maximum(q, worst)[:, None]
        self.legal[:] = True

    def find(self, indices: np.ndarray) -> np.ndarray:
        """The row of each state, or NO_ROW. With tiles, each state has a row in each tiling."""
        if self.tiles:
            return self.tiles.rows(indices)
        if self.dense:
            return (indices - self.states.starts) @ self.strides
        return self._rows_of(indices, lambda state: self._row_of.get(state, NO_ROW))

    def add(self, indices: np.ndarray) -> np.ndarray:
        """`find`, after making a row for each state that has none."""
        if self.dense:
            return self.find(indices)
        known = self._row_of
        if len(known) + len(indices) > len(self.cells):
            fresh = set(self._keys(indices)).difference(known)
            if len(known) + len(fresh) > len(self.cells):
                self._grow(max(len(known) + len(fresh), 2 * len(self.cells)))
        return self._rows_of(indices, lambda state: known.setdefault(state, len(known)))

    def _rows_of(self, indices: np.ndarray, row_of: Callable[[bytes], int]) -> np.ndarray:
        return np.array([*map(row_of, self._keys(indices))], int)

    @staticmethod
    def _keys(indices: np.ndarray) -> list[bytes]:
        whole_rows = np.ascontiguousarray(indices, np.int64).view(f"V{8 * indices.shape[1]}")
        return whole_rows.ravel().tolist()

    def _grow(self, rows: int) -> None:
        before, tables, actions = self.cells.shape
        require_memory(
            rows * actions * (tables * CELL.itemsize + 24.0),  # with room to read it out
            f"A table of {rows:,} states by {actions:,} actions",
            "Use fewer bins, or algo='dqn'.",
        )
        self.cells, self.inherited = grown(self.cells, rows), grown(self.inherited, rows)
        self.legal = grown(self.legal, rows)
        self.legal[before:] = True
        self.votes = None if self.votes is None else grown(self.votes, rows)
        if self.initial:
            self.cells["value"][before:] = self.initial


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """With zeros added at the end."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
