"""Tasks written as pure functions, which the deep learner steps inside its compiled loop."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

State = Any  # an array, or any tree of arrays
Array = Any  # of NumPy, or of JAX as it traces; naming JAX's type would load JAX


class CompiledTask:
    """Derive from this, and write the methods for one environment with `jax.numpy`.

    A state is an array or any tree of arrays. All randomness comes from `noise`: `draws` fresh
    numbers, uniform between 0 and 1.
    """

    observation_space: gym.Space
    action_space: gym.Space
    max_steps: int | None = None  # where episodes are truncated
    draws: int = 1
    reward_threshold: float | None = None  # the mean return that counts as solved
    action_names: tuple[str, ...] | None = None
    takes_numpy = False  # whether the methods also run on NumPy arrays, with no compiling

    def reset(self, noise: Array) -> State:
        """The first state of an episode."""
        raise NotImplementedError

    def step(self, state: State, action: Array, noise: Array) -> tuple[State, Array, Array]:
        """The next state, the reward, and whether the episode has terminated."""
        raise NotImplementedError

    def observe(self, state: State) -> State:
        """What the agent sees."""
        return state

    def mask(self, state: State) -> Array:
        """One boolean for each action, true where it is legal; None if all always are."""
        return None

    def render(self, state: State) -> np.ndarray | None:
        """An RGB picture of a state, in NumPy; None if the task has none."""
        return None

    def figures(self, returns: np.ndarray, terminated: np.ndarray) -> dict[str, float]:
        """Measures of the task's own, from the episodes of an evaluation."""
        return {}


class CompiledEnv(gym.Env):
    """A compiled task as an ordinary Gymnasium environment."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(self, task: CompiledTask, render_mode: str | None = None) -> None:
        self.functional = task
        self.render_mode = render_mode
        for space in ("observation_space", "action_space"):
            setattr(self, space, getattr(task, space, None))
        self.max_steps, self.action_names = task.max_steps, task.action_names
        self.state: State = None
        self._age = 0
        methods: list[Callable[..., State]] = [task.reset, task.step, task.observe, task.mask]
        if not task.takes_numpy:
            methods = [_compiled(method) for method in methods]
        self._reset, self._step, self._observe, self._mask = methods

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[object, dict[str, object]]:
        super().reset(seed=seed)
        self.state, self._age = self._reset(self._noise()), 0
        return self._observation(), self._info()

    def step(self, action: object) -> tuple[object, float, bool, bool, dict[str, object]]:
        action = np.int32(action) if isinstance(action, int | np.integer) else action
        self.state, reward, ended = self._step(self.state, action, self._noise())
        self._age += 1
        truncated = self.max_steps is not None and self._age >= self.max_steps
        return self._observation(), float(reward), bool(ended), truncated, self._info()

    def render(self) -> np.ndarray | None:
        return self.functional.render(self.state) if self.render_mode else None

    def _noise(self) -> np.ndarray:
        return self.np_random.random(self.functional.draws, np.float32)

    def _observation(self) -> object:
        observation = self._observe(self.state)
        return observation.copy() if isinstance(observation, np.ndarray) else observation

    def _info(self) -> dict[str, object]:
        mask = self._mask(self.state)
        return {} if mask is None else {"action_mask": _as_int8(mask)}


def _as_int8(mask: Array) -> Array:
    """Booleans in the type that `Space.sample` wants. Other numbers stay, to be checked."""
    mask = np.asarray(mask)
    return mask.astype(np.int8) if mask.dtype == bool else mask


def _compiled(method: Callable[..., State]) -> Callable[..., State]:
    import jax

    # A new function, or JAX would reuse what it compiled before the task's attributes changed.
    fast = jax.jit(lambda *arguments: method(*arguments))

    def to_numpy(leaf: Array) -> Array:
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return leaf if is_key else np.array(leaf)[()]

    return lambda *arguments: jax.tree.map(to_numpy, fast(*arguments))
