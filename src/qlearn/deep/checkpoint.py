"""The learner's state as named arrays, and back."""

from typing import Any

import jax
import numpy as np

from qlearn.agent.arrays import Arrays, fitted
from qlearn.deep.design import Design
from qlearn.deep.learner import State

_REPLAY = "state/replay/rows/"


def to_arrays(tree: dict[str, Any], rows: int) -> dict[str, np.ndarray]:
    """Only replay's first `rows` rows are kept. On the CPU nothing is copied, so the result must
    be dropped before learning goes on."""
    arrays = {name: np.asarray(leaf) for name, leaf in _named(tree)}
    return {name: a[:rows] if name.startswith(_REPLAY) else a for name, a in arrays.items()}


def from_arrays(like: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    leaves = []
    for name, leaf in _named(like):
        array = arrays[name]
        if name.startswith(_REPLAY) and len(array) < len(leaf):
            array = np.pad(array, [(0, len(leaf) - len(array))] + [(0, 0)] * (array.ndim - 1))
        leaves.append(fitted(array, leaf, name))
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def size(tree: dict[str, Any], rows: int) -> int:
    return sum(
        leaf.nbytes * rows // len(leaf) if name.startswith(_REPLAY) else leaf.nbytes
        for name, leaf in _named(tree)
    )


def filled_rows(design: Design, state: State) -> int:
    return int(np.array(state.replay.filled).max()) * design.envs


def _named(tree: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
