"""A log's columns as a model's inputs, and its actions as the log spells them."""

import re
from itertools import product
from unicodedata import normalize

import numpy as np
import onnx

from qlearn.export.graph import Batch, Graph, Value, ints
from qlearn.logs.encoding import Coding
from qlearn.logs.reading.cells import folded
from qlearn.logs.reading.columns import Column
from qlearn.logs.task import Logged

_MATCH, _TEXT_OPSET = "RegexFullMatch", 20
_SPACES = f"[{''.join(filter(str.isspace, map(chr, range(0x3001))))}]*"


def leaves(graph: Graph, task: Logged) -> list[Batch]:
    """As `Encoding.leaves`, from one input for each column: a float, or a category's text."""
    encoding = task.record.encoding
    pairs = list(zip(encoding.columns, encoding.codings, strict=True))
    cells = [_input(graph, column, coding, encoding.tabular) for column, coding in pairs]
    if not cells:
        graph.input("obs", (1,), np.int64)  # which says how many rows there are
    if not (encoding.read if encoding.tabular else cells):
        return [Batch(graph.expand(ints([[0]]), ["batch", 1]), (1,), np.dtype(np.int64))]

    def joined(pieces: list[str], dtype: type) -> Batch:
        columns = (graph.reshape(graph.cast(piece, dtype), [-1, 1]) for piece in pieces)
        return Batch(graph.op("Concat", *columns, axis=1), (len(pieces),), np.dtype(dtype))

    if encoding.tabular:
        return [joined([_state(graph, cells[i], *pairs[i]) for i in encoding.read], np.int64)]
    for i, (_, coding) in enumerate(pairs):
        if not coding.read:
            cells[i] = graph.expand(np.array([coding.usual], np.float32), ["batch"])
    missing = {i: graph.op("IsNaN", cells[i]) for i in encoding.numbers}
    filled = [
        graph.op("Where", missing[i], np.float32(pairs[i][1].usual), cells[i]) for i in missing
    ]
    numbers = (
        [joined(filled + [missing[i] for i in encoding.flagged], np.float32)] if filled else []
    )
    codes = [cells[i] for i in encoding.categories]
    return numbers + ([joined(codes, np.int64)] if codes else [])


def priced(graph: Graph, task: Logged, values: Batch) -> Batch:
    """Less the prices that keep a budget."""
    prices = np.array(task.prices or 0, values.dtype)
    return values._replace(name=graph.op("Sub", values.name, prices))


def action(graph: Graph, task: Logged, index: Batch) -> Batch:
    labels = task.labels.astype(object) if task.labels.dtype.kind == "U" else task.labels
    return Batch(graph.op("Gather", labels, index.name), (), labels.dtype)


def with_text(model: onnx.ModelProto) -> onnx.ModelProto:
    """Matching text needs later operations than the rest of a model does."""
    if not any(node.op_type == _MATCH for node in model.graph.node):
        return model
    # The converter knows only the operations of the version that it starts from.
    for node in model.graph.node:
        node.domain = "later" if node.op_type == _MATCH else ""
    model.opset_import.append(onnx.helper.make_opsetid("later", 1))
    model = onnx.version_converter.convert_version(model, _TEXT_OPSET)
    for node in model.graph.node:
        node.domain = ""
    opsets = [onnx.helper.make_opsetid("", _TEXT_OPSET)]
    return onnx.helper.make_model_gen_version(model.graph, opset_imports=opsets)


def _input(graph: Graph, column: Column, coding: Coding, tabular: bool) -> str:
    """A category is matched as `act` does, in any letter case and with any spaces around it. Each
    bit of its number, counted from 1, has one pattern: that of all the categories with the bit."""
    if column.kind != "category":
        return graph.input(f"obs.{column.name}", (), np.float32).name
    text, patterns = graph.input(f"obs.{column.name}", (), object).name, []
    for word in column.categories:
        forms = {normalize(form, each) for form in ("NFC", "NFD") for each in (word, folded(word))}
        patterns.append("|".join(map(re.escape, sorted(forms))))
    number: Value = ints(0)
    numbered = list(enumerate(patterns, 1))
    for first, bit in product(range(0, len(patterns), 256), range(len(patterns).bit_length())):
        # A pattern of thousands of words would be slow to match.
        if some := [each for i, each in numbered[first : first + 256] if i >> bit & 1]:
            found = graph.op(_MATCH, text, pattern=f"(?i){_SPACES}(?:{'|'.join(some)}){_SPACES}")
            number = graph.op("Add", number, graph.op("Where", found, ints(2**bit), ints(0)))
    unknown = coding.count(column) if tabular else int(coding.usual)
    return graph.op("Gather", ints([unknown, *range(len(patterns))]), number)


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
