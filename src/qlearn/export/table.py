"""A table's look-up as ONNX operations."""

import numpy as np

from qlearn.export.graph import Batch, Graph, Value, ints
from qlearn.tabular.policy import TablePolicy
from qlearn.tabular.states import States
from qlearn.tabular.tiles import Tiles


def values(graph: Graph, policy: TablePolicy, leaves: list[Batch]) -> tuple[Batch, Batch]:
    """The Q-values, and what the greedy action goes by. They differ in unvisited states."""
    table = policy.table
    indices = _indices(graph, table.states, leaves)
    q, visited = table.values(), table.visited()
    if table.tiles:
        rows = _tiles(graph, table.tiles, indices)
        found = graph.op("ReduceMean", graph.op("Gather", q, rows), axes=[1], keepdims=0)
        marks = graph.op("Gather", visited.astype(np.int32), rows)
        unvisited = graph.op("Equal", graph.op("ReduceSum", marks, ints([1])), np.int32(0))
        preferred = graph.op("Where", unvisited, policy.average[None], found)
        return Batch(found, q.shape[1:], q.dtype), Batch(preferred, q.shape[1:], q.dtype)
    if table.dense:
        offsets = graph.op("Sub", indices, ints(table.states.starts))
        row = graph.op("ReduceSum", graph.op("Mul", offsets, ints(table.strides)), ints([1]))
    else:
        order = np.lexsort(table.indices.T[::-1])
        row = _search(graph, table.indices[order], indices)
        # The last row is for states that the table has none for.
        q = np.vstack([q[order], np.full(table.actions, float(table.initial))])
        visited = np.append(visited[order], False)
    row = graph.reshape(row, [-1])
    found = preferred = graph.op("Gather", q, row)
    if not visited.all():
        barred = graph.op("Equal", found, np.float64(-np.inf))
        stands = graph.op("Or", graph.op("Gather", visited[:, None], row), barred)
        preferred = graph.op("Where", stands, found, policy.average[None])
    return Batch(found, q.shape[1:], q.dtype), Batch(preferred, q.shape[1:], q.dtype)


def _tiles(graph: Graph, tiles: Tiles, indices: str) -> str:
    """As `Tiles.rows`."""
    shifted = graph.op("Add", graph.op("Unsqueeze", indices, ints([1])), ints(tiles.shifts))
    terms = graph.op("Mul", graph.op("Div", shifted, ints(tiles.widths)), ints(tiles.strides))
    sums = graph.op("ReduceSum", terms, ints([2]), keepdims=0)
    return graph.op("Mod", graph.op("Add", sums, ints(tiles.firsts)), ints(tiles.count))


def _indices(graph: Graph, states: States, leaves: list[Batch]) -> str:
    columns = []
    for leaf, given in zip(states.leaves, leaves, strict=True):
        column = graph.reshape(given.name, [-1, leaf.size])
        if leaf in states.edges:
            # A number's bin is how many edges it has reached.
            edges = np.full((leaf.size, max(map(len, states.edges[leaf])) + 1), np.inf)
            for padded, own in zip(edges, states.edges[leaf], strict=True):
                padded[: len(own)] = own
            numbers = graph.op("Unsqueeze", graph.cast(column, np.float64), ints([2]))
            reached = graph.cast(graph.op("GreaterOrEqual", numbers, edges), np.int32)
            column = graph.op("ReduceSum", reached, ints([2]), keepdims=0)
        columns.append(graph.cast(column, np.int64))
    return graph.op("Concat", *columns, axis=1)


def _search(graph: Graph, states: np.ndarray, indices: str) -> str:
    """Binary search of sorted states: each one's row, or `len(states)` where it has none.

    Indices are compared in turn, since there may be too many states to number in 64 bits.
    """
    count = len(states)
    if not count:
        return graph.expand(ints(0), ["batch", 1])

    def compare(kind: str, row: Value) -> str:
        """Compares at the first index that differs, or at the very first if none does."""
        state = graph.op("Gather", states, graph.reshape(row, [-1]))
        same = graph.cast(graph.op("Equal", state, indices), np.int32)
        first = graph.op("ArgMin", same, axis=1)
        return graph.op("GatherElements", graph.op(kind, state, indices), first, axis=1)

    row: Value = ints([[0]])
    for power in reversed(range(count.bit_length())):
        further = graph.op("Min", graph.op("Add", row, ints(2**power)), ints(count - 1))
        row = graph.op("Where", compare("Greater", further), row, further)
    return graph.op("Where", compare("Equal", row), row, ints(count))
