"""A task packed for workers, which may see none of the user's files."""

import contextlib
import dataclasses
import hashlib
import importlib.abc
import importlib.util
import inspect
import os
import pickle
import site
import sys
import sysconfig
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)


class Module(NamedTuple):
    file: str
    source: bytes
    search_path: list[str] | None  # of a package


@dataclass(frozen=True)
class Payload:
    pickled: bytes
    modules: dict[str, Module]  # the user's own, which the pickle may name
    key: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, task: Task, eval_task: Task | None, encoder: Any) -> "Payload":
        tasks = [each for each in (task, eval_task) if each]
        for each in tasks:
            if each.single and each.model is None:
                raise QlearnError(
                    f"A study needs many environments, and this {each.name} is one object. "
                    "Give its class, or a function that makes a new one."
                )
        specs = [spec for each in tasks if (spec := _registration(each))]
        packed = [(each.description, each.source if each.is_own else None) for each in tasks]
        try:
            pickled = cloudpickle.dumps((packed, specs, encoder))
        except (pickle.PicklingError, TypeError) as error:
            raise QlearnError(
                f"{task.name} can't be sent to a worker: {error}. Make that object inside the "
                "environment's constructor."
            ) from None
        has_code = any(each.is_own for each in tasks) or not all(map(_is_stock, specs))
        return cls(pickled, _own_modules() if has_code or encoder else {})

    def open(self) -> tuple[Task, dict[str, Any]]:
        """In a worker: the task, and the keywords that go with it."""
        if self.key not in _opened:
            _opened.clear()
            _finder.serve(self.modules)
            packed, specs, encoder = pickle.loads(self.pickled)
            gym.registry.update({spec.id: spec for spec in specs})
            _opened[self.key] = packed, [None, None], encoder
        packed, tasks, encoder = _opened[self.key]
        for i, (record, source) in enumerate(packed):
            # A Python environment may remember an earlier trial. Rules and models can't, and
            # keeping them keeps their compiled code.
            if tasks[i] is None or not (tasks[i].compiled or tasks[i].model):
                tasks[i] = Task(record)
                if source:
                    tasks[i].source = source
        return tasks[0], {"eval_task": tasks[1], "encoder": encoder}


def identity(task: Task) -> dict[str, Any]:
    """What tells this task from another, as far as that can be seen."""
    source, digest = task.source, hashlib.sha256()
    for thing in (source.create, type(task.env.unwrapped)):
        with contextlib.suppress(OSError, TypeError):  # its source can't be found
            module = sys.modules.get(getattr(thing, "__module__", ""))
            # A script also holds the call of the study, which may change.
            if module and module.__name__ == "__main__":
                digest.update(inspect.getsource(thing).encode())
            elif module and _is_own(module):
                digest.update(Path(inspect.getfile(module)).read_bytes())
    if source.arguments and not task.description.arguments:  # JSON can't hold them
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            digest.update(pickle.dumps(source.arguments))
    return task.description.to_json() | {"code": digest.hexdigest()}


def _registration(task: Task) -> EnvSpec | None:
    """The task's entry in Gymnasium's registry, which a fresh process may not have."""
    spec = gym.registry.get(task.description.id or "")
    if spec is None or _is_stock(spec) or not isinstance(spec.entry_point, str):
        return spec
    creator: Any = load_env_creator(spec.entry_point)
    return dataclasses.replace(spec, entry_point=creator)


def _is_stock(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith(("gymnasium.", "qlearn.", "ale_py."))


def _is_own(module: Any) -> bool:
    """Whether this is Python source that no package installed."""
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file.endswith(".py") and not file.startswith(_INSTALLED)


def _own_modules() -> dict[str, Module]:
    """The source of each loaded module that no package installed, and of the packages above it."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name in ("__main__", "__mp_main__") or not _is_own(module):
            continue
        with contextlib.suppress(OSError):
            file = str(module.__file__)
            found[name] = Module(file, Path(file).read_bytes(), _search_path(name))
            while name := name.rpartition(".")[0]:
                found.setdefault(name, Module(name, b"", _search_path(name) or []))
    return found


def _search_path(name: str) -> list[str] | None:
    path = getattr(sys.modules.get(name), "__dict__", {}).get("__path__")
    return None if path is None else list(path)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the user's modules from the payload, so every trial runs the code as it was when
    the study began."""

    def __init__(self) -> None:
        self._modules: dict[str, Module] = {}

    def serve(self, modules: dict[str, Module]) -> None:
        for name in self._modules:
            sys.modules.pop(name, None)
        self._modules = modules
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._modules:
            return None
        file, _, search_path = self._modules[name]
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=search_path
        )

    def get_filename(self, name: str) -> str:
        return self._modules[name].file

    def get_data(self, path: str) -> bytes:
        for module in self._modules.values():
            if module.file == path:
                return module.source
        return Path(path).read_bytes()


_finder = _Finder()
_opened: dict[uuid.UUID, tuple[Any, Any, Any]] = {}
