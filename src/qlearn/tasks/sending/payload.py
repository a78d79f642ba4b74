"""Tasks and rules, packed once for all workers."""

import dataclasses
import io
import pickle
import pkgutil
import sys
import types
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from qlearn.errors import QlearnError
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.naming import Origin, files
from qlearn.tasks.sending import modules
from qlearn.tasks.task import Task


class _PackedTask(NamedTuple):
    description: TaskDescription
    origin: Origin


class _Pickler(cloudpickle.Pickler):
    """Sends a named file's definitions by name. The file is run again for each variant, so those
    of the earlier runs would go by value, with only the globals that their code spells out."""

    def reducer_override(self, thing: object) -> object:
        if isinstance(thing, type | types.FunctionType):
            home, name = thing.__module__ or "", thing.__qualname__
            if home.startswith(files.PREFIX) and hasattr(sys.modules.get(home), name):
                latest = getattr(sys.modules[home], name)
                if _is_same_definition(latest, thing):
                    return pkgutil.resolve_name, (f"{home}:{name}",)
        return super().reducer_override(thing)


@dataclass(frozen=True)
class Payload:
    """A worker asks for each part by its `id` in the sender's process."""

    pickled: bytes
    modules: dict[str, modules.Module]  # the user's own, which the pickle may name
    key: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, parts: Iterable[object]) -> "Payload":
        packed: dict[int, object] = {}
        specs: list[EnvSpec] = []
        has_code = False
        for part in parts:
            if isinstance(part, Task):
                _require_many(part)
                packed[id(part)] = _PackedTask(part.description, part.origin)
                specs += filter(None, [_registration(part)])
                has_code |= part.description.needs_naming or bool(part.description.withheld)
            else:
                packed[id(part)], has_code = part, True
        try:
            _Pickler(pickled := io.BytesIO()).dump((packed, specs))
        except (pickle.PicklingError, TypeError) as error:
            raise QlearnError(
                f"The task or a rule can't be sent to a worker: {error}. Make that object inside "
                "the environment's constructor."
            ) from None
        has_code |= not all(map(_is_stock, specs))
        return cls(pickled.getvalue(), modules.own_modules() if has_code else {})

    def part(self, number: int) -> object:
        """In a worker. It is the same object each time, which keeps its compiled code."""
        if self.key not in _opened:
            _opened.clear()
            modules.serve(self.modules)
            packed, specs = pickle.loads(self.pickled)
            gym.registry.update({spec.id: spec for spec in specs})
            _opened[self.key] = packed
        part = _opened[self.key][number]
        if isinstance(part, _PackedTask):
            part = Task(*part)
            # A Python environment may remember an earlier trial, so each trial gets its own.
            if part.compiled or part.model:
                _opened[self.key][number] = part
        return part


def _is_same_definition(latest: object, thing: object) -> bool:
    """A decorator's wrapper has the name of the function that it wraps, but not its code."""
    if isinstance(thing, types.FunctionType):
        return isinstance(latest, types.FunctionType) and latest.__code__ == thing.__code__
    return isinstance(latest, type)


def _require_many(task: Task) -> None:
    if task.single and task.model is None:
        raise QlearnError(
            f"A study needs many environments, and this {task.name} is one object. "
            "Give its class, or a function that makes a new one."
        )


def _registration(task: Task) -> EnvSpec | None:
    """The task's entry in Gymnasium's registry, which a fresh process may not have."""
    spec = gym.registry.get(task.description.id or "")
    if spec is None or _is_stock(spec) or not isinstance(spec.entry_point, str):
        return spec
    return dataclasses.replace(
        spec, entry_point=cast(EnvCreator, load_env_creator(spec.entry_point))
    )


def _is_stock(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith(("gymnasium.", "qlearn.", "ale_py."))


_opened: dict[uuid.UUID, dict[int, object]] = {}
