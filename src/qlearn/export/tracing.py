"""From a JAX function to ONNX operations, by way of its jaxpr."""

from collections.abc import Callable, Sequence
from typing import cast

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

from qlearn.deep import runtime
from qlearn.deep.network.layers import Array
from qlearn.errors import QlearnError
from qlearn.export.graph import Batch, Graph, Value, is_fixed
from qlearn.export.primitives import RULES, Unsupported, types

# Primitives that only wrap another jaxpr. Gradients play no part in acting.
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}


def translate(
    graph: Graph, function: Callable[..., list[Array]], inputs: list[Batch]
) -> list[Batch]:
    """Add `function` to the graph. It is traced on a batch of one and then mapped over a batch of
    any size, so it is free to use `len` and plain arithmetic on shapes."""

    def one_row(*rows: Array) -> list[Array]:
        return [x.squeeze(0) for x in function(*(row[None] for row in rows))]

    (batch,) = jax.export.symbolic_shape("batch")
    shapes = [jax.ShapeDtypeStruct((batch, *value.shape), value.dtype) for value in inputs]
    with runtime.scope():
        traced = jax.make_jaxpr(jax.vmap(one_row))(*shapes)
        results = _walk(graph, traced, [value.name for value in inputs])
    return [
        Batch(graph.name(result), aval.shape[1:], aval.dtype)
        for result, aval in zip(results, traced.out_avals, strict=True)
    ]


def _walk(graph: Graph, traced: Jaxpr | ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
    """A value is a name in the graph, or an array if it doesn't depend on the inputs."""
    jaxpr, constants = cast(Jaxpr, getattr(traced, "jaxpr", traced)), getattr(traced, "consts", ())
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Var | Literal) -> Value:
        value = variable.val if isinstance(variable, Literal) else known[variable]
        return (
            value
            if isinstance(value, str)
            else np.asarray(value, cast(ShapedArray, variable.aval).dtype)
        )

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, [read(variable) for variable in equation.invars])
        known.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _translated(graph: Graph, equation: JaxprEqn, values: list[Value]) -> Value | Sequence[Value]:
    """Runtimes lack most operations on unusual whole numbers, so those are done in 64 bits."""
    kinds = [each.dtype for each in types(equation)]
    unusual = [kind.name in ("int8", "int16", "uint16", "uint32") for kind in kinds]
    wide = (graph.cast(x, np.int64) if odd else x for x, odd in zip(values, unusual, strict=False))
    result = RULES[equation.primitive.name](graph, equation, *wide)
    if not unusual[-1]:
        return result
    if isinstance(result, list):
        return [graph.cast(each, kinds[-1]) for each in result]
    return graph.cast(cast(Value, result), kinds[-1])


def _apply(graph: Graph, equation: JaxprEqn, values: list[Value]) -> Sequence[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _walk(graph, params["jaxpr" if "jaxpr" in params else "call_jaxpr"], values)
    sizes = [size for result in types(equation)[len(values) :] for size in result.shape]
    try:
        if all(map(is_fixed, sizes)) and not any(isinstance(value, str) for value in values):
            result = primitive.bind(*values, **params)
        elif primitive.name in RULES:
            result = _translated(graph, equation, values)
        else:
            raise Unsupported
    except Unsupported as error:
        raise QlearnError(
            f"The network uses JAX's `{primitive.name}`{error}, which qlearn can't write as ONNX. "
            "Build the encoder from the layers in docs/deployment.md, or deploy with qlearn.load."
        ) from None
    return result if primitive.multiple_results else [result]
