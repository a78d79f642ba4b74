"""A log's columns as a model's inputs, and its actions as the log spells them."""

import numpy as np
import onnx

from qlearn.export.graph import Batch, Graph, ints
from qlearn.logs.encoding import Coding
from qlearn.logs.reading.columns import Column
from qlearn.logs.task import Logged

_TEXT_DOMAIN = "ai.onnx.ml"


def leaves(graph: Graph, task: Logged) -> list[Batch]:
    """As `Encoding.leaves`, from one input for each column: a float, or a category's text."""
    encoding = task.record.encoding
    if not encoding.columns:
        given = graph.input("obs", (1,), np.int64)
        return [given._replace(name=graph.op("Mul", given.name, ints(0)))]
    pairs = list(zip(encoding.columns, encoding.codings, strict=True))
    cells = [_input(graph, column, coding, encoding.tabular) for column, coding in pairs]

    def joined(pieces: list[str], dtype: type) -> Batch:
        columns = (graph.reshape(graph.cast(piece, dtype), [-1, 1]) for piece in pieces)
        return Batch(graph.op("Concat", *columns, axis=1), (len(pieces),), np.dtype(dtype))

    if encoding.tabular:
        return [
            joined(
                [_state(graph, x, *pair) for x, pair in zip(cells, pairs, strict=True)], np.int64
            )
        ]
    missing = {i: graph.op("IsNaN", cells[i]) for i in encoding.numbers}
    filled = [
        graph.op("Where", missing[i], np.float32(pairs[i][1].usual), cells[i]) for i in missing
    ]
    numbers = (
        [joined(filled + [missing[i] for i in encoding.flagged], np.float32)] if filled else []
    )
    codes = [cells[i] for i in encoding.categories]
    return numbers + ([joined(codes, np.int64)] if codes else [])


def action(graph: Graph, task: Logged, index: Batch) -> Batch:
    labels = task.labels.astype(object) if task.labels.dtype.kind == "U" else task.labels
    return Batch(graph.op("Gather", labels, index.name), (), labels.dtype)


def name_domains(model: onnx.ModelProto) -> None:
    """Looking text up is not among the core operations."""
    if encoders := [node for node in model.graph.node if node.op_type == "LabelEncoder"]:
        model.opset_import.append(onnx.helper.make_opsetid(_TEXT_DOMAIN, 2))
    for node in encoders:
        node.domain = _TEXT_DOMAIN


def _input(graph: Graph, column: Column, coding: Coding, tabular: bool) -> str:
    if column.kind != "category":
        return graph.input(f"obs.{column.name}", (), np.float32).name
    return graph.op(
        "LabelEncoder",
        graph.input(f"obs.{column.name}", (), object).name,
        keys_strings=list(column.categories),
        values_int64s=list(range(len(column.categories))),
        default_int64=coding.count(column) if tabular else int(coding.usual),
    )


def _state(graph: Graph, cell: str, column: Column, coding: Coding) -> str:
    if column.kind == "category":
        return cell
    if coding.whole:
        low, high = map(np.float32, coding.whole)
        code = graph.op("Sub", graph.op("Clip", graph.op("Round", cell), low, high), low)
    else:  # a number's bin is how many edges it has reached
        number = graph.reshape(graph.cast(cell, np.float64), [-1, 1])
        reached = graph.op("GreaterOrEqual", number, np.array([*coding.edges, np.inf]))
        code = graph.op("ReduceSum", graph.cast(reached, np.float32), ints([1]), keepdims=0)
    return graph.op("Where", graph.op("IsNaN", cell), np.float32(coding.count(column)), code)
