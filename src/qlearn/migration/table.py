"""A table of format 1, which numbered its planes and its scalars."""

import numpy as np

from qlearn.agent.arrays import Arrays, prefixed
from qlearn.agent.position import Position
from qlearn.agent.runs.saving import LEARNER

# Where each of the present fields stood in the vector of scalars.
_WHOLE = {"run/step": 6, "envs/state": 7, "envs/action": 8, "envs/length": 9}
_WHOLE |= {"run/terminations": 11, "run/last_change": 6}
_REAL = {"envs/total": 10, "run/step_size_decay": 12, "run/largest_reward": 13}


def policy(arrays: Arrays) -> Arrays:
    """It didn't record which pairs had been tried, but the others are still 0."""
    q = arrays["q"]
    return {**arrays, "tried": np.isfinite(q) & (q != 0), "needs_mask": np.array(False)}


def checkpoint(old: Arrays, position: Position) -> Arrays:
    planes, scalars, legal = old["cells"], old["clock"], old["legal"]
    arrays = {
        "cells/value": planes[:, 0::2],
        "cells/visits": np.minimum(planes[:, 1::2], 2**32 - 1).astype(np.uint32),
        "legal": legal | ~legal.any(axis=1, keepdims=True),
        "inherited": np.zeros(legal.shape, bool),
        "run/slowness": np.ones(1),
        "measured_at": np.array(position.steps),
    }
    arrays |= {name: scalars[[place]].astype(np.int64) for name, place in _WHOLE.items()}
    arrays |= {name: scalars[[place]] for name, place in _REAL.items()}
    return prefixed(LEARNER, arrays)
