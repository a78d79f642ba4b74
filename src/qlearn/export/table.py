"""A table's look-up as ONNX operations."""

from typing import Any

import numpy as np

from qlearn.export.graph import Batch, Graph, ints
from qlearn.tabular.states import States
from qlearn.tabular.table import Table


def values(graph: Graph, table: Table, parts: list[Batch]) -> Batch:
    digits, q = _digits(graph, table.states, parts), table.values()
    if table.dense:
        starts = ints(table.states.starts)
        strides = table.find(starts + np.eye(len(starts), dtype=np.int64))
        row = graph.op("MatMul", graph.op("Sub", digits, starts), ints(strides)[:, None])
    else:
        order = np.lexsort(table.digits.T[::-1])
        row = _search(graph, table.digits[order], digits)
        q = np.vstack([q[order], np.zeros(q.shape[1])])  # the last is for states never visited
    return Batch(graph.op("Gather", q, graph.reshape(row, [-1])), q.shape[1:], q.dtype)


def _digits(graph: Graph, states: States, parts: list[Batch]) -> str:
    columns = []
    for part, given in zip(states.leaves, parts, strict=True):
        column = graph.reshape(given.name, [-1, part.size])
        if part in states.edges:
            # A number's bin is how many edges it has reached.
            edges = np.full((part.size, max(map(len, states.edges[part])) + 1), np.inf)
            for padded, own in zip(edges, states.edges[part], strict=True):
                padded[: len(own)] = own
            numbers = graph.op("Unsqueeze", graph.cast(column, np.float64), ints([2]))
            reached = graph.cast(graph.op("GreaterOrEqual", numbers, edges), np.int32)
            column = graph.op("ReduceSum", reached, ints([2]), keepdims=0)
        columns.append(graph.cast(column, np.int64))
    return graph.op("Concat", *columns, axis=1)


def _search(graph: Graph, states: np.ndarray, digits: str) -> str:
    """Binary search of sorted states: each one's row, or `len(states)` where it has none.

    Digits are compared in turn, since there may be too many states to number in 64 bits.
    """
    count = len(states)
    if not count:
        return graph.expand(ints(0), ["batch", 1])

    def compare(kind: str, row: Any) -> str:
        """Compares at the first digit that differs, or at the very first if none does."""
        state = graph.op("Gather", states, graph.reshape(row, [-1]))
        same = graph.cast(graph.op("Equal", state, digits), np.int32)
        first = graph.op("ArgMin", same, axis=1)
        return graph.op("GatherElements", graph.op(kind, state, digits), first, axis=1)

    row: Any = ints([[0]])
    for power in reversed(range(count.bit_length())):
        further = graph.op("Min", graph.op("Add", row, ints(2**power)), ints(count - 1))
        row = graph.op("Where", compare("Greater", further), row, further)
    return graph.op("Where", compare("Equal", row), row, ints(count))
