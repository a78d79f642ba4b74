"""The ONNX model that every learner shares: raw observations in, values and an action out."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

import qlearn
from qlearn.agent.agent import AnyAgent
from qlearn.errors import QlearnError
from qlearn.export import actions as action_ops
from qlearn.export import log
from qlearn.export.graph import Batch, Graph
from qlearn.logs.task import Logged
from qlearn.tasks.observations import Leaf
from qlearn.tasks.spaces import path_name
from qlearn.tasks.task import Task
from qlearn.tasks.team import INDEX, JointActions

_PRODUCER = "qlearn"


def render(agent: AnyAgent) -> tuple[Iterable[bytes], Mapping[str, object]]:
    graph, task, policy = Graph(), agent.task, agent.policy
    logged = task if isinstance(task, Logged) else None
    leaves = log.leaves(graph, logged) if logged else _observation(graph, task)
    is_listed = task.lists.candidates in task.lists.declared
    legal = "" if is_listed else _legal(graph, task, leaves, task.needs_mask(policy.needs_mask))
    remember = None
    if agent.tabular:  # neither kind of policy waits for the other's compiler to load
        from qlearn.export import table
        from qlearn.tabular.policy import TablePolicy

        q, preferences = table.values(graph, cast(TablePolicy, policy), leaves)
    else:
        from qlearn.deep.network.policy import NetworkPolicy
        from qlearn.export import lists, network

        policy = cast(NetworkPolicy, policy)
        q, remember = network.values(graph, policy, leaves)
        if is_listed and (part := policy.spec.inputs.candidates):
            q, legal = lists.choose(graph, task, part, leaves, q, policy.needs_mask)
        preferences = q
    if logged:
        preferences = log.priced(graph, logged, preferences)
    index = action_ops.greedy(graph, task.actions, preferences, legal)
    graph.output("q_values", q)
    outputs = action_ops.outputs(graph, task.actions, index)
    if logged:
        outputs = {"action": log.action(graph, logged, index)}
    for name, value in outputs.items():
        graph.output(name, value)
    if remember:
        graph.output("next_memory", remember(index))

    model = log.with_text(graph.model("policy"))
    model.producer_name, model.producer_version = _PRODUCER, qlearn.__version__
    about = {"task": task.name, "algo": agent.algo, "steps": str(agent.steps)}
    helper.set_model_props(model, about | {"action_names": json.dumps(task.action_names)})
    sides = {"inputs": graph.inputs, "outputs": graph.outputs}
    contents = {
        side: {value.name: _signature(value, value.name in graph.defaults) for value in values}
        for side, values in sides.items()
    }
    return [model.SerializeToString()], contents


def is_export(path: Path) -> bool:
    try:
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == _PRODUCER
    except DecodeError:
        return False


def _observation(graph: Graph, task: Task) -> list[Batch]:
    names = [path_name("obs", leaf.path) for leaf in task.leaves]
    for each in (names, [leaf.name for leaf in task.actions.leaves]):
        for name in {name for name in each if each.count(name) > 1}:
            raise QlearnError(f"Two of the model's arrays would both be named {name}. Rename one.")
    return [
        graph.input(name, _shape(name, leaf, task), leaf.space.dtype)
        for name, leaf in zip(names, task.leaves, strict=True)
    ]


def _shape(name: str, leaf: Leaf, task: Task) -> tuple[int | str, ...]:
    if leaf.sequence:
        return f"{name}.rows", leaf.shape[1] - 1
    is_list = task.leaves.index(leaf) in task.lists.declared
    return (f"{name}.rows", *leaf.shape[1:]) if is_list else leaf.shape


def _legal(graph: Graph, task: Task, leaves: list[Batch], needs_mask: bool) -> str:
    masks = [x for x, leaf in zip(leaves, task.leaves, strict=True) if leaf.is_mask]
    masks = masks if task.actions.use_masks else []
    # An input with a default, since ONNX's optional type is unknown to most runtimes.
    default = None if needs_mask and not masks else True
    given = graph.input("mask", (task.actions.width,), bool, default).name
    if isinstance(joint := task.joint_actions, JointActions) and joint.team.actions_differ:
        exists = np.arange(task.actions.width) < [[own.width] for own in joint.own]
        agent = leaves[[leaf.path for leaf in task.leaves].index((INDEX,))]
        given = graph.op("And", given, graph.op("Gather", exists, agent.name))
    if not masks:
        return given
    return graph.op("And", given, action_ops.mask_in_observation(graph, task.actions, masks))


def _signature(value: onnx.ValueInfoProto, optional: bool) -> dict[str, object]:
    tensor = value.type.tensor_type
    return {
        "type": helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        "shape": ["batch", *(size.dim_param or size.dim_value for size in tensor.shape.dim[1:])],
        "optional": optional,
    }
