"""A task as learners see it: its spaces, its environments, and what else is known of it."""

import json
from functools import cached_property
from typing import Any

import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks import naming, spaces, trust
from qlearn.tasks.actions import Actions
from qlearn.tasks.classic import JAX_PORTS
from qlearn.tasks.compiled import CompiledEnv, CompiledTask
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.maze import Maze
from qlearn.tasks.model import Model
from qlearn.tasks.observations import leaves_of


class Task:
    """`description` is what a run keeps. A task built from it alone has its spaces at once,
    and makes an environment only when one is needed."""

    def __init__(self, description: TaskDescription) -> None:
        self.description = description
        self.name: str = str(description.name)
        self.observation_space = spaces.from_json(description.observation_space)
        self.leaves = leaves_of(self.observation_space)
        self.actions = Actions(spaces.from_json(description.action_space))
        self.action_names = [str(name) for name in description.action_names or self.actions.values]
        self.clips_rewards = description.kind == "atari"
        self.is_own = description.kind == "own"
        marks = all(
            isinstance(getattr(description, key), str | int | None) for key in ("id", "model")
        )
        drawn = isinstance(description.maze, str) or description.kind != "maze"
        if not (marks and drawn and isinstance(description.arguments, dict)):
            raise ValueError("its task is misdescribed")
        if not self.leaves or len(self.action_names) != self.actions.count:
            raise QlearnError(f"{self.name} has an empty observation, or misnamed actions.")

    @classmethod
    def open(cls, task: Any, arguments: dict[str, Any] | None = None) -> "Task":
        if isinstance(task, Task):
            return task
        source = naming.find(task, dict(arguments or {}))
        env = source.make()
        model = trust.known_model(env)
        opened = cls(_describe(source, env, model))
        opened.source, opened.env, opened.model = source, env, model
        return opened

    @cached_property
    def source(self) -> naming.Source:
        if self.is_own:
            raise QlearnError(
                f"This needs the run's task, {self.name}, and a run never loads code. "
                "Name it again with --task (or task= in Python)."
            )
        arguments = self.description.arguments
        if self.description.kind == "maze":
            return naming.maze(self.name, self.description.maze or "", arguments)
        return naming.registered(self.name, arguments)

    @cached_property
    def env(self) -> gym.Env:
        """The first environment, which training uses."""
        env = self.source.make()
        self.require_same(_describe(self.source, env, trust.known_model(env)))
        return env

    @cached_property
    def single(self) -> bool:
        """Whether there is only one environment, also where a function hands out the same one."""
        source = self.source
        if source.single or source.kind != "own" or isinstance(source.create, type):
            return source.single
        second = source.make()
        if second.unwrapped is self.env.unwrapped:
            return True
        second.close()
        return False

    def make(self) -> gym.Env:
        """Another environment, or the only one."""
        return self.env if self.single else self.source.make()

    @cached_property
    def model(self) -> Model | None:
        return None if self.description.model is None else trust.known_model(self.env)

    @cached_property
    def maze(self) -> Maze | None:
        inner = self.env.unwrapped if self.model else None
        return inner if isinstance(inner, Maze) else None

    @property
    def usual_gamma(self) -> float:
        return self.maze.gamma if self.maze else 0.99

    @cached_property
    def functional(self) -> CompiledTask | None:
        """The task itself as pure functions, if it is written so."""
        inner: Any = self.env.unwrapped
        unchanged = trust.behaves_as(self.env, CompiledEnv) and self.time_limit == inner.max_steps
        return inner.functional if unchanged else None

    @cached_property
    def compiled(self) -> CompiledTask | None:
        """What the compiled loop may step in this task's place."""
        if self.source.single:
            return None
        plain = self.source.kind == "registered" and not self.source.arguments
        if plain and type(self.env.unwrapped).__module__.startswith("gymnasium."):
            return JAX_PORTS.get(self.name)
        return self.functional

    @cached_property
    def time_limit(self) -> int | None:
        return trust.time_limit(self.env)

    @cached_property
    def threshold(self) -> float | None:
        """The mean return at which the task declares itself solved."""
        if self.functional:
            return self.functional.reward_threshold
        # Arguments and wrappers can change what the registered figure means.
        spec = self.env.unwrapped.spec
        if spec is None or spec.id not in gym.registry:
            return None
        plain = gym.registry[spec.id]
        same = spec.kwargs == plain.kwargs and self.time_limit == plain.max_episode_steps
        unwrapped = trust.behaves_as(self.env, type(self.env.unwrapped))
        return spec.reward_threshold if same and unwrapped else None

    def require_same_spaces(self, other: TaskDescription) -> None:
        for key in ("observation_space", "action_space"):
            if _without_bounds(getattr(self.description, key)) != _without_bounds(
                getattr(other, key)
            ):
                ours, theirs = (
                    spaces.brief(spaces.from_json(getattr(r, key)))
                    for r in (self.description, other)
                )
                raise QlearnError(
                    f"The run learned {self.name}, whose {key} is {ours}; {other.name} has "
                    f"{theirs}. Give the task that it learned."
                )

    def require_same(self, other: TaskDescription) -> None:
        """Refuse the record of a task that a run on this one can't be used with."""
        self.require_same_spaces(other)
        models = {self.description.model, other.model}
        ids = {self.description.id, other.id}
        if any(len(both) > 1 and None not in both for both in (models, ids)):
            raise QlearnError(
                f"The run learned {self.name}, and this {other.name} has other rules. "
                "Give the task that it learned, with the same arguments."
            )


def _describe(source: naming.Source, env: gym.Env, model: Model | None) -> TaskDescription:
    actions = Actions(env.action_space)
    inner: Any = env.unwrapped
    kind, arguments = source.kind, source.arguments
    try:
        arguments = json.loads(json.dumps(arguments, allow_nan=False))
    except (TypeError, ValueError):
        kind, arguments = "own", {}  # they can't be saved, so the user gives them again
    names = getattr(inner, "action_names", None)
    if source.kind == "atari":
        names = inner.get_action_meanings()
    elif type(inner).__name__ in _ACTION_NAMES and type(inner).__module__.startswith("gymnasium."):
        names = _ACTION_NAMES[type(inner).__name__].split(", ")
    named = isinstance(names, list | tuple) and len(names) == actions.count
    return TaskDescription(
        name=source.name,
        kind=kind,
        arguments=arguments,
        id=inner.spec.id if inner.spec else None,
        maze=inner.text if kind == "maze" else None,
        model=model.fingerprint if model else None,
        observation_space=spaces.to_json(env.observation_space),
        action_space=spaces.to_json(env.action_space),
        action_names=[str(name) for name in names] if named and names else None,
    )


def _without_bounds(data: Any) -> Any:
    if isinstance(data, dict):
        return {k: _without_bounds(v) for k, v in data.items() if k not in ("low", "high")}
    return [_without_bounds(item) for item in data] if isinstance(data, list) else data


# For display only: Gymnasium names these in its documentation and not in its code.
_ACTION_NAMES = {
    "AcrobotEnv": "torque -1, no torque, torque +1",
    "BlackjackEnv": "stick, hit",
    "CartPoleEnv": "left, right",
    "CliffWalkingEnv": "up, right, down, left",
    "FrozenLakeEnv": "left, down, right, up",
    "LunarLander": "nothing, left engine, main engine, right engine",
    "MountainCarEnv": "left, coast, right",
    "TaxiEnv": "south, north, east, west, pick up, drop off",
}
