"""Stepping one Python environment, with every answer checked."""

import inspect
import math
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions, mask_method

LARGEST = 1e30  # reward; networks work in float32
OLD_STYLE = (
    "This is an old-style Gym environment. Derive it from gymnasium.Env, with reset(seed=...) "
    "returning (observation, info) and step returning (observation, reward, terminated, "
    "truncated, info)."
)


class Stepper:
    """Takes actions by number. After each call, `mask` is the legal actions, or None for all."""

    def __init__(self, env: gym.Env, actions: Actions) -> None:
        self.env = env
        self.mask: np.ndarray | None = None
        self.age = 0  # steps in this episode
        self.actions = actions
        self._action = actions.value
        self._step = env.step
        self._mask_method = mask_method(env)

    def reset(self, seed: int | None = None) -> Any:
        self.age = 0
        try:
            answer = self.env.reset() if seed is None else self.env.reset(seed=seed)
        except TypeError:
            takes = inspect.signature(self.env.unwrapped.reset).parameters.values()
            if any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in takes):
                raise
            raise QlearnError(OLD_STYLE) from None
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise QlearnError(OLD_STYLE)
        self._read_mask(answer[1], ended=False)
        return answer[0]

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        self.age += 1
        answer = self._step(self._action(action))
        try:
            observation, reward, terminated, truncated, info = answer
            masked = "action_mask" in info
        except (ValueError, TypeError):
            raise QlearnError(OLD_STYLE) from None
        try:
            reward = float(reward)
        except (ValueError, TypeError):
            _refuse_reward(reward)
        if not -LARGEST < reward < LARGEST:
            _refuse_reward(reward)
        if masked or self._mask_method or self.mask is not None:
            # Nothing is done in an episode's last state, so its mask may be empty.
            self._read_mask(info, terminated or truncated)
        return observation, reward, terminated, truncated

    def _read_mask(self, info: dict[str, Any], ended: bool) -> None:
        mask = info.get("action_mask")
        if mask is None and self._mask_method:
            mask = self._mask_method()
        if mask is None:
            self.mask = None if self.mask is None else self.actions.all
        else:
            legal = self.actions.read_mask(mask, may_be_empty=ended)
            self.mask = legal if not ended or legal.any() else None

    def blame(self, error: BaseException, step: int) -> None:
        """Add to an error the step at which it happened."""
        where = f"step {step}"
        if self.age != step:
            where += f" (step {self.age} of its episode)"
        if isinstance(error, QlearnError):
            error.args = (f"At {where}: {error}",)
        else:
            error.add_note(f"The environment raised this at {where}.")


def _refuse_reward(reward: Any) -> NoReturn:
    shown = "NaN" if isinstance(reward, float) and math.isnan(reward) else f"{reward!r:.60}"
    raise QlearnError(f"The environment gave the reward {shown}. Make it a number below 1e30.")
