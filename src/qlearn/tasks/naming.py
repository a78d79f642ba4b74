"""From whatever names a task to a way of making its environment."""

import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator, parse_env_id

from qlearn.errors import QlearnError, missing_extra, nearest
from qlearn.tasks import atari, maze_text
from qlearn.tasks.builtin import BUILTINS
from qlearn.tasks.compiled import CompiledEnv, CompiledTask
from qlearn.tasks.maze import Maze
from qlearn.tasks.stepping import OLD_STYLE


@dataclass(frozen=True)
class Source:
    """Where a task's environments come from."""

    name: str
    kind: str  # "registered", "atari", "maze", or "own": the user's code, which a run can't name
    create: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    single: bool = False  # an environment object, of which there is only the one

    def make(self, **extra: Any) -> gym.Env:
        made = self.create(**self.arguments | extra)
        if isinstance(made, CompiledTask):
            return CompiledEnv(made)
        if isinstance(made, gym.vector.VectorEnv):
            raise QlearnError("Give a single environment, not a vector one, and set `envs`.")
        if not isinstance(made, gym.Env):
            if hasattr(made, "step") and hasattr(made, "reset"):
                raise QlearnError(OLD_STYLE)
            raise QlearnError(f"{self.name} gave {made!r:.60}; it must give a gymnasium.Env.")
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(made, space, None), gym.Space):
                raise QlearnError(f"{self.name} has no {space}. Set one from gymnasium.spaces.")
        return made


def find(task: Any, arguments: dict[str, Any]) -> Source:
    if isinstance(task, str | os.PathLike):
        return _named(os.fspath(task), arguments)
    if isinstance(task, tuple) and len(task) == 2:
        from qlearn.tasks.mdp import MDP

        _check_arguments("MDP", MDP, {"transitions": None, "rewards": None} | arguments)
        task, arguments = MDP(*task, **arguments), {}
    if not isinstance(task, type) and hasattr(task, "step"):
        return _from_object(task, arguments)
    if not callable(task):
        raise QlearnError(
            f"{task!r:.60} is not a task. Give a name, a maze file, an environment, or a function "
            "that makes one."
        )
    name = getattr(task, "__name__", type(task).__name__)
    _check_arguments(name, task, arguments)
    return Source(name, "own", task, arguments)


def registered(name: str, arguments: dict[str, Any]) -> Source:
    """A built-in name or a Gymnasium id. This never imports a module that `name` spells."""
    id_ = BUILTINS[name].id if name in BUILTINS else name
    if id_.startswith("ALE/") or "NoFrameskip" in id_:
        atari.register()
    if id_ not in gym.registry:
        raise _unknown(name)
    if atari.is_atari(id_):
        return Source(name, "atari", lambda **kw: atari.make(id_, **kw), atari.PROTOCOL | arguments)
    spec = gym.spec(id_)
    try:
        entry: Any = spec.entry_point
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
    except gym.error.DependencyNotInstalled as error:
        raise (missing_extra("box2d") if "box2d" in entry else QlearnError(error)) from None
    own = {key: value for key, value in arguments.items() if key != "max_episode_steps"}
    _check_arguments(name, creator, spec.kwargs | own)

    def create(**given: Any) -> gym.Env:
        try:
            return gym.make(spec, disable_env_checker=True, **given)
        except (KeyError, TypeError, ValueError, AssertionError) as error:
            ours = str(entry).startswith("gymnasium.")
            if not (given and ours):
                raise
            raise QlearnError(f"{name} refused {given}: {error!r:.100}. Check them.") from None

    return Source(name, "registered", create, arguments)


def maze(name: str, text: str, arguments: dict[str, Any]) -> Source:
    _check_arguments("A maze", Maze, arguments)
    return Source(name, "maze", functools.partial(Maze, text=text), arguments)


def _named(name: str, arguments: dict[str, Any]) -> Source:
    file, colon, attribute = name.rpartition(":")
    if name in BUILTINS or name in gym.registry:
        return registered(name, arguments)
    if colon and file.endswith(".py"):
        create = load_from_file(Path(file).expanduser(), attribute)
        found = find(create, arguments)
        return Source(name, "own", found.create, found.arguments, found.single)
    if name.endswith(".py"):
        raise QlearnError(f"Name the environment in that file too, as in {name}:MyEnv.")
    if os.path.isfile(os.path.expanduser(name)):
        return maze(name, maze_text.read_text(Path(name).expanduser()), arguments)
    if colon and all(part.isidentifier() for part in file.split(".")) and len(file) > 1:
        try:  # Gymnasium's "module:id"
            importlib.import_module(file)
        except ModuleNotFoundError as error:
            raise QlearnError(f"Can't import {file}: {error}. Install it.") from None
        return registered(attribute, arguments)
    return registered(name, arguments)


def _from_object(env: Any, arguments: dict[str, Any]) -> Source:
    if arguments:
        raise QlearnError("task_args can't reach an environment that is already made. Drop them.")
    if type(env) is Maze:
        return maze("maze", env.text, dict(env.options))
    spec = getattr(env, "spec", None)
    name = spec.id if spec else type(getattr(env, "unwrapped", env)).__name__
    return Source(name, "own", lambda: env, single=not isinstance(env, CompiledTask))


def load_from_file(path: Path, attribute: str) -> Any:
    """Run a Python file that the user named, and return one of its definitions."""
    if not path.is_file():
        raise QlearnError(f"There is no file {path}. Check the path.")
    name = f"_qlearn_user_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # as when it is run: it may import its neighbours
    spec.loader.exec_module(module)
    if not hasattr(module, attribute):
        raise QlearnError(f"{path} defines no {attribute}.{nearest(attribute, vars(module))}")
    return getattr(module, attribute)


def _check_arguments(name: str, create: Callable[..., Any], arguments: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(create)
    except ValueError:
        return
    try:
        signature.bind(**arguments)
    except TypeError as error:
        unknown = [key for key in arguments if key not in signature.parameters]
        hint = nearest(unknown[0], signature.parameters) if unknown else ""
        takes = ", ".join(signature.parameters) or "none"
        raise QlearnError(f"{name}: {error}.{hint} Its task arguments: {takes}.") from None


def _unknown(name: str) -> QlearnError:
    if Path(name).suffix or os.path.isdir(name):
        return QlearnError(f"There is no maze file {name}. Check the path.")
    try:
        family = parse_env_id(name)[:2]
    except gym.error.Error:
        family = (None, "")
    versions = [id_ for id_ in gym.registry if parse_env_id(id_)[:2] == family]
    hint = nearest(name, sorted(versions)[-1:] or [*BUILTINS, *gym.registry])
    return QlearnError(f"Unknown task {name!r}.{hint} `qlearn tasks` lists them.")
