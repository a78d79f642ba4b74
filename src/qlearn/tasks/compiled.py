"""Tasks written as pure functions, which the deep learner steps inside its compiled loop."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np


class CompiledTask:
    """Derive from this, and write the methods for one environment with `jax.numpy`.

    A state is an array or any tree of arrays. All chance comes from `noise`: `draws` fresh
    numbers, uniform between 0 and 1.
    """

    observation_space: gym.Space
    action_space: gym.Space
    max_steps: int | None = None  # where episodes are cut off
    draws: int = 1
    reward_threshold: float | None = None  # the mean return that counts as solved
    action_names: tuple[str, ...] | None = None
    takes_numpy = False  # whether the methods also run on NumPy arrays, with no compiling

    def reset(self, noise: Any) -> Any:
        """The first state of an episode."""
        raise NotImplementedError

    def step(self, state: Any, action: Any, noise: Any) -> tuple[Any, Any, Any]:
        """The next state, the reward, and whether the episode has terminated."""
        raise NotImplementedError

    def observe(self, state: Any) -> Any:
        """What the agent sees."""
        return state

    def mask(self, state: Any) -> Any:
        """One boolean for each action, true where it is legal; None if all always are."""
        return None

    def render(self, state: Any) -> np.ndarray | None:
        """An RGB picture of a state, in NumPy; None if the task has none."""
        return None

    def figures(self, returns: np.ndarray, terminated: np.ndarray) -> dict[str, float]:
        """Measures of the task's own, from the episodes of an evaluation."""
        return {}


class CompiledEnv(gym.Env):
    """A compiled task as an ordinary Gymnasium environment."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(self, rules: CompiledTask, render_mode: str | None = None) -> None:
        self.functional = rules
        self.render_mode = render_mode
        self.observation_space, self.action_space = rules.observation_space, rules.action_space
        self.max_steps, self.action_names = rules.max_steps, rules.action_names
        self.state: Any = None
        self._age = 0
        methods: list[Any] = [rules.reset, rules.step, rules.observe, rules.mask]
        if not rules.takes_numpy:
            methods = [_compiled(method) for method in methods]
        self._reset, self._step, self._observe, self._mask = methods

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._age = self._reset(self._noise()), 0
        return self._seen(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state, reward, ended = self._step(self.state, np.int32(action), self._noise())
        self._age += 1
        cut_off = self.max_steps is not None and self._age >= self.max_steps
        return self._seen(), float(reward), bool(ended), cut_off, self._info()

    def render(self) -> Any:
        return self.functional.render(self.state) if self.render_mode else None

    def _noise(self) -> np.ndarray:
        return self.np_random.random(self.functional.draws, np.float32)

    def _seen(self) -> Any:
        seen = self._observe(self.state)
        return seen.copy() if isinstance(seen, np.ndarray) else seen

    def _info(self) -> dict[str, Any]:
        mask = self._mask(self.state)
        return {} if mask is None else {"action_mask": np.asarray(mask, np.int8)}


def _compiled(method: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    fast = jax.jit(method)
    return lambda *arguments: jax.tree.map(lambda leaf: np.array(leaf)[()], fast(*arguments))
