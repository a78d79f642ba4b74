"""Exact values on a known model, by sparse dynamic programming."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError
from qlearn.tabular import sweeps
from qlearn.tasks.model import Model
from qlearn.tasks.task import Task

_BEST_ACTION = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Solution:
    q: np.ndarray = field(repr=False)  # states by actions; minus infinity where illegal
    values: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)
    start_value: float
    gamma: float


def solve(
    task: Any, gamma: float | None = None, *, task_args: dict[str, Any] | None = None
) -> Solution:
    """The exact optimum of a task whose model is known."""
    opened = Task.open(task, task_args)
    if opened.model is None:
        raise QlearnError(
            f"The model of {opened.name} isn't known, so it can't be solved exactly. That takes a "
            "maze, a qlearn.MDP, or an unmodified FrozenLake, CliffWalking or Taxi; train instead."
        )
    checked = Settings(gamma=gamma).gamma
    return solve_model(opened.model, opened.usual_gamma if checked is None else checked)


def finite(gamma: float) -> float:
    """A discount that stands in for 1, under which a policy that never ends has no value."""
    return 1 - 1e-10 if gamma == 1 else gamma


def solve_model(model: Model, gamma: float) -> Solution:
    """Policy iteration, with ever more sweeps between its exact evaluations. Sweeps carry news
    down long corridors, and evaluations settle the loops that sweeps only creep around."""
    discount = finite(gamma)
    close = 0.0 if model.deterministic else 1e-12
    policy, most = model.legal.argmax(axis=1), 8.0
    growth = 2 if model.deterministic else 1.3
    for _ in range(200):
        values = policy_values(model, policy, discount)
        sweeps.sweep(model.outcomes, values, discount, _BEST_ACTION, int(most), close)
        q = _action_values(model, values, discount)
        held, best = np.take_along_axis(q, policy[:, None], 1)[:, 0], q.max(axis=1)
        # Keeping an action through rounding noise is what makes the iteration end.
        better = best > held + (close + 1e-15) * np.abs(values)
        if not better.any():
            break
        policy, most = np.where(better, q.argmax(axis=1), policy), min(most * growth, 4096)
    if gamma == 1:
        if abs(model.starts @ values) > 1e8 * np.abs(model.rewards).max():
            raise QlearnError("With gamma 1, this task's values are infinite. Set gamma below 1.")
        sweeps.sweep(model.outcomes, values, 1.0, policy, 1000, close)
        q = _action_values(model, values, 1.0)
    return Solution(q, values, policy, float(model.starts @ values), gamma)


def policy_values(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """The exact discounted value of following `policy` from each state."""
    gamma = finite(gamma)
    values = np.zeros(model.states)
    if model.deterministic:
        sweeps.follow(model.outcomes, policy, gamma, values)
        return values
    if sweeps.sweep(model.outcomes, values, gamma, policy, 60, 1e-14):
        return values
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab, spsolve

    pairs = np.repeat(np.arange(model.legal.size), np.diff(model.offsets))
    states, actions = np.divmod(pairs, model.legal.shape[1])
    chances = np.where(actions == policy[states], model.probabilities, 0)
    onward = (chances > 0) & ~model.ends
    moves = sparse.csc_array(
        (gamma * chances[onward], (states[onward], model.next_states[onward])),
        shape=(model.states, model.states),
    )
    rewards = np.bincount(states, chances * model.rewards, model.states)
    system = sparse.eye_array(model.states, format="csc") - moves
    if model.states > 2000:
        # Factoring would fill in a richly connected model, and on those this converges quickly.
        with np.errstate(all="ignore"):
            values, failed = bicgstab(system, rewards, values, rtol=1e-13, maxiter=300)
        if not failed and np.allclose(system @ values, rewards, 0, 1e-11 * abs(rewards).max()):
            return values
    return spsolve(system, rewards)


def start_value(model: Model, policy: np.ndarray, gamma: float) -> float:
    return float(model.starts @ policy_values(model, policy, gamma))


def _action_values(model: Model, values: np.ndarray, gamma: float) -> np.ndarray:
    q = np.empty(model.legal.shape)
    sweeps.action_values(model.outcomes, values, gamma, q)
    q[~model.legal.any(axis=1)] = 0  # nothing more is earned in a terminal state
    return q
