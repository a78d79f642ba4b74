"""Lists of any length in ONNX. The traced network has fixed sizes, so it sees the longest list
that is allowed, with padding after the rows that were given."""

import numpy as np
from onnx import numpy_helper

from qlearn.deep.network.lists import Rows
from qlearn.export.graph import Batch, Graph, ints
from qlearn.tasks.observations import MOST_ROWS, Leaf
from qlearn.tasks.task import Task


def padded(graph: Graph, given: Batch, leaf: Leaf, rows: Batch) -> Batch:
    """The list `rows`, or that list's mask, at the full length. One that is too long makes the
    model fail, and is never cut short."""
    x = graph.cast(given.name, np.float32)
    if leaf.sequence:
        column = graph.op("Concat", graph.op("Shape", x, end=2), ints([1]), axis=0)
        x = graph.op("Concat", x, _filled(graph, column, 1), axis=2)
    if leaf.is_mask:  # the entries after the rows' belong to other actions
        x = graph.op("Slice", x, ints([0]), _length(graph, rows.name), ints([1]))
    spare = graph.op("Sub", ints([MOST_ROWS]), _length(graph, x))
    shape = graph.op("Concat", graph.op("Shape", x, end=1), spare, ints(leaf.shape[1:]), axis=0)
    x = graph.op("Concat", x, _filled(graph, shape, 0), axis=1)
    return Batch(x, (MOST_ROWS, *leaf.shape[1:]), np.dtype(np.float32))


def choose(
    graph: Graph, task: Task, part: Rows, leaves: list[Batch], q: Batch, needs_mask: bool
) -> tuple[Batch, str]:
    """As `Rows.in_order`: the values of the actions that there are, and which are legal."""
    shown = leaves[part.mask].name if part.mask is not None and task.actions.use_masks else None
    mask = graph.input("mask", ("actions",), bool, None if needs_mask and not shown else True).name
    if shown:
        mask = graph.op("And", mask, graph.op("Greater", graph.cast(shown, "f4"), np.float32(0)))
    length = _length(graph, leaves[part.leaf].name)
    width = graph.op("Add", length, ints([part.extras]))
    if part.is_sequence:  # only a mask can show that there are more actions than rows
        has_mask = graph.op("Greater", _length(graph, mask), ints([1]))
        usual = graph.op("Max", length, ints([part.rows]))
        width = graph.op("Where", has_mask, _length(graph, mask), usual)
    places = graph.op("Range", ints(0), graph.op("Squeeze", width), ints(1))
    is_row = graph.op("Less", places, length)
    if part.is_sequence:
        mask = graph.op("And", mask, graph.op("Or", is_row, has_mask))
    last = graph.op("Add", places, graph.op("Sub", ints(q.shape), width))
    values = graph.op("Gather", q.name, graph.op("Where", is_row, places, last), axis=1)
    return Batch(values, ("actions",), q.dtype), mask


def _length(graph: Graph, x: str) -> str:
    return graph.op("Shape", x, start=1, end=2)


def _filled(graph: Graph, shape: str, value: float) -> str:
    return graph.op(
        "ConstantOfShape", shape, value=numpy_helper.from_array(np.full(1, value, "f4"))
    )
