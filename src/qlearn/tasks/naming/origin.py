"""Where a task's environments come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks.adapters import games, gymnax, teams, vector
from qlearn.tasks.compiled import CompiledEnv, CompiledTask
from qlearn.tasks.description import Kind
from qlearn.tasks.stepping import OLD_STYLE


@dataclass(frozen=True)
class Origin:
    name: str  # as the user typed it
    kind: Kind
    create: Callable[..., object]
    arguments: Mapping[str, object] = field(default_factory=dict, repr=False)
    given: object = None  # the user's object, if the task is one; it may change later
    single: bool = False  # whether that object is the one environment, made with the arguments
    is_named: bool = False  # by an id or a file, so that any process may make environments
    file: str | None = None  # that defines it
    _answers: dict[object, bool] = field(default_factory=dict, repr=False, compare=False)

    def make(self, **extra: object) -> gym.Env:
        made: Any = self.create(**({} if self.single else dict(self.arguments)) | extra)
        if gymnax.is_gymnax(made):
            made = CompiledEnv(gymnax.GymnaxTask(made))
        elif isinstance(made, CompiledTask):
            made = CompiledEnv(made)
        elif vector.is_vector(made):
            made = vector.FirstOfVector(made)
        elif games.is_game(made):
            is_for_two = self._ask_once(teams.suits_self_play, made)
            made = games.GameEnv(made) if is_for_two else teams.of_pettingzoo(made)
        elif hasattr(made, "step_async"):
            raise QlearnError(
                f"{self.name} is a Stable-Baselines3 VecEnv. Give a function that makes one "
                "environment, or a vector environment from gymnasium.make_vec."
            )
        elif not isinstance(made, gym.Env):
            if hasattr(made, "step") and hasattr(made, "reset"):
                raise QlearnError(OLD_STYLE)
            raise QlearnError(f"{self.name} gave {made!r:.60}; it must give a gymnasium.Env.")
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(made, space, None), gym.Space):
                raise QlearnError(f"{self.name} has no {space}. Set one from gymnasium.spaces.")
        return teams.of_tuples(made) if self._ask_once(teams.pays_each, made) else made

    def _ask_once(self, question: Callable[[Any], bool], made: object) -> bool:
        """An answer may take steps, and holds for all of a task's environments."""
        if question not in self._answers:
            self._answers[question] = question(made)
        return self._answers[question]


def core(env: gym.Env) -> object:
    """The object that was made, beneath every wrapper and adapter."""
    if isinstance(env, vector.FirstOfVector):
        return env.vector.envs.unwrapped
    if isinstance(env, games.GameEnv | teams.TeamEnv):
        return getattr(env.game, "unwrapped", env.game)
    return env.unwrapped
