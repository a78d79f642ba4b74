"""`exploration.choose` for Python environments, by Numba: a call into JAX would take as long as
several steps of a quick environment. A test holds the two to the same actions."""

import numpy as np

from qlearn.agent.compiling import lean


@lean
def pick(
    q: np.ndarray,
    legal: np.ndarray,
    sizes: np.ndarray,
    at_random: np.ndarray,
    draws: np.ndarray,
    spreads: np.ndarray,
    step: int,
    weights: np.ndarray | None,
    actions: np.ndarray,
    explored: np.ndarray,
) -> None:
    """Fills in the last two, by a plan's `step`. `weights` are those of the user's rule, if any."""
    for env in range(len(q)):
        explored[env], start = False, 0
        for dimension, size in enumerate(sizes):
            best, peak, spread = -np.inf, start, spreads[step, env, dimension]
            for i in range(start, start + size):
                if legal[env, i] and q[env, i] > best:
                    best, peak = q[env, i], i
            total, chosen = np.float32(0), start
            for counting in (True, False):
                passed = np.float32(0)
                for i in range(start, start + size):
                    eligible = legal[env, i] and (at_random[step, env] or not q[env, i] < best)
                    weight = np.float32(eligible) if weights is None else weights[env, i]
                    if spread and legal[env, i] and not eligible:
                        weight = np.float32(np.exp(-abs(i - peak) / spread))
                    if counting:
                        total += weight
                    elif weight > 0 and passed <= draws[step, env, dimension] * total:
                        chosen = i
                    passed += weight
            actions[env, dimension] = chosen - start
            explored[env] |= q[env, chosen] < best and not spread
            start += size
