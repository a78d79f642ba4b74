"""Building an ONNX graph, one operation at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qlearn.errors import QlearnError

OPSET = 18
_MOST_BYTES = 2e9  # Protocol Buffers can't write more


@dataclass(frozen=True)
class Batch:
    """A value in the graph that has a batch axis first."""

    name: str
    shape: tuple[int, ...]  # of one row
    dtype: np.dtype


class Graph:
    """A value is its name. Wherever one is taken, a NumPy array becomes a constant."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[int, tuple[str, np.ndarray]] = {}  # by the array's identity

    def input(self, name: str, shape: tuple[int, ...], dtype: Any) -> Batch:
        self.inputs.append(describe(name, shape, dtype))
        return Batch(name, shape, np.dtype(dtype))

    def output(self, name: str, value: Batch) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(describe(name, value.shape, value.dtype))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{kind}:{len(self._nodes)}"
        names = [self.name(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        return self._constants.setdefault(id(array), (f"Constant:{len(self._constants)}", array))[0]

    def cast(self, value: Any, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def reshape(self, value: Any, shape: Sequence[Any]) -> str:
        """The one size that isn't a number follows from the batch."""
        return self.op("Reshape", value, ints([n if is_fixed(n) else -1 for n in shape]))

    def expand(self, value: Any, shape: Sequence[Any]) -> str:
        """Broadcast. A size that isn't a number is the batch's."""
        batch = self.op("Shape", self.inputs[0].name, end=1)
        sizes = [ints([n]) if is_fixed(n) else batch for n in shape]
        return self.op("Expand", value, self.op("Concat", *sizes, axis=0)) if sizes else value

    def model(self, name: str, **fields: Any) -> onnx.ModelProto:
        """The model, with only what its outputs depend on."""
        needed, nodes = {output.name for output in self.outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
                for branch in node.attribute:
                    needed.update(value for inner in branch.g.node for value in inner.input)
        constants = [pair for pair in self._constants.values() if pair[0] in needed]
        size = sum(array.nbytes for _, array in constants)
        if size > _MOST_BYTES:
            raise QlearnError(
                f"An ONNX file holds up to 2 GB, and this policy has {size / 1e9:.1f} GB. "
                "Deploy the run itself, with qlearn.load."
            )
        tensors = [numpy_helper.from_array(array, label) for label, array in constants]
        graph = helper.make_graph(nodes[::-1], name, self.inputs, self.outputs, tensors)
        # The oldest file version that has these operations, so that old runtimes read it too.
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], **fields
        )


def describe(name: str, shape: tuple[int, ...], dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["batch", *shape])


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def is_fixed(size: Any) -> bool:
    return isinstance(size, int | np.integer)
