"""Exact values on a known model, by sparse dynamic programming."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from qlearn.agent.evaluation import greedy
from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError
from qlearn.tabular.kernel import sweeps as compiled
from qlearn.tasks.model import Model
from qlearn.tasks.task import Task

_BEST_ACTION = np.empty(0, np.int64)
_NEARLY_ONE = 1 - 1e-10
_ALWAYS_FACTORED = 2000  # states


@dataclass(frozen=True, eq=False)
class Solution:
    q: np.ndarray = field(repr=False)  # states by actions; minus infinity where illegal
    values: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)  # a greedy action in each state
    start_value: float
    gamma: float


def solve(
    task: object,
    gamma: float | None = None,
    *,
    task_args: Mapping[str, object] | None = None,
    policy: object = None,
    sweeps: int | None = None,
) -> Solution:
    """The exact optimum of a task whose model is known.

    With `policy`, that policy's values instead. It is an action for each state, a probability for
    each state and action, or "random". With `sweeps`, the values after that many synchronous
    sweeps from zero: of value iteration, or of evaluating the policy.
    """
    opened = Task.open(task, task_args)
    opened.refresh()
    if (model := opened.model) is None:
        raise QlearnError(
            f"The model of {opened.name} isn't known, so it can't be solved exactly. That takes a "
            "maze, a qlearn.MDP, or an unmodified FrozenLake, CliffWalking or Taxi; train instead."
        )
    gamma = opened.usual_gamma if gamma is None else Settings(gamma=gamma).gamma
    if policy is None and sweeps is None:
        return solve_model(model, gamma)
    followed = model if policy is None else _following(model, _probabilities(model, policy))
    if sweeps is None:
        values = solve_model(followed, gamma).values
    elif isinstance(sweeps, int | np.integer) and 0 <= sweeps <= 10**6:
        values = np.zeros(model.states)
        for _ in range(sweeps):
            values = _action_values(followed, values, gamma).max(axis=1)
    else:
        raise QlearnError(f"sweeps must be a whole number from 0 to 1,000,000, not {sweeps!r:.60}.")
    q = _action_values(model, values, gamma)
    return Solution(q, values, greedy(q, model.legal), _at_start(model, values), gamma)


def finite(gamma: float) -> float:
    """A discount that stands in for 1, under which a policy that never ends has no value."""
    return _NEARLY_ONE if gamma == 1 else gamma


def solve_model(model: Model, gamma: float) -> Solution:
    """Policy iteration, with ever more sweeps between its exact evaluations. Sweeps carry a reward
    down long corridors, and evaluations settle the loops that sweeps only creep around."""
    discount = finite(gamma)
    close = 0.0 if model.deterministic else 1e-12
    policy, most = model.legal.argmax(axis=1), 8.0
    growth = 2 if model.deterministic else 1.3
    for _ in range(200):
        values = policy_values(model, policy, discount)
        compiled.sweep(model.outcomes, values, discount, _BEST_ACTION, int(most), close)
        q = _action_values(model, values, discount)
        present, best = np.take_along_axis(q, policy[:, None], 1)[:, 0], q.max(axis=1)
        # Keeping an action through rounding noise is what makes the iteration end.
        better = best > present + (close + 1e-15) * np.abs(values)
        if not better.any():
            break
        policy, most = np.where(better, q.argmax(axis=1), policy), min(most * growth, 4096)
    if gamma == 1:
        values = _undiscounted(model, policy, values)
        q = _action_values(model, values, 1.0)
        # An action that only marks time ties with the policy's, and `q.argmax` must not take it.
        chosen = policy[:, None] == np.arange(q.shape[1])
        tied = ~chosen & (q >= q[chosen][:, None]) & (q[chosen] != 0)[:, None]
        q = np.where(tied, np.nextafter(q[chosen], -np.inf)[:, None], q)
    return Solution(q, values, policy, _at_start(model, values), gamma)


def _undiscounted(model: Model, policy: np.ndarray, nearly: np.ndarray) -> np.ndarray:
    """A policy's values at gamma 1, from those at nearly 1. They are infinite in the states from
    which it goes on gaining or losing for ever."""
    endless = np.abs(nearly) > 1e5 * _stakes(model, policy, 1)
    if endless[model.starts > 0].any():
        raise QlearnError(
            "With gamma 1, these values are infinite: some episodes never end. Set gamma below 1."
        )
    # What the discount took from each step is itself a reward, whose value is the shortfall.
    taken = (1 - _NEARLY_ONE) * np.where(model.ends, 0, nearly[model.next_states])
    values = nearly + policy_values(dataclasses.replace(model, rewards=taken), policy, 1)
    values[endless] = np.copysign(np.inf, nearly[endless])
    compiled.sweep(model.outcomes, values, 1.0, policy, 1000, 0.0 if model.deterministic else 1e-12)
    return values


def _at_start(model: Model, values: np.ndarray) -> float:
    return float(model.starts @ np.where(model.starts > 0, values, 0))  # others may be infinite


def policy_values(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    """The exact discounted value of following `policy` from each state."""
    gamma = finite(gamma)
    values = np.zeros(model.states)
    if model.deterministic:
        compiled.follow(model.outcomes, policy, gamma, values)
        return values
    pairs = np.arange(model.states) * model.legal.shape[1] + policy
    firsts, counts = model.offsets[pairs], model.offsets[pairs + 1] - model.offsets[pairs]
    dense = _is_dense(model.states, counts.sum())  # then a few sweeps cost more than solving
    if not dense and compiled.sweep(model.outcomes, values, gamma, policy, 60, 1e-14):
        return values
    states = np.repeat(np.arange(model.states), counts)
    taken = np.arange(len(states)) + (firsts - counts.cumsum() + counts)[states]  # outcomes
    probabilities, onward = model.probabilities[taken], ~model.ends[taken]
    moves = gamma * probabilities[onward], states[onward], model.next_states[taken][onward]
    rewards = np.bincount(states, probabilities * model.rewards[taken], model.states)
    return _fixed_point(*moves, rewards)


def start_value(model: Model, policy: np.ndarray, gamma: float) -> float:
    return float(model.starts @ policy_values(model, policy, gamma))


def stakes(model: Model, policy: np.ndarray, gamma: float) -> float:
    """The size of the rewards that a policy meets in its first ten thousand steps or so, summed.
    Rewards that it never meets play no part, however large."""
    return float(model.starts @ _stakes(model, policy, gamma))


def _stakes(model: Model, policy: np.ndarray, gamma: float) -> np.ndarray:
    sizes = dataclasses.replace(model, rewards=np.abs(model.rewards))
    return policy_values(sizes, policy, min(gamma, 1 - 1e-4))


def _is_dense(states: int, outcomes: int) -> bool:
    return 100 < states <= _ALWAYS_FACTORED and outcomes > states**2 / 8


def _fixed_point(
    weights: np.ndarray, states: np.ndarray, next_states: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    """Solve the Bellman equation v = rewards + moves @ v, given the entries of `moves`."""
    size = len(rewards)
    if size <= 100 or _is_dense(size, len(weights)):  # the first, sooner than SciPy is imported
        entries = np.bincount(states * size + next_states, weights, size * size)
        return np.linalg.solve(np.eye(size) - entries.reshape(size, size), rewards)
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab, spsolve

    moves = sparse.csr_array((weights, (states, next_states)), shape=(size, size))
    system = sparse.eye_array(size, format="csr") - moves
    if size <= _ALWAYS_FACTORED:
        return spsolve(system.tocsc(), rewards)
    # Factoring would fill in a richly connected model, and on just those this converges quickly.
    # Each round solves for what the last left over, so one huge value doesn't blur the others.
    values = np.zeros(size)
    for _ in range(4):
        residual = rewards - system @ values
        residual[abs(residual) <= 1e-14 * (abs(rewards) + abs(values) + moves @ abs(values))] = 0
        if not (scale := abs(residual).max()):
            break
        with np.errstate(all="ignore"):
            correction, failed = bicgstab(system, residual / scale, rtol=1e-7, maxiter=300)
        if failed and not abs(system @ correction - residual / scale).max() < 1e-4:
            return spsolve(system.tocsc(), rewards)
        values += scale * correction
    return values


def _action_values(model: Model, values: np.ndarray, gamma: float) -> np.ndarray:
    q = np.empty(model.legal.shape)
    compiled.action_values(model.outcomes, values, gamma, q)
    q[~model.legal.any(axis=1)] = 0  # a terminal state pays nothing more
    return q


def _pairs(model: Model) -> np.ndarray:
    """Of each outcome."""
    return np.repeat(np.arange(model.legal.size), np.diff(model.offsets))


def _following(model: Model, probabilities: np.ndarray) -> Model:
    """The model whose one action is to follow a stochastic policy."""
    pairs = _pairs(model)
    return Model.from_outcomes(
        1,
        model.starts,
        pairs=pairs // model.legal.shape[1],
        next_states=model.next_states,
        probabilities=model.probabilities * probabilities.ravel()[pairs],
        rewards=model.rewards,
        ends=model.ends,
    )


def _probabilities(model: Model, policy: object) -> np.ndarray:
    """A user's policy, as a probability for each state and action."""
    legal, (states, actions) = model.legal, model.legal.shape
    if isinstance(policy, str) and policy == "random":
        return legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
    try:
        given = np.asarray(policy)
    except ValueError:  # rows of different lengths
        given = np.asarray(None)
    if given.dtype.kind not in "biuf" or given.shape not in ((states,), legal.shape):
        raise QlearnError(
            f"policy must be {states:,} actions, one for each state; probabilities of shape "
            f"({states}, {actions}); or 'random'."
        )
    found = given[:, None] == np.arange(actions) if given.ndim == 1 else given
    sums = np.where(legal, found, 0).sum(axis=1)
    wrong = legal.any(axis=1) & ~((abs(sums - 1) < 1e-5) & (found >= 0).all(axis=1))
    if wrong.any() and given.ndim == 1:
        raise QlearnError(
            f"In state {wrong.argmax()}, the policy takes action {given[wrong.argmax()]}, which "
            "is not legal there. Give one that is or, in a maze, set bump=True."
        )
    if wrong.any():
        raise QlearnError(
            f"In state {wrong.argmax()}, the policy's probabilities of the legal actions "
            f"({', '.join(map(str, np.flatnonzero(legal[wrong.argmax()])[:10]))}) sum to "
            f"{sums[wrong.argmax()]:g}. Make them sum to 1, with none below 0."
        )
    return found.astype(float)
