"""The solver's compiled inner loops."""

import numpy as np

from qlearn.agent.compiling import compiled, inlined
from qlearn.tabular.kernel.sampling import Outcomes


@inlined
def _backup(outcomes: Outcomes, values: np.ndarray, gamma: float, pair: int) -> float:
    offsets, next_states, probabilities, rewards, ends = outcomes
    total = 0.0 if offsets[pair + 1] > offsets[pair] else -np.inf
    for i in range(offsets[pair], offsets[pair + 1]):
        future = 0.0 if ends[i] else gamma * values[next_states[i]]
        total += probabilities[i] * (rewards[i] + future)
    return total


@compiled
def action_values(outcomes: Outcomes, values: np.ndarray, gamma: float, q: np.ndarray) -> None:
    for state in range(q.shape[0]):
        for action in range(q.shape[1]):
            q[state, action] = _backup(outcomes, values, gamma, state * q.shape[1] + action)


@compiled
def sweep(
    outcomes: Outcomes,
    values: np.ndarray,
    gamma: float,
    policy: np.ndarray,
    most: int,
    close: float,
) -> bool:
    """Gauss-Seidel sweeps, up and down in turn, for a policy or (if it is empty) for the best
    action. Returns whether each value settled to a relative `close` within `most` sweeps."""
    states = len(values)
    actions = (len(outcomes[0]) - 1) // states
    for turn in range(most):
        settled = True
        for place in range(states):
            state = place if turn % 2 else states - 1 - place
            first, last = (policy[state], policy[state] + 1) if len(policy) else (0, actions)
            best = -np.inf
            for action in range(first, last):
                best = max(best, _backup(outcomes, values, gamma, state * actions + action))
            if best > -np.inf:
                settled &= abs(best - values[state]) <= close * abs(best)
                values[state] = best
        if settled:
            return True
    return False


@compiled
def follow(outcomes: Outcomes, policy: np.ndarray, gamma: float, values: np.ndarray) -> None:
    """The exact values of a policy in a deterministic model: each walk either ends, joins
    a walk already valued, or closes a loop, whose value is a geometric series."""
    offsets, next_states, _, rewards, ends = outcomes
    states = len(policy)
    actions = (len(offsets) - 1) // states
    place, trail = np.full(states, -1), np.empty(states, np.int64)
    for first in range(states):
        state, length, onward = first, 0, 0.0
        while True:
            pair = state * actions + policy[state]
            if place[state] == states or offsets[pair] == offsets[pair + 1]:
                onward = values[state]
                break
            if place[state] >= 0:
                lap = weight = 0.0
                for back in range(length - 1, place[state] - 1, -1):
                    lap = (
                        rewards[offsets[trail[back] * actions + policy[trail[back]]]] + gamma * lap
                    )
                    weight = 1 + gamma * weight
                onward = lap / (weight * (1 - gamma))
                break
            place[state], trail[length], length = length, state, length + 1
            if ends[offsets[pair]]:
                break
            state = next_states[offsets[pair]]
        for back in range(length - 1, -1, -1):
            state = trail[back]
            onward = rewards[offsets[state * actions + policy[state]]] + gamma * onward
            values[state], place[state] = onward, states
