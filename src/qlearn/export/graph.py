"""Building an ONNX graph, one operation at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from qlearn.errors import QlearnError

OPSET = 15  # old enough for runtimes in browsers and game engines
_MOST_BYTES = 2e9  # Protocol Buffers can't write more

Value = str | np.ndarray | np.generic  # a name in the graph, or a constant


class Batch(NamedTuple):
    """A value in the graph that has a batch axis first."""

    name: str
    shape: tuple[Any, ...]  # of one row; a size that may vary has a name
    dtype: np.dtype


class Graph:
    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.defaults: dict[str, np.ndarray] = {}  # of the inputs that may be left out
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[int, tuple[str, np.ndarray]] = {}  # by the array's identity

    def input(
        self,
        name: str,
        shape: tuple[int | str, ...],
        dtype: DTypeLike,
        default: float | None = None,
    ) -> Batch:
        self.inputs.append(_describe(name, shape, dtype, "batch" if default is None else "rows"))
        if default is not None:
            self.defaults[name] = np.full(
                [1, *(1 if isinstance(n, str) else n for n in shape)], default, dtype
            )
        return Batch(name, shape, np.dtype(dtype))

    def output(self, name: str, value: Batch) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(_describe(name, value.shape, value.dtype, "batch"))

    def op(self, kind: str, *inputs: Value, **attributes: object) -> str:
        name = f"{kind}:{len(self._nodes)}"
        node = helper.make_node(kind, [self.name(value) for value in inputs], [name])
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self._nodes.append(node)
        return name

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        return self._constants.setdefault(id(array), (f"Constant:{len(self._constants)}", array))[0]

    def cast(self, value: Value, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def reshape(self, value: Value, shape: Sequence[object]) -> str:
        """The one size that isn't a number follows from the batch."""
        return self.op("Reshape", value, ints([n if is_fixed(n) else -1 for n in shape]))

    def expand(self, value: Value, shape: Sequence[object]) -> str:
        """Broadcast. A size that isn't a number is the batch's."""
        batch = self.op("Gather", self.op("Shape", self.inputs[0].name), ints([0]))
        sizes = [ints([n]) if is_fixed(n) else batch for n in shape]
        if not sizes:
            return self.name(value)
        return self.op("Expand", value, self.op("Concat", *sizes, axis=0))

    def model(self, name: str) -> onnx.ModelProto:
        """The model, with only what its outputs depend on."""
        needed, nodes = {output.name for output in self.outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        constants = self.defaults | {k: v for k, v in self._constants.values() if k in needed}
        size = sum(array.nbytes for array in constants.values())
        if size > _MOST_BYTES:
            raise QlearnError(
                f"An ONNX file holds up to 2 GB, and this policy has {size / 1e9:.1f} GB. "
                "Deploy the run itself, with qlearn.load."
            )
        tensors = [numpy_helper.from_array(array, label) for label, array in constants.items()]
        graph = helper.make_graph(nodes[::-1], name, self.inputs, self.outputs, tensors)
        # The oldest file version that has these operations, so that old runtimes read it too.
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def _describe(
    name: str, shape: tuple[int | str, ...], dtype: DTypeLike, axis: str
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), [axis, *shape])


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(values: ArrayLike | Sequence[object]) -> np.ndarray:
    return np.array(values, np.int64)


def is_fixed(size: object) -> bool:
    return isinstance(size, int | np.integer)
