"""A tree of arrays as named arrays, and back."""

from typing import TypeVar

import jax
import numpy as np

from qlearn.agent.arrays import Arrays, fitted

Tree = TypeVar("Tree")


def named(tree: object) -> dict[str, np.ndarray]:
    """Each leaf by its path, such as `weights/hidden/0/bias`. On the CPU nothing is copied."""
    return {_name(path): np.asarray(_plain(leaf)) for path, leaf in jax.tree.leaves_with_path(tree)}


def restored(like: Tree, arrays: Arrays) -> Tree:
    """Raises KeyError or ValueError, with the name of a leaf that is missing or doesn't fit."""

    def restore(path: jax.tree_util.KeyPath, leaf: jax.Array) -> np.ndarray | jax.Array:
        array = fitted(arrays[_name(path)], _plain(leaf), _name(path))
        if is_key(leaf):
            return jax.random.wrap_key_data(
                jax.numpy.asarray(array), impl=jax.random.key_impl(leaf)
            )
        return array

    return jax.tree.map_with_path(restore, like)


def is_key(leaf: object) -> bool:
    """Whether it is one of JAX's random keys, which NumPy can't hold."""
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: jax.Array) -> jax.Array:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
