"""Finding a task by its name, its code or its object, and finding a saved run's again."""

import csv
import functools
import importlib
import io
import os
import sys
import types
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator, parse_env_id

from qlearn.errors import QlearnError, missing_extra, nearest
from qlearn.tasks import model_file, registry
from qlearn.tasks.adapters import atari, gymnax
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.description import TaskDescription, shown_name
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.maze import Maze
from qlearn.tasks.maze.text import LOG_HINT, read_text
from qlearn.tasks.naming.arguments import checked, parameters
from qlearn.tasks.naming.files import load_from_file
from qlearn.tasks.naming.origin import Origin
from qlearn.tasks.secrets import redact

Arguments = Mapping[str, object]


def find(task: object, arguments: Arguments, saved: TaskDescription | None = None) -> Origin:
    """With `saved`, the constructor of that run gets that run's arguments again."""
    if isinstance(task, str | os.PathLike):
        return _named(os.fspath(task), arguments, saved)
    is_gymnax = gymnax.is_gymnax(task)
    if isinstance(task, tuple) and len(task) == 2 and not is_gymnax:
        from qlearn.tasks.mdp import MDP

        if any(each is None or isinstance(each, int | np.integer | gym.Space) for each in task):
            raise QlearnError(
                f"{task!r:.80} is not a pair of spaces. For a loop of your own, give two from "
                "gymnasium.spaces: Discrete(n) for n states or actions, or Text(1000) for states "
                "that you write as text."
            )

        create = functools.partial(MDP, *task)
        arguments = checked("MDP", create, _with_saved("MDP", arguments, saved))
        return replace(_from_object(create(**arguments)), arguments=arguments)  # type: ignore[arg-type]
    if isinstance(task, types.ModuleType) and hasattr(task, "env"):  # PettingZoo's habit
        task = task.env
    if is_gymnax or (not isinstance(task, type) and hasattr(task, "step")):
        if arguments:
            raise QlearnError("task_args can't reach an object that is already made. Drop them.")
        return _from_object(task)
    if not callable(task):
        shown = " ".join(redact(repr(task)).split())
        is_table = isinstance(task, Mapping) or hasattr(task, "columns")
        names = list(task if isinstance(task, Mapping) else getattr(task, "columns", ()))
        if model_file.places(map(str, names)):
            rows = zip(*(task[name] for name in names), strict=False)  # type: ignore[index]
            csv.writer(file := io.StringIO()).writerows([names, *rows])
            return _maze("model", file.getvalue(), arguments)
        is_table |= hasattr(task, "iterate_episodes")  # Minari's datasets
        raise QlearnError(
            f"{shown:.60} is not a task. Give a name, a maze file, an environment, "
            f"or a function that makes one.{LOG_HINT if is_table else ''}"
        )
    if isinstance(task, functools.partial) and not task.args:
        return find(task.func, {**task.keywords, **arguments}, saved)
    name = getattr(task, "__name__", type(task).__name__)
    home = getattr(task, "__module__", None) or ""
    if home == "pettingzoo.utils.conversions":  # which makes each game's parallel_env
        modules = sys.modules.copy().items()
        homes = [k for k, m in modules if getattr(m, "__dict__", {}).get("parallel_env") is task]
        name = f"{min(homes, key=len)}:parallel_env" if homes else name
    elif home.startswith("pettingzoo."):  # every game's function is called env
        name = f"{home}:{name}"
    # A class may have been renamed since the run, and still be the one.
    takes_all = saved and {*saved.arguments, *saved.withheld} <= parameters(task).keys()
    arguments = _with_saved(saved.name if saved and takes_all else name, arguments, saved)
    return Origin(name, "own", task, checked(name, task, arguments))


def find_again(saved: TaskDescription, arguments: Arguments, keyword: str = "task") -> Origin:
    """A run's task from its description alone. This never imports a module that the run names."""
    if saved.kind in ("spaces", "log"):
        has = "a log" if saved.kind == "log" else "a pair of spaces"
        raise QlearnError(
            f"This needs an environment, and the agent has only {has}. Give it eval_task=."
        )
    flag = "--" + keyword.replace("_", "-")
    if saved.withheld and keyword != "task":  # task arguments reach only the task itself
        raise QlearnError(
            f"The run didn't keep the {', '.join(saved.withheld)} of its {keyword}, {saved.name}. "
            f"Give a function that makes it, with {flag} (or {keyword}= in Python)."
        )
    if saved.kind == "maze":
        return _maze(saved.name, saved.maze or "", _with_saved(saved.name, arguments, saved))
    bare = saved.name if saved.name in gym.registry else saved.name.rpartition(":")[2]
    if saved.kind == "own" or not registry.is_registered(bare):
        if ":" in saved.name:
            flag += f" {saved.name}"
        elif saved.kind != "own":
            flag += f" MODULE:{saved.name}, where MODULE registers it"
        raise QlearnError(
            f"This needs the run's {keyword}, {saved.name}, and a run never loads code. "
            f"Name it again with {flag} (or {keyword}= in Python)."
        )
    return replace(_registered(bare, _with_saved(saved.name, arguments, saved)), name=saved.name)


def find_second(task: object, saved: TaskDescription) -> Origin:
    """An `eval_task` in the place of a run's. No task argument can supply what that withheld."""
    name = task if isinstance(task, str) else getattr(getattr(task, "func", task), "__name__", "")
    if saved.kind != "own" or _last_word(name) != _last_word(saved.name):
        return find(task, {})
    if missing := [key for key in saved.withheld if key not in getattr(task, "keywords", ())]:
        raise QlearnError(
            f"The run didn't keep the {', '.join(missing)} of its eval_task, {saved.name}. "
            "Give a function that makes it, with --eval-task (or eval_task= in Python)."
        )
    return find(task, {}, saved)


def _with_saved(name: str, arguments: Arguments, saved: TaskDescription | None) -> Arguments:
    if saved is None or _last_word(name) != _last_word(saved.name):
        return arguments
    if missing := [key for key in saved.withheld if key not in arguments]:
        flags = " ".join(f"--task-arg {key}=VALUE" for key in missing)
        raise QlearnError(
            f"The run didn't keep {saved.name}'s {', '.join(missing)}, as it keeps no secret, "
            f"object or large array. Give that again with {flags} (or task_args= in Python)."
        )
    return {**saved.arguments, **arguments}


def _last_word(name: str) -> str:
    """What stays the same where a file has moved, or a class is named by its file."""
    return os.path.basename(shown_name(registry.gymnasium_id(name))).rpartition(":")[2]


def _named(name: str, arguments: Arguments, saved: TaskDescription | None) -> Origin:
    module, colon, attribute = name.rpartition(":")
    if registry.gymnasium_id(name) in gym.registry:
        return _registered(name, _with_saved(name, arguments, saved))
    if colon and module.endswith(".py"):
        file = Path(module).expanduser()
        found = find(load_from_file(file, attribute), arguments, saved)
        return replace(found, name=name, is_named=True, file=str(file.resolve()))
    if name.endswith(".py"):
        raise QlearnError(f"Name the environment in that file too, as in {name}:MyEnv.")
    if name.endswith(".parquet"):
        raise QlearnError(f"{name} is not a maze.{LOG_HINT}")
    if os.path.isfile(os.path.expanduser(name)):
        text = read_text(Path(name).expanduser())
        return _maze(name, text, _with_saved(saved.name if saved else name, arguments, saved))
    if colon and all(part.isidentifier() for part in module.split(".")) and len(module) > 1:
        try:  # Gymnasium's "module:id"
            imported = importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise QlearnError(f"Can't import {module}: {error}. Install it.") from None
        if module == "gymnax":
            create = functools.partial(gymnax.make, attribute)
            found = Origin(name, "own", create, _with_saved(name, arguments, saved))
        elif attribute not in gym.registry and hasattr(imported, attribute):
            found = find(getattr(imported, attribute), arguments, saved)
        else:
            found = _registered(attribute, _with_saved(name, arguments, saved))
        return replace(found, name=name, is_named=True)
    return _registered(name, _with_saved(name, arguments, saved))


def _registered(name: str, arguments: Arguments) -> Origin:
    """A built-in name or a Gymnasium id."""
    if not registry.is_registered(name):
        raise _unknown(name)
    spec = gym.spec(registry.gymnasium_id(name))
    entry = spec.entry_point
    try:
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
    except gym.error.DependencyNotInstalled as error:
        raise (missing_extra("box2d") if "box2d" in str(entry) else QlearnError(error)) from None
    if creator is None:
        raise QlearnError(f"{name} is only a vector environment. Give gymnasium.make_vec's.")
    is_atari = atari.is_atari(spec)
    ours = {"max_episode_steps", *(("noop_max", "screen_size") if is_atari else ())}
    theirs = {key: value for key, value in arguments.items() if key not in ours}
    arguments = {**arguments, **checked(name, creator, theirs, spec.kwargs)}
    if is_atari:
        create = functools.partial(atari.make, spec.id)
        return Origin(name, "atari", create, atari.protocol(spec, arguments), is_named=True)
    return Origin(name, "registered", functools.partial(_make, spec), arguments, is_named=True)


def _make(spec: EnvSpec, /, **arguments: object) -> gym.Env:
    try:
        return gym.make(spec, disable_env_checker=True, **arguments)  # type: ignore[arg-type]
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        if not (arguments and str(spec.entry_point).startswith("gymnasium.")):
            raise
        message = f"{spec.id} refused {arguments!r:.200}: {error!r:.100}. Check them."
        raise QlearnError(redact(message)) from None


def _maze(name: str, text: str, arguments: Arguments) -> Origin:
    """A model's table is of this kind too, since a run keeps the text of either."""
    is_model = model_file.header_of(text) is not None
    create = functools.partial(model_file.ModelFile if is_model else Maze, text)
    return Origin(
        name, "maze", create, checked("A model" if is_model else "A maze", create, arguments)
    )


def _from_object(env: object) -> Origin:
    if type(env) is Maze:
        return replace(_maze("maze", env.text, dict(env.options)), given=env)
    if gymnax.is_gymnax(env):
        name = getattr(env[0] if isinstance(env, tuple) else env, "name", "gymnax")
        return Origin(name, "own", lambda: env, given=env)
    spec, arguments = getattr(env, "spec", None), {}
    name = type(getattr(env, "unwrapped", env)).__name__
    if isinstance(spec, EnvSpec):
        name, arguments = spec.id, changed_arguments(spec) if isinstance(env, gym.Env) else {}
    single = not isinstance(env, CompiledTask)
    return Origin(name, "own", lambda: env, arguments, given=env, single=single)


def changed_arguments(spec: EnvSpec) -> dict[str, object]:
    """What `gymnasium.make` was given for an environment, beside its id."""
    plain = gym.registry.get(spec.id)
    if plain is None:
        return {}
    given = spec.kwargs | {"max_episode_steps": spec.max_episode_steps}
    usual = plain.kwargs | {"max_episode_steps": plain.max_episode_steps}
    return {
        key: value
        for key, value in given.items()
        if key != "render_mode"
        and (key not in usual or fingerprint(value) != (fingerprint(usual[key]) or ""))
    }


def _unknown(name: str) -> QlearnError:
    shown = redact(name)
    if os.path.isdir(name):
        return QlearnError(f"{shown} is a folder, and not a task.{LOG_HINT}")
    if Path(name).suffix:
        return QlearnError(f"There is no maze file {shown}. Check the path.")
    try:
        family = parse_env_id(name)[:2]
    except gym.error.Error:
        family = (None, "")
    versions = [id_ for id_ in gym.registry if parse_env_id(id_)[:2] == family]
    hint = nearest(name, sorted(versions)[-1:] or [*registry.BUILTINS, *gym.registry])
    return QlearnError(
        f"Unknown task {shown!r}.{hint} `qlearn tasks` lists them; for another package's, "
        f"write PACKAGE:{shown}."
    )
