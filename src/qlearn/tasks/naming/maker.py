"""Making a task's environments, describing them, and closing them."""

import weakref
from dataclasses import replace

import gymnasium as gym
import numpy as np

from qlearn.tasks import stepping
from qlearn.tasks.actions import MOST_ACTIONS, Actions
from qlearn.tasks.adapters.games import GameEnv
from qlearn.tasks.adapters.teams import TeamEnv
from qlearn.tasks.compiled import CompiledEnv, CompiledTask
from qlearn.tasks.description import TaskDescription, split_arguments
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.maze import Maze
from qlearn.tasks.model import Model, ModelEnv
from qlearn.tasks.model_file import ModelFile
from qlearn.tasks.naming.origin import Origin, core
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.registry import stock, trust


class Maker:
    """It closes what it made when asked, or when nothing refers to it any more. The user's own
    object is never closed."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        # Now, since a constructor may change its arguments, or fail with a secret in its error.
        self._arguments = split_arguments(origin.arguments)
        self._first: gym.Env | None = None
        self._open: list[gym.Env] = []
        may_repeat = origin.kind == "own" and not isinstance(origin.create, type)
        self._single = True if origin.single else None if may_repeat else False
        weakref.finalize(self, _close_all, self._open)

    @property
    def has_first(self) -> bool:
        return self._first is not None

    @property
    def first(self) -> gym.Env:
        if self._first is None:
            self._first = self.origin.make()
            if self._single is False:
                self._open.append(self._first)
        return self._first

    @property
    def single(self) -> bool:
        """Whether there is only one environment, also where a function hands out the same one."""
        if self._single is None:
            first, second = self.first, self.origin.make()
            self._single = core(second) is core(first)
            if not self._single:
                self._open.append(first)
                second.close()
        return self._single

    def make(self) -> gym.Env:
        if self.single:
            return self.first
        self._open.append(self.origin.make())
        return self._open[-1]

    def release(self, env: gym.Env) -> None:
        if env is not self._first and any(env is each for each in self._open):
            self._open[:] = [each for each in self._open if each is not env]
            env.close()

    def close(self) -> None:
        if self._first is not None and not self.single:
            self._first = None
        _close_all(self._open)

    def describe(self, model: Model | None = None) -> TaskDescription:
        """Of the first environment. `model` saves reading that again."""
        origin, env = self.origin, self.first
        inner, model = env.unwrapped, model or trust.known_model(env)
        plain = TaskDescription.of_spaces(env.observation_space, env.action_space, origin.name)
        arguments, withheld = self._arguments
        masked = plain.masked or stepping.mask_method(env) is not None
        if model:
            masked |= not model.legal[model.legal.any(axis=1)].all()
        elif isinstance(inner, CompiledEnv):
            masked |= type(inner.functional).mask is not CompiledTask.mask
        return replace(
            plain,
            kind=origin.kind,
            arguments=arguments,
            withheld=withheld,
            id=inner.spec.id if inner.spec else None,
            maze=inner.text
            if origin.kind == "maze" and isinstance(inner, Maze | ModelFile)
            else None,
            model=model.checksum if model else None,
            former_model=inner.former_checksum if model and isinstance(inner, ModelEnv) else None,
            action_names=stock.action_names(env),
            masked=masked,
            players=tuple(map(str, env.players)) if isinstance(env, GameEnv) else (),
            team=env.team if isinstance(env, TeamEnv) else None,
        )

    def masks_combinations(self, actions: Actions) -> bool:
        """Whether the first mask has an entry for each combination, which factors can't express.
        The user's own object isn't reset to find out."""
        if (
            actions.count > MOST_ACTIONS
            or actions.bins
            or self.single
            or isinstance(self.first, TeamEnv)
        ):
            return False
        env = self.make()
        stepper = stepping.Stepper(env, Actions(actions.space, factored=False))
        observation, method = stepper.reset(0), stepping.mask_method(env)
        inside = stepping.has_mask_key(env.observation_space) and stepping.mask_in(observation)
        masks = stepper.info.get(MASK_KEY), inside, method and method()
        self.release(env)
        return any(
            isinstance(m, np.ndarray | list | tuple) and len(m) == actions.count for m in masks
        )

    def present_state(self, model: Model | None = None) -> tuple[object, ...]:
        """What the user may change in a model or a compiled task. None stands for a part that
        can't be shown to be the same as before."""
        if type(self.origin.given) is Maze:
            return (dict(self.origin.given.options),)
        inner, limit = self.first.unwrapped, trust.time_limit(self.first) or 0
        if isinstance(inner, CompiledEnv):
            return fingerprint(inner.functional), limit
        model = model or trust.known_model(self.first)
        return model.digest if model else "", limit

    def built_state(self) -> dict[str, str]:
        """Digests of what a new environment holds, such as data that it read from a file. What
        differs from one new environment to the next is its randomness, and is left out."""
        digests = []
        for _ in range(2):
            env = self.make()
            digests.append({key: fingerprint(value) for key, value in vars(core(env)).items()})
            self.release(env)
        first, second = digests
        return {
            key: digest for key, digest in first.items() if digest and digest == second.get(key)
        }


def _close_all(envs: list[gym.Env]) -> None:
    while envs:
        envs.pop().close()
