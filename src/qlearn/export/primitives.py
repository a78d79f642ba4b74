"""JAX's primitives as ONNX operations. A rule takes the graph, the equation and its operands."""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn
from jax.lax import GatherDimensionNumbers, GatherScatterMode

from qlearn.export.graph import Graph, Value, ints, is_fixed

Ints = Sequence[int]
Rule = Callable[..., Value | Sequence[Value]]


class Unsupported(Exception):
    """Its text, if any, says which use of a primitive has no rule."""


def types(equation: JaxprEqn) -> list[ShapedArray]:
    """Of the operands, and then of the results."""
    return [cast(ShapedArray, each.aval) for each in (*equation.invars, *equation.outvars)]


def _shapes(equation: JaxprEqn) -> list[tuple[int, ...]]:
    """The batch's size among them is a symbol."""
    return [each.shape for each in types(equation)]


def _number(equation: JaxprEqn, value: float) -> np.ndarray:
    return np.array(value, types(equation)[-1].dtype)


def _same(kind: str) -> Rule:
    return lambda graph, equation, *operands: graph.op(kind, *map(_fewest_axes, operands))


def _fewest_axes(x: Value) -> Value:
    """ONNX broadcasts a constant by itself, and OpenCV refuses a bias of three axes."""
    while isinstance(x, np.ndarray) and x.ndim > 1 and len(x) == 1:
        x = x[0]
    return x


def _logical(kind: str) -> Rule:
    def rule(graph: Graph, equation: JaxprEqn, *operands: Value) -> str:
        if types(equation)[-1].dtype != bool:
            raise Unsupported(" on whole numbers")
        return graph.op(kind, *operands)

    return rule


def _reduce(kind: str) -> Rule:
    def rule(graph: Graph, equation: JaxprEqn, x: Value) -> str:
        axes = equation.params["axes"]
        if not axes:
            return graph.name(x)
        if kind == "ReduceSum":
            return graph.op(kind, x, ints(axes), keepdims=0)
        return graph.op(kind, x, axes=axes, keepdims=0)

    return rule


def _reshape(graph: Graph, equation: JaxprEqn, x: Value) -> str:
    if equation.primitive.name == "reshape" and equation.params["dimensions"] is not None:
        x = graph.op("Transpose", x, perm=equation.params["dimensions"])
    return graph.reshape(x, _shapes(equation)[-1])


def _broadcast(graph: Graph, equation: JaxprEqn, x: Value) -> str:
    before, after = _shapes(equation)
    places = dict(zip(equation.params["broadcast_dimensions"], before, strict=True))
    aligned = tuple(places.get(axis, 1) for axis in range(len(after)))
    x = graph.reshape(x, aligned)
    return x if aligned == after else graph.expand(x, after)


def _concatenate(graph: Graph, equation: JaxprEqn, *operands: Value) -> str:
    # ONNX can't reshape an empty array to a free batch size, so empty ones are never used.
    full = [x for x, shape in zip(operands, _shapes(equation), strict=False) if 0 not in shape]
    return graph.op("Concat", *full, axis=equation.params["dimension"])


def _stack(graph: Graph, equation: JaxprEqn, *operands: Value) -> str:
    axis = equation.params["axis"]
    return graph.op(
        "Concat", *(graph.op("Unsqueeze", x, ints([axis])) for x in operands), axis=axis
    )


def _sliced(
    graph: Graph, x: Value, starts: Ints, ends: Ints, axes: Ints, strides: Ints = ()
) -> str:
    ends = [end if is_fixed(end) else np.iinfo(np.int64).max for end in ends]
    return graph.op("Slice", x, *map(ints, (starts, ends, axes, strides or [1] * len(ends))))


def _slice(graph: Graph, equation: JaxprEqn, x: Value) -> str:
    starts, ends = equation.params["start_indices"], equation.params["limit_indices"]
    return _sliced(graph, x, starts, ends, range(len(ends)), equation.params["strides"])


def _split(graph: Graph, equation: JaxprEqn, x: Value) -> list[str]:
    bounds = itertools.pairwise([0, *itertools.accumulate(equation.params["sizes"])])
    return [_sliced(graph, x, [start], [end], [equation.params["axis"]]) for start, end in bounds]


def _unstack(graph: Graph, equation: JaxprEqn, x: Value) -> list[str]:
    axis = equation.params["axis"]
    return [graph.op("Gather", x, ints(i), axis=axis) for i in range(len(equation.outvars))]


def _pad(graph: Graph, equation: JaxprEqn, x: Value, value: Value) -> str:
    low, high, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise Unsupported(" between elements")
    return graph.op("Pad", x, ints(low + high), value)


def _gather(graph: Graph, equation: JaxprEqn, x: Value, indices: Value) -> str:
    """Either it looks up an embedding's rows, or its indices are fixed. Then it picks the same
    places from every row, and JAX is asked which."""
    before, given, after = _shapes(equation)
    rows = GatherDimensionNumbers((len(given) - 1,), (0,), (0,)), before[1:]
    in_bounds = equation.params["mode"] == GatherScatterMode.PROMISE_IN_BOUNDS
    if in_bounds and (equation.params["dimension_numbers"], after[-1:]) == rows:
        return graph.op("Gather", x, graph.reshape(indices, given[:-1]))
    if isinstance(indices, str) or is_fixed(before[0]) or is_fixed(after[0]):
        raise Unsupported(" at places that depend on the observation")
    places = np.arange(np.prod(before[1:]), dtype=np.int32).reshape(1, *before[1:])
    sizes = (1, *equation.params["slice_sizes"][1:])
    params = equation.params | {"slice_sizes": sizes, "fill_value": -1}
    picked = ints(equation.primitive.bind(places, indices, **params))[0]
    if (picked < 0).any():
        raise Unsupported(" out of bounds")
    return graph.op("Gather", graph.reshape(x, [-1, places.size]), picked, axis=1)


def _select(graph: Graph, equation: JaxprEqn, which: Value, *cases: Value) -> str:
    if types(equation)[0].dtype != bool:
        raise Unsupported(" among more than two")
    return graph.op("Where", which, cases[1], cases[0])


def _dot(graph: Graph, equation: JaxprEqn, x: Value, y: Value) -> str:
    (x_summed, y_summed), (x_shared, y_shared) = equation.params["dimension_numbers"]
    x_rank, y_rank, _ = map(len, _shapes(equation))
    dtype = types(equation)[-1].dtype
    x, y = (
        value if own.dtype == dtype else graph.cast(value, dtype)
        for value, own in zip((x, y), types(equation), strict=False)
    )
    if (tuple(x_summed), tuple(y_summed), len(x_shared), y_rank) == ((x_rank - 1,), (0,), 0, 2):
        return graph.op("MatMul", x, y)
    left = list(string.ascii_lowercase[:x_rank])
    right = list(string.ascii_lowercase[x_rank : x_rank + y_rank])
    for x_axis, y_axis in zip((*x_summed, *x_shared), (*y_summed, *y_shared), strict=True):
        right[y_axis] = left[x_axis]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    result = [left[axis] for axis in x_shared] + free
    return graph.op(
        "Einsum", x, y, equation="{},{}->{}".format(*map("".join, (left, right, result)))
    )


def _convolve(graph: Graph, equation: JaxprEqn, x: Value, kernel: Value) -> str:
    params = equation.params
    if max(*params["lhs_dilation"], params["batch_group_count"]) > 1:
        raise Unsupported(" as a transposed convolution")
    x_axes, kernel_axes, result_axes = params["dimension_numbers"]
    low, high = zip(*params["padding"], strict=True)
    result = graph.op(
        "Conv",
        graph.op("Transpose", x, perm=x_axes),
        graph.op("Transpose", kernel, perm=kernel_axes),
        strides=params["window_strides"],
        pads=low + high,
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.op("Transpose", result, perm=np.argsort(result_axes).tolist())


def _pool(graph: Graph, equation: JaxprEqn, x: Value) -> str:
    params, (before, after) = equation.params, _shapes(equation)
    window, strides, pads = params["window_dimensions"], params["window_strides"], params["padding"]
    if max(*params["base_dilation"], *params["window_dilation"]) > 1:
        raise Unsupported(" with dilation")
    pooled = [i for i in range(len(before)) if window[i] > 1 or before[i] != after[i]]
    if not pooled:
        return graph.name(x)
    order = [i for i in range(len(before)) if i not in pooled] + pooled
    x = graph.op("Transpose", x, perm=order)
    x = graph.reshape(x, [-1, 1, *(before[i] for i in pooled)])
    options = {
        "kernel_shape": [window[i] for i in pooled],
        "strides": [strides[i] for i in pooled],
        "pads": [pads[i][side] for side in (0, 1) for i in pooled],
    }
    if equation.primitive.name == "reduce_window_max":
        x = graph.op("MaxPool", x, **options)
    else:
        ones = np.ones((1, 1, *options["kernel_shape"]), types(equation)[-1].dtype)
        x = graph.op("Conv", x, ones, **options)
    x = graph.reshape(x, [after[i] for i in order])
    return graph.op("Transpose", x, perm=np.argsort(order).tolist())


_NAMED_ALIKE = "abs add cos div erf exp floor log max min mul neg pow sign sin sqrt sub tanh"
_ELEMENTWISE = {name: name.capitalize() for name in _NAMED_ALIKE.split()} | {
    "copy": "Identity",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
    "stop_gradient": "Identity",
}

RULES: dict[str, Rule] = {name: _same(kind) for name, kind in _ELEMENTWISE.items()} | {
    "and": _logical("And"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda g, e, x: g.cast(x, e.params["new_dtype"]),
    "dot_general": _dot,
    "erfc": lambda g, e, x: g.op("Sub", _number(e, 1), g.op("Erf", x)),
    "expm1": lambda g, e, x: g.op("Sub", g.op("Exp", x), _number(e, 1)),
    "gather": _gather,
    "integer_pow": lambda g, e, x: g.op("Pow", x, _number(e, e.params["y"])),
    "log1p": lambda g, e, x: g.op("Log", g.op("Add", x, _number(e, 1))),
    "ne": lambda g, e, x, y: g.op("Not", g.op("Equal", x, y)),
    "not": _logical("Not"),
    "optimization_barrier": lambda g, e, *values: [g.op("Identity", x) for x in values],
    "or": _logical("Or"),
    "pad": _pad,
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "reduce_sum": _reduce("ReduceSum"),
    "reduce_window_max": _pool,
    "reduce_window_sum": _pool,
    "reshape": _reshape,
    "rsqrt": lambda g, e, x: g.op("Reciprocal", g.op("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda g, e, x: g.op("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": lambda g, e, x: g.op("Transpose", x, perm=e.params["permutation"]),
    "unstack": _unstack,
}
