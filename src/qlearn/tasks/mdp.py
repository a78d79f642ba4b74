"""A task given as arrays, in pymdptoolbox's convention."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qlearn.errors import QlearnError
from qlearn.tasks.actions.masks import read_flags
from qlearn.tasks.grid import Grid, Layer, Move
from qlearn.tasks.model import Model, ModelEnv

Matrices: TypeAlias = np.ndarray | sparse.sparray | Sequence[ArrayLike | sparse.sparray]
States = ArrayLike | set[int]


class MDP(ModelEnv):
    """A finite Markov decision process.

    Args:
        transitions: probabilities of shape (actions, states, states), or one dense or SciPy-sparse
            matrix for each action.
        rewards: of shape (states,), (states, actions), or shaped like `transitions`. With rewards
            by state, a terminal state pays its own in one last step.
        starts: one state, a list of states, or a probability for each. Any state by default.
        terminals: the states that end an episode, as a list or as one boolean for each state.
        mask: of shape (states, actions); true where the action is legal.
        max_steps: where episodes are truncated, if anywhere.
        grid: for drawing: (rows, columns), or a table of the states with -1 for a wall.
    """

    def __init__(
        self,
        transitions: Matrices,
        rewards: Matrices,
        *,
        starts: States | None = None,
        terminals: States = (),
        mask: ArrayLike | None = None,
        max_steps: int | None = None,
        grid: ArrayLike | None = None,
    ) -> None:
        matrices = _matrices(transitions, "transitions")
        actions, states = len(matrices), matrices[0].shape[0]
        terminal = _flags(terminals, states, "terminals")
        self._map = None if grid is None else _map(np.asarray(grid), states)
        legal = np.ones((states, actions), bool) if mask is None else read_flags(mask)
        if legal.shape != (states, actions):
            raise QlearnError(f"The mask has shape {legal.shape}; give ({states}, {actions}).")
        legal[terminal] = False
        # Where nothing can be done, an episode ends.
        self._terminal = terminal = np.asarray(~legal.any(axis=1))
        _check_probabilities(matrices, legal)
        entries = [matrix.tocoo() for matrix in matrices]
        pairs = np.concatenate([e.row.astype(int) * actions + a for a, e in enumerate(entries)])
        next_states = np.concatenate([entry.col for entry in entries])
        probabilities = np.where(legal.ravel()[pairs], np.concatenate([e.data for e in entries]), 0)
        paid, by_state = _rewards(rewards, entries, pairs)
        # A step of its own discounts a terminal state's reward rightly, whatever gamma is.
        pays_on_exit = terminal & (by_state != 0)
        exits = np.flatnonzero(np.repeat(pays_on_exit, actions))
        model = Model.from_outcomes(
            actions,
            _starts(starts, terminal),
            pairs=np.append(pairs, exits),
            next_states=np.append(next_states, exits // actions),
            probabilities=np.append(probabilities, np.ones(len(exits))),
            rewards=np.append(paid, by_state[exits // actions]),
            ends=np.append((terminal & ~pays_on_exit)[next_states], np.ones(len(exits), bool)),
        )
        super().__init__(model, max_steps)
        if exits.size:
            self.former_checksum = Model.from_outcomes(
                actions,
                model.starts,
                pairs=pairs,
                next_states=next_states,
                probabilities=probabilities,
                rewards=paid,
                ends=terminal[next_states],
            ).checksum

    def __setattr__(self, name: str, value: object) -> None:
        taken = ("transitions", "rewards", "starts", "terminals", "mask", "grid")
        if name in taken and type(self) is MDP:
            raise QlearnError(f"An MDP's {name} can't be changed. Make a new MDP.")
        super().__setattr__(name, value)

    def layout(self) -> Grid | None:
        if self._map is None:
            return None
        starts = self.model.starts
        tiles = np.where(self._map < 0, "#", np.where(self._terminal[self._map], "T", "."))
        if np.count_nonzero(starts) == 1:
            tiles[self._map == starts.argmax()] = "S"
        key = {t: name for t, name in _KEY.items() if (tiles == t).any()}
        layer = Layer(self._map, int(starts.argmax()))
        return Grid(tiles, key, _moves(self.model, self._map), [layer])


_KEY = {"S": "start", "T": "terminal", "#": "wall"}


def _map(grid: np.ndarray, states: int) -> np.ndarray:
    if grid.dtype.kind in "iu" and grid.shape == (2,) and grid.min() > 0 and grid.prod() == states:
        return np.arange(states).reshape(grid)
    if grid.dtype.kind in "iu" and grid.ndim == 2:
        shown = grid[grid >= 0]
        if 0 < len(shown) == len(np.unique(shown)) and shown.max() < states:
            return np.maximum(grid.astype(int), -1)
    raise QlearnError(
        f"`grid` must be (rows, columns) with {states} tiles in all, or a table that holds each "
        "state at most once, with -1 for a wall."
    )


def _moves(model: Model, grid: np.ndarray) -> tuple[Move | None, ...]:
    """Each action's likeliest step to a neighbouring tile, over all states."""
    places = np.full((model.states, 2), np.nan)
    places[grid[grid >= 0]] = np.argwhere(grid >= 0)
    actions = model.legal.shape[1]
    pairs = np.repeat(np.arange(model.legal.size), np.diff(model.offsets))
    steps = places[model.next_states] - places[pairs // actions]
    near = np.abs(steps).max(axis=1) == 1
    weights = np.zeros((actions, 3, 3))
    rows, columns = steps[near].astype(int).T + 1
    np.add.at(weights, (pairs[near] % actions, rows, columns), model.probabilities[near])
    likeliest = [divmod(int(each.argmax()), 3) if each.any() else None for each in weights]
    return tuple(each and (each[0] - 1, each[1] - 1) for each in likeliest)


def _matrices(arrays: Iterable[object], what: str) -> list[sparse.csr_array]:
    try:
        matrices = [sparse.csr_array(matrix, dtype=float) for matrix in arrays]
    except (TypeError, ValueError):
        matrices = []
    if not matrices or any(m.shape != (matrices[0].shape[0],) * 2 for m in matrices):
        raise QlearnError(
            f"The {what} must have shape (actions, states, states): a square matrix per action."
        )
    return matrices


def _check_probabilities(matrices: list[sparse.csr_array], legal: np.ndarray) -> None:
    for action, matrix in enumerate(matrices):
        if (matrix.data < 0).any():
            raise QlearnError(
                f"Action {action} has a negative probability. Give numbers from 0 to 1."
            )
        sums = matrix.sum(axis=1)
        wrong = np.flatnonzero(legal[:, action] & ~(abs(sums - 1) < 1e-5))
        if wrong.size:
            raise QlearnError(
                f"The probabilities of action {action} in state {wrong[0]} sum to "
                f"{sums[wrong[0]]:g}. "
                "Make them sum to 1, mask the action, or make the state terminal."
            )


def _rewards(
    rewards: Matrices, entries: list[sparse.coo_array], pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The reward of each entry, and that of each state where they are given by state."""
    actions, states = len(entries), entries[0].shape[0]
    try:
        table = np.asarray(rewards.toarray() if sparse.issparse(rewards) else rewards, float)  # type: ignore[union-attr]
    except (TypeError, ValueError):
        table = None  # sparse matrices, or no numbers
    if table is None or table.ndim == 3:
        matrices = _matrices(rewards, "rewards")
        if (len(matrices), matrices[0].shape[0]) == (actions, states):
            both = zip(matrices, entries, strict=True)
            paid = [matrix[e.row, e.col] for matrix, e in both if e.nnz]
            return np.concatenate(paid), np.zeros(states)
    elif table.shape == (states, actions):
        return table.ravel()[pairs], np.zeros(states)
    elif table.shape in ((states,), (states, 1), (1, states)):
        return table.ravel()[pairs // actions], table.ravel()
    raise QlearnError(
        f"The rewards must have shape ({states},), ({states}, {actions}) or "
        f"({actions}, {states}, {states})."
    )


def _flags(given: States, states: int, what: str) -> np.ndarray:
    chosen = np.array(sorted(given) if isinstance(given, set) else given, ndmin=1)
    if chosen.dtype == bool and chosen.shape == (states,):
        return chosen
    if chosen.size and (
        chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= states
    ):
        raise QlearnError(f"`{what}` must list states from 0 to {states - 1}.")
    if chosen.size == states > 2 and chosen.max() <= 1:
        return chosen.astype(bool)  # with repeats, these can only be flags
    return np.isin(np.arange(states), chosen)


def _starts(starts: States | None, terminal: np.ndarray) -> np.ndarray:
    if starts is None:
        probabilities = (~terminal).astype(float)
    elif np.asarray(starts).dtype.kind == "f" and np.asarray(starts).shape == terminal.shape:
        probabilities = np.array(starts, float)
    else:
        probabilities = _flags(starts, len(terminal), "starts").astype(float)
    if (
        not ((probabilities >= 0).all() and 0 < probabilities.sum() < np.inf)
        or probabilities[terminal].any()
    ):
        raise QlearnError("`starts` must give a probability to some state, and to no terminal one.")
    return probabilities
