"""The table: a row for every state of a small space, or for each visited state of a large one."""

import numpy as np

from qlearn.agent.arrays import Arrays, fitted
from qlearn.errors import require_memory
from qlearn.tabular.states import States

MOST_DENSE_CELLS = 2**18


class Table:
    """`cells` and `legal` are laid out for the kernel, and may have spare rows at the end."""

    def __init__(self, states: States, actions: int, double: bool, dense: bool) -> None:
        self.states = states
        self.dense = dense or states.count * actions <= MOST_DENSE_CELLS
        self._row_of: dict[bytes, int] = {}  # by digits, if not dense
        self.cells = np.zeros((0, 4 if double else 2, actions))
        self.legal = np.ones((0, actions), bool)  # as last seen
        self._grow(states.count if self.dense else 16)

    def __len__(self) -> int:
        return self.states.count if self.dense else len(self._row_of)

    @property
    def digits(self) -> np.ndarray:
        """The state of each row."""
        sizes = self.states.sizes
        if self.dense:
            every = np.arange(self.states.count)[:, None] // self._strides % sizes
            return every + self.states.starts
        return np.frombuffer(b"".join(self._row_of), np.int64).reshape(-1, len(sizes))

    @property
    def visits(self) -> np.ndarray:
        return self.cells[: len(self), 1::2].sum(axis=1)

    def values(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Q-values, with minus infinity for actions that were never legal in that state."""
        chosen = slice(len(self)) if rows is None else rows
        cells = self.cells[chosen]
        allowed = self.legal[chosen] | (cells[:, 1] + cells[:, -1] > 0)
        allowed |= ~allowed.any(axis=1, keepdims=True)  # terminal, so worth 0
        values = np.where(allowed, (cells[:, 0] + cells[:, -2]) / 2, -np.inf)
        if rows is not None:
            values[rows < 0] = 0
        return values

    def find(self, digits: np.ndarray) -> np.ndarray:
        """The row of each state, or -1 for one that has none yet."""
        if self.dense:
            return (digits - self.states.starts) @ self._strides
        return np.array([self._row_of.get(state.tobytes(), -1) for state in digits], int)

    def add(self, digits: np.ndarray) -> int:
        """The row of one state, made if need be. This may replace `cells` and `legal`."""
        row = int(self.find(digits[None])[0])
        if row < 0:
            row = len(self)
            if row == len(self.cells):
                self._grow(2 * row)
            self._row_of[digits.tobytes()] = row
        return row

    def policy_arrays(self) -> dict[str, np.ndarray]:
        return {"q": self.values()} | ({} if self.dense else {"states": self.digits})

    def set_policy(self, arrays: Arrays) -> None:
        if not self.dense:
            states = arrays["states"]
            like = np.empty((len(states), len(self.states.sizes)), np.int64)
            self._row_of = {s.tobytes(): i for i, s in enumerate(fitted(states, like, "states"))}
            self._grow(max(len(self), 16))
        q = fitted(arrays["q"], self.cells[: len(self), 0], "q")
        self.legal[: len(self)] = q > -np.inf
        self.cells[: len(self), ::2] = np.where(q > -np.inf, q, 0)[:, None]

    @property
    def _strides(self) -> np.ndarray:
        return np.cumprod([1, *self.states.sizes[:0:-1]])[::-1]

    def _grow(self, rows: int) -> None:
        _, planes, actions = self.cells.shape
        require_memory(
            8.0 * rows * (planes + 3) * actions,
            f"A table of {rows:,} states by {actions:,} actions",
            "Use fewer bins, or algo='dqn'.",
        )
        cells, legal = np.zeros((rows, planes, actions)), np.ones((rows, actions), bool)
        cells[: len(self.cells)], legal[: len(self.legal)] = self.cells, self.legal
        self.cells, self.legal = cells, legal
