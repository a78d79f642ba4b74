"""From action values to the environment's action, as ONNX operations."""

import numpy as np

from qlearn.export.graph import Batch, Graph, ints
from qlearn.tasks.actions import Actions
from qlearn.tasks.spaces import path_name


def mask_in_observation(graph: Graph, actions: Actions, leaves: list[Batch]) -> str:
    """The observation's `action_mask`, as `Actions.read_mask` reads it."""
    widths = [int(np.prod(leaf.shape)) for leaf in leaves]
    columns = [graph.reshape(x.name, [-1, n]) for x, n in zip(leaves, widths, strict=True)]
    flags = graph.op("Concat", *(graph.cast(x, np.float32) for x in columns), axis=1)
    if not actions.factored and len(actions.sizes) > 1 and sum(widths) == sum(actions.sizes):
        by_combination = graph.op(
            "Gather", flags, ints(actions.combinations + actions.offsets), axis=1
        )
        flags = graph.op("ReduceMin", by_combination, axes=[2], keepdims=0)
    return graph.op("Greater", flags, np.float32(0))


def greedy(graph: Graph, actions: Actions, values: Batch, legal: str) -> Batch:
    """The index of the first best legal action, even where every legal value is minus infinity."""
    finite = graph.op("Max", values.name, np.finfo(values.dtype).min)
    allowed = graph.op("Where", legal, finite, values.dtype.type(-np.inf))
    if not actions.factored:
        return Batch(graph.op("ArgMax", allowed, axis=1, keepdims=0), (), np.dtype(np.int64))
    # A short dimension repeats its last choice, which never comes first.
    sizes = ints(actions.sizes)[:, None]
    places = ints(actions.offsets)[:, None] + np.minimum(np.arange(sizes.max()), sizes - 1)
    best = graph.op("ArgMax", graph.op("Gather", allowed, places, axis=1), axis=2, keepdims=0)
    return Batch(best, (len(sizes),), np.dtype(np.int64))


def outputs(graph: Graph, actions: Actions, index: Batch) -> dict[str, Batch]:
    """Each leaf of the action, in its space's own type."""
    found = {}
    for leaf in actions.leaves:
        dimensions, choices = leaf.choices.shape
        if actions.factored:
            own = graph.op("Gather", index.name, np.arange(len(actions.sizes))[leaf.dims], axis=1)
            places = graph.op("Add", own, ints(np.arange(dimensions) * choices))
            value = graph.op("Gather", leaf.choices.ravel(), places)
            value = graph.reshape(value, [-1, *leaf.shape])
        elif (
            leaf.is_number and len(actions.sizes) == 1 and not actions.bins
        ):  # a list of candidates may have any length
            value = graph.cast(graph.op("Add", index.name, ints(leaf.choices[0, 0])), leaf.dtype)
        else:
            listed = leaf.choices[np.arange(dimensions), actions.combinations[:, leaf.dims]]
            value = graph.op("Gather", listed.reshape(-1, *leaf.shape), index.name)
        found[path_name("action", leaf.path)] = Batch(value, leaf.shape, leaf.dtype)
    return found
