"""Hard tasks from MiniGrid, POPGym, bsuite and MinAtar, as their packages publish them.

docs/benchmarks.md says which of them have played a part in choosing the defaults.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

MOST_STEPS = 10_000  # in an episode


class Case(NamedTuple):
    make: Callable[[], gym.Env]
    steps: int
    enough: float | None = None  # a long run ends early once it has surely reached this score


class BSuite(gym.Env[np.ndarray, int]):
    """bsuite's own adapter is for the old Gym. This one gives the same spaces."""

    def __init__(self, name: str, **arguments: int) -> None:
        module, _, kind = name.partition(".")
        maker = getattr(importlib.import_module(f"bsuite.environments.{module}"), kind)
        self.make = partial(maker, **arguments)
        self.inner = self.make(seed=0)
        spec = self.inner.observation_spec()
        low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
        self.observation_space = gym.spaces.Box(float(low), float(high), spec.shape)
        self.action_space = gym.spaces.Discrete(self.inner.action_spec().num_values)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            self.inner = self.make(seed=seed % 2**32)
        return np.float32(self.inner.reset().observation), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        step = self.inner.step(int(action))
        return np.float32(step.observation), float(step.reward), step.last(), False, {}


def flat(env: gym.Env) -> gym.Env:
    """For a library that takes no text."""
    if isinstance(env.observation_space, gym.spaces.Dict):
        env = gym.wrappers.FilterObservation(env, ["direction", "image"])
    return gym.wrappers.FlattenObservation(env)


def _minatar(game: str) -> gym.Env:
    from minatar.gym import BaseEnv

    return BaseEnv(game, use_minimal_action_set=True)


def minigrid(name: str, steps: int) -> Case:
    return Case(partial(gym.make, f"minigrid:MiniGrid-{name}-v0"), steps)


def popgym(name: str, steps: int) -> Case:
    return Case(partial(gym.make, f"popgym:popgym-{name}-v0", disable_env_checker=True), steps)


def bsuite(name: str, steps: int, **arguments: int) -> Case:
    return Case(partial(BSuite, name, **arguments), steps)


def minatar(game: str, steps: int) -> Case:
    return Case(partial(_minatar, game), steps)


DEVELOPMENT = {
    "DoorKey-6x6": minigrid("DoorKey-6x6", 300_000),
    "LavaCrossingS9N1": minigrid("LavaCrossingS9N1", 300_000),
    "GoToDoor-5x5": minigrid("GoToDoor-5x5", 200_000),
    "RepeatPreviousEasy": popgym("RepeatPreviousEasy", 60_000),
    "PositionOnlyCartPoleEasy": popgym("PositionOnlyCartPoleEasy", 200_000),
    "RepeatPreviousMedium": popgym("RepeatPreviousMedium", 1_000_000)._replace(enough=0.9),
    "DeepSea-14": bsuite("deep_sea.DeepSea", 50_000, size=14, mapping_seed=42),
    "DeepSea-30": bsuite("deep_sea.DeepSea", 1_000_000, size=30, mapping_seed=42)._replace(
        enough=0.98
    ),
    "Breakout": minatar("breakout", 1_000_000),
    "Seaquest": minatar("seaquest", 1_000_000),
    "Freeway": minatar("freeway", 1_000_000),
}
BESIDE_SB3 = {
    "Unlock": minigrid("Unlock", 200_000),
    "Dynamic-Obstacles-6x6": minigrid("Dynamic-Obstacles-6x6", 100_000),
    "Fetch-5x5-N2": minigrid("Fetch-5x5-N2", 100_000),
    "RepeatFirstEasy": popgym("RepeatFirstEasy", 100_000),
    "NoisyPositionOnlyCartPoleEasy": popgym("NoisyPositionOnlyCartPoleEasy", 200_000),
    "CountRecallEasy": popgym("CountRecallEasy", 200_000),
    "Catch": bsuite("catch.Catch", 20_000),
    "UmbrellaChain-10": bsuite(
        "umbrella_chain.UmbrellaChain", 50_000, chain_length=10, n_distractor=20
    ),
    "MemoryChain-8": bsuite("memory_chain.MemoryChain", 50_000, memory_length=8),
    "Asterix": minatar("asterix", 300_000),
    "SpaceInvaders": minatar("space_invaders", 300_000),
}
CASES = DEVELOPMENT | BESIDE_SB3


def episodes(task: str) -> int:
    """For a score. Freeway's are long, and much alike."""
    return 16 if task == "Freeway" else 100
