"""A network as ONNX operations: the code that acts, traced, with its memory as one array."""

import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from qlearn.deep.network import memory as memories
from qlearn.deep.network.inputs import Codes, Numbers
from qlearn.deep.network.layers import Array
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.export import lists
from qlearn.export.graph import Batch, Graph
from qlearn.export.tracing import translate


def values(
    graph: Graph, policy: NetworkPolicy, leaves: list[Batch]
) -> tuple[Batch, Callable[[Batch], Batch] | None]:
    """The Q-values and, if there is memory, a function from the action to the next memory."""
    spec = policy.spec
    parts, inputs = list(spec.inputs.parts), list(leaves)
    for i, part in enumerate(parts):
        if isinstance(part, Numbers) and part.origins:  # JAX traces in 32 bits, which lose them
            leaf = inputs[part.leaf]
            origins = np.reshape(part.origins, leaf.shape)
            shifted = graph.op("Sub", graph.cast(leaf.name, np.float64), origins)
            parts[i], inputs[part.leaf] = (
                replace(part, origins=()),
                Batch(shifted, leaf.shape, origins.dtype),
            )
    codes = {part.leaf for part in parts if isinstance(part, Codes)}
    listed = {i: p.leaf for p in spec.inputs.lists if not p.guessed_rows for i in (p.leaf, p.mask)}
    # Whole numbers in a Box may be too large for 32 bits, and the network reads them as floats.
    inputs = [
        lists.padded(graph, x, policy.leaves[i], leaves[listed[i]])
        if i in listed
        else _in_32_bits(graph, x, np.int32 if i in codes else np.float32)
        for i, x in enumerate(inputs)
    ]
    reading = replace(spec.inputs, parts=tuple(parts))
    blanks, structure = jax.tree.flatten(memories.blank(spec, 1))
    sizes = [math.prod(blank.shape) for blank in blanks]

    def step(*arrays: Array) -> list[Array]:
        pieces = jax.lax.split(arrays[-1], sizes, axis=1) if blanks else []
        kept = [x.reshape(b.shape).astype(b.dtype) for x, b in zip(pieces, blanks, strict=True)]
        observation = reading.with_room(arrays).encode(arrays[: len(leaves)], jnp)
        memory = jax.tree.unflatten(structure, kept)
        outputs, memory = memories.step(spec, policy.params, memory, observation)
        return [spec.head.values(outputs), *jax.tree.leaves(memory)]

    def remember(action: Array, *kept: Array) -> list[Array]:
        memory = memories.remember(jax.tree.unflatten(structure, kept), action)
        pieces = [x.reshape(1, -1).astype(np.float32) for x in jax.tree.leaves(memory)]
        return [jnp.concat(pieces, axis=1)]

    if not blanks:
        return translate(graph, step, inputs)[0], None
    q, *kept = translate(graph, step, [*inputs, graph.input("memory", (sum(sizes),), np.float32)])
    return q, lambda i: translate(graph, remember, [_in_32_bits(graph, i, np.int32), *kept])[0]


def _in_32_bits(graph: Graph, value: Batch, dtype: DTypeLike) -> Batch:
    if value.dtype.itemsize <= 4:
        return value
    return Batch(graph.cast(value.name, dtype), value.shape, np.dtype(dtype))
