"""The learner's state as named arrays, and back."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent.arrays import Arrays, fitted
from qlearn.deep.config import StaticConfig
from qlearn.deep.learning.learner import State

_REPLAY = "state/replay/rows/"
_BLOCK_BYTES = 2**24  # replay is stored in blocks, so that reading it never holds it twice


def to_arrays(tree: dict[str, Any], rows: int) -> dict[str, np.ndarray]:
    """Only replay's first `rows` rows are kept. On the CPU nothing is copied, so the result must
    be dropped before learning goes on."""
    arrays = {}
    for name, leaf in _named(tree):
        array = np.asarray(leaf)
        if name.startswith(_REPLAY):
            step = max(1, _BLOCK_BYTES // max(array[0].nbytes, 1))
            for start in range(0, max(rows, 1), step):
                arrays[_block(name, start)] = array[start : min(start + step, rows)]
        else:
            arrays[name] = array
    return arrays


def from_arrays(like: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    leaves = [
        _ring(name, leaf, arrays) if name.startswith(_REPLAY) else fitted(arrays[name], leaf, name)
        for name, leaf in _named(like)
    ]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def size(tree: dict[str, Any], rows: int) -> int:
    return sum(
        leaf.nbytes * rows // len(leaf) if name.startswith(_REPLAY) else leaf.nbytes
        for name, leaf in _named(tree)
    )


def filled_rows(design: StaticConfig, state: State) -> int:
    return int(np.array(state.replay.filled).max()) * design.envs


def _block(name: str, start: int) -> str:
    return f"{name}+{start}" if start else name


def _ring(name: str, like: np.ndarray, arrays: Arrays) -> Any:
    """One of replay's arrays at its full size, filled from its blocks."""
    small = like.nbytes <= _BLOCK_BYTES  # then a copy is quicker than compiling
    ring: Any = (np if small else jnp).zeros(like.shape, like.dtype)
    start = 0
    while not start or _block(name, start) in arrays:
        block = arrays[_block(name, start)]
        end = start + len(block)
        fitted(block, like[start:end], name)
        if not len(block):
            break
        if small:
            ring[start:end] = block
        else:
            ring = _put(ring, block, np.int32(start)).block_until_ready()
        start = end
    return ring


@functools.partial(jax.jit, donate_argnums=0)
def _put(ring: jax.Array, block: jax.Array, start: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(ring, block, start, axis=0)


def _named(tree: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
