"""A tree of arrays as named arrays, and back."""

from typing import TypeVar

import jax
import numpy as np

from qlearn.agent.arrays import Arrays, fitted

Tree = TypeVar("Tree")


def named(tree: object) -> dict[str, np.ndarray]:
    """Each leaf by its path, such as `weights/hidden/0/bias`. On the CPU nothing is copied."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def restored(like: Tree, arrays: Arrays) -> Tree:
    """Raises KeyError or ValueError, with the name of a leaf that is missing or doesn't fit."""
    return jax.tree.map_with_path(
        lambda path, leaf: fitted(arrays[_name(path)], leaf, _name(path)), like
    )


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
