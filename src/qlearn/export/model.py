"""The ONNX model that every learner shares: raw observations in, values and an action out."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

import qlearn
from qlearn.agent.agent import Agent
from qlearn.errors import QlearnError
from qlearn.export.graph import Batch, Graph, describe

_PRODUCER = "qlearn"


def render(agent: Any) -> tuple[Iterable[bytes], dict[str, Any]]:
    graph, actions = Graph(), agent.task.actions
    parts = _observation(graph, agent)
    mask = describe("mask", (actions.count,), bool)
    graph.inputs.append(helper.make_value_info("mask", helper.make_optional_type_proto(mask.type)))
    remember = None
    if agent.algo == "q":
        from qlearn.export import table

        q = table.values(graph, agent.table, parts)
    else:
        from qlearn.export import network

        q, remember = network.values(graph, agent.design.shape, agent.policy, parts)
    number = _greedy(graph, q)
    action = graph.op("Gather", actions.values, number.name)
    graph.output("q_values", q)
    graph.output("action", Batch(action, actions.values.shape[1:], actions.values.dtype))
    if remember:
        graph.output("next_memory", remember(number))

    model = graph.model("policy", producer_name=_PRODUCER, producer_version=qlearn.__version__)
    about = {"task": agent.task.name, "algo": agent.algo, "steps": str(agent.steps)}
    helper.set_model_props(model, about | {"action_names": json.dumps(agent.task.action_names)})
    sides = {"inputs": graph.inputs, "outputs": graph.outputs}
    contents = {side: dict(map(_signature, values)) for side, values in sides.items()}
    return [model.SerializeToString()], contents


def is_export(path: Path) -> bool:
    try:
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == _PRODUCER
    except DecodeError:
        return False


def _observation(graph: Graph, agent: Agent) -> list[Batch]:
    parts = agent.task.leaves
    names = [".".join(["obs", *map(str, part.path)]) for part in parts]
    for name in {name for name in names if names.count(name) > 1}:
        raise QlearnError(f"Two parts of the observation would both be named {name}. Rename one.")
    return [graph.input(n, p.shape, p.space.dtype) for n, p in zip(names, parts, strict=True)]


def _greedy(graph: Graph, q: Batch) -> Batch:
    """The number of the action that `evaluation.greedy` picks."""

    def branch(name: str, kind: str, source: Any) -> onnx.GraphProto:
        node = helper.make_node(kind, [graph.name(source)], [name])
        result = helper.make_tensor_value_info(name, onnx.TensorProto.BOOL, [None, *q.shape])
        return helper.make_graph([node], name, [], [result])

    legal = graph.op(
        "If",
        graph.op("OptionalHasElement", "mask"),
        then_branch=branch("given", "OptionalGetElement", "mask"),
        else_branch=branch("everything", "Identity", np.ones((1, *q.shape), bool)),
    )
    finite = graph.op("Max", q.name, np.finfo(q.dtype).min)
    allowed = graph.op("Where", legal, finite, q.dtype.type(-np.inf))
    return Batch(graph.op("ArgMax", allowed, axis=1, keepdims=0), (), np.dtype(np.int64))


def _signature(value: onnx.ValueInfoProto) -> tuple[str, dict[str, Any]]:
    optional = value.type.HasField("optional_type")
    tensor = (value.type.optional_type.elem_type if optional else value.type).tensor_type
    return value.name, {
        "type": helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": [size.dim_param or size.dim_value for size in tensor.shape.dim],
        "optional": optional,
    }
