"""A network as ONNX operations: the code that acts, traced, with its memory as one array."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import NetworkSpec
from qlearn.deep.network import policy as policies
from qlearn.deep.network.policy import Policy
from qlearn.export.graph import Batch, Graph
from qlearn.export.tracing import translate


def values(
    graph: Graph, shape: NetworkSpec, policy: Policy, parts: list[Batch]
) -> tuple[Batch, Callable[[Batch], Batch] | None]:
    """The Q-values and, if there is memory, a function from the action to the next memory."""
    blanks, tree = jax.tree.flatten(policies.no_memory(shape, 1))
    sizes = [math.prod(blank.shape) for blank in blanks]

    def look(*arrays: Any) -> list[Any]:
        pieces = jax.lax.split(arrays[-1], sizes, axis=1) if blanks else []
        leaves = [x.reshape(b.shape).astype(b.dtype) for x, b in zip(pieces, blanks, strict=True)]
        seen = shape.inputs.encode(list(arrays[: len(parts)]), jnp)
        q, memory = policies.look(shape, policy, jax.tree.unflatten(tree, leaves), seen)
        return [q, *jax.tree.leaves(memory)]

    def remember(action: Any, *leaves: Any) -> list[Any]:
        memory = policies.remember(jax.tree.unflatten(tree, leaves), action)
        pieces = [x.reshape(1, -1).astype(np.float32) for x in jax.tree.leaves(memory)]
        return [jnp.concat(pieces, axis=1)]

    # Whole numbers in a Box may be too large for 32 bits, and the network reads them as floats.
    inputs = [
        _narrowed(graph, part, np.int32 if i in shape.inputs.discrete else np.float32)
        for i, part in enumerate(parts)
    ]
    if not blanks:
        return translate(graph, look, inputs)[0], None
    q, *kept = translate(graph, look, [*inputs, graph.input("memory", (sum(sizes),), np.float32)])
    return q, lambda number: translate(
        graph, remember, [_narrowed(graph, number, np.int32), *kept]
    )[0]


def _narrowed(graph: Graph, value: Batch, dtype: Any) -> Batch:
    """JAX has no types wider than 32 bits."""
    if value.dtype.itemsize <= 4:
        return value
    return Batch(graph.cast(value.name, dtype), value.shape, np.dtype(dtype))
