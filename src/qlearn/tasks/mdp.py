"""A task given as arrays, in pymdptoolbox's convention."""

from typing import Any

import numpy as np
from scipy import sparse

from qlearn.errors import QlearnError
from qlearn.tasks.model import Model, ModelEnv


class MDP(ModelEnv):
    """A finite Markov decision process.

    Args:
        transitions: probabilities of shape (actions, states, states), or one dense or SciPy-sparse
            matrix for each action.
        rewards: of shape (states,), (states, actions), or shaped like `transitions`.
        starts: one state, a list of states, or a chance for each state. Any state by default.
        terminals: the states that end an episode, as a list or as one boolean for each state.
        mask: of shape (states, actions); true where the action is legal.
        max_steps: where episodes are cut off, if anywhere.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        starts: Any = None,
        terminals: Any = (),
        mask: Any = None,
        max_steps: int | None = None,
    ) -> None:
        matrices = _matrices(transitions, "transitions")
        actions, states = len(matrices), matrices[0].shape[0]
        terminal = _flags(terminals, states, "terminals")
        legal = np.ones((states, actions), bool) if mask is None else np.array(mask, bool)
        if legal.shape != (states, actions):
            raise QlearnError(f"The mask has shape {legal.shape}; give ({states}, {actions}).")
        legal[terminal] = False
        stuck = np.flatnonzero(~legal.any(axis=1) & ~terminal)
        if stuck.size:
            raise QlearnError(
                f"The mask allows no action in state {stuck[0]}. Allow one, or make it terminal."
            )
        _check_chances(matrices, legal)
        entries = [matrix.tocoo() for matrix in matrices]
        pairs = np.concatenate([e.row.astype(int) * actions + a for a, e in enumerate(entries)])
        next_states = np.concatenate([entry.col for entry in entries])
        model = Model.from_outcomes(
            actions,
            _starts(starts, terminal),
            pairs=pairs,
            next_states=next_states,
            probabilities=np.where(
                legal.ravel()[pairs], np.concatenate([e.data for e in entries]), 0
            ),
            rewards=_rewards(rewards, entries, pairs),
            ends=terminal[next_states],
        )
        super().__init__(model, max_steps)


def _matrices(arrays: Any, what: str) -> list[Any]:
    try:
        matrices = [sparse.csr_array(matrix, dtype=float) for matrix in arrays]
    except (TypeError, ValueError):
        matrices = []
    if not matrices or any(m.shape != (matrices[0].shape[0],) * 2 for m in matrices):
        raise QlearnError(
            f"The {what} must have shape (actions, states, states): a square matrix per action."
        )
    return matrices


def _check_chances(matrices: list[Any], legal: np.ndarray) -> None:
    for action, matrix in enumerate(matrices):
        if (matrix.data < 0).any():
            raise QlearnError(
                f"Action {action} has a negative chance. Give probabilities from 0 to 1."
            )
        sums = matrix.sum(axis=1)
        wrong = np.flatnonzero(legal[:, action] & ~(abs(sums - 1) < 1e-5))
        if wrong.size:
            raise QlearnError(
                f"The probabilities of action {action} in state {wrong[0]} sum to "
                f"{sums[wrong[0]]:g}. "
                "Make them sum to 1, mask the action, or make the state terminal."
            )


def _rewards(rewards: Any, entries: list[Any], pairs: np.ndarray) -> np.ndarray:
    actions, states = len(entries), entries[0].shape[0]
    rewards = rewards.toarray() if sparse.issparse(rewards) else rewards
    if not np.isscalar(rewards) and len(rewards) and np.ndim(rewards[0]) < 2:
        table = np.asarray(rewards, float)
        if table.shape == (states,):
            return table[pairs // actions]
        if table.shape == (states, actions):
            return table.ravel()[pairs]
    elif not np.isscalar(rewards):
        matrices = _matrices(rewards, "rewards")
        if (len(matrices), matrices[0].shape[0]) == (actions, states):
            both = zip(matrices, entries, strict=True)
            return np.concatenate([matrix[e.row, e.col] for matrix, e in both if e.nnz])
    raise QlearnError(
        f"The rewards must have shape ({states},), ({states}, {actions}) or "
        f"({actions}, {states}, {states})."
    )


def _flags(chosen: Any, states: int, what: str) -> np.ndarray:
    chosen = np.atleast_1d(sorted(chosen) if isinstance(chosen, set) else chosen)
    if chosen.dtype == bool and chosen.shape == (states,):
        return chosen
    if chosen.size and (
        chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= states
    ):
        raise QlearnError(f"`{what}` must list states from 0 to {states - 1}.")
    if chosen.size == states > 2 and chosen.max() <= 1:
        return chosen.astype(bool)  # with repeats, these can only be flags
    return np.isin(np.arange(states), chosen)


def _starts(starts: Any, terminal: np.ndarray) -> np.ndarray:
    if starts is None:
        probabilities = (~terminal).astype(float)
    elif np.asarray(starts).dtype.kind == "f" and np.shape(starts) == terminal.shape:
        probabilities = np.array(starts, float)
    else:
        probabilities = _flags(starts, len(terminal), "starts").astype(float)
    if (
        not ((probabilities >= 0).all() and 0 < probabilities.sum() < np.inf)
        or probabilities[terminal].any()
    ):
        raise QlearnError("`starts` must give a chance to some state, and to no terminal one.")
    return probabilities
