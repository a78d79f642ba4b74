"""The random generators that an environment may use in place of the one that `reset` seeds."""

import pickle
import random
from typing import Any, Self

import gymnasium as gym
import numpy as np

from qlearn.tasks.naming.origin import core
from qlearn.tasks.wrappers import layers

_KINDS = np.random.Generator, np.random.RandomState, random.Random


class Generators:
    """NumPy's and Python's global generators, and those that an environment or its parts hold.

    Seeding them makes an episode depend on its seed alone. On leaving a `with` block they are put
    back as they were, so training and the user's own code draw the same numbers either way.
    """

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        parts = [part for layer in (*layers(env), core(env)) for part in _parts(layer)]
        parts += [inner for part in parts if not callable(part) for inner in _parts(part)]
        held = {id(part): part for part in parts if isinstance(part, _KINDS)}
        self._all: list[Any] = [np.random, random, *held.values()]

    def __enter__(self) -> Self:
        self._before = list(map(_state, self._all))
        return self

    def __exit__(self, *_: object) -> None:
        for generator, state in zip(self._all, self._before, strict=True):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "set_state", None) or generator.setstate)(state)

    def seed(self, seed: int) -> None:
        for number, generator in enumerate(self._all, 1):
            own = (seed + number * 0x9E3779B1) % 2**32  # so that no two draw the same numbers
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own).state
            else:
                generator.seed(own)

    def state(self) -> bytes:
        """Of Gymnasium's own generator too."""
        return pickle.dumps(list(map(_state, [self._env.np_random, *self._all])))

    def has_drawn(self, since: bytes) -> bool:
        """True where that can't be seen, as in another process."""
        is_hidden = type(self._env.unwrapped).__module__.startswith("qlearn.tasks.")
        return is_hidden or self.state() != since


def _parts(holder: object) -> list[object]:
    return [part for name, part in getattr(holder, "__dict__", {}).items() if name != "_np_random"]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return (getattr(generator, "get_state", None) or generator.getstate)()
