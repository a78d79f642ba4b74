"""Wrappers that learn as they go, whose state no run or export could keep."""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from qlearn.errors import QlearnError


def layers(env: gym.Env | VectorEnv) -> Iterator[gym.Env | VectorEnv]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)


def require_fixed(env: gym.Env | VectorEnv) -> None:
    """Refuse a wrapper that keeps a running mean and variance, unless they are frozen."""
    for layer in layers(env):
        if isinstance(layer, SyncVectorEnv):
            require_fixed(layer.envs[0])
        elif isinstance(layer, AsyncVectorEnv):
            flag = "update_running_mean"
            if all(layer.call("has_wrapper_attr", flag)) and any(layer.call(flag)):
                raise refusal("NormalizeObservation or NormalizeReward")
        elif layer is not layer.unwrapped and getattr(layer, "update_running_mean", True):
            for part in vars(layer).values():
                if {"mean", "var", "count"} <= getattr(part, "__dict__", {}).keys():
                    raise refusal(type(layer).__name__)


def refusal(wrapper: str) -> QlearnError:
    return QlearnError(
        f"The wrapper {wrapper} changes as it goes, so scores, saved runs and exports would use "
        "other scales than training did. Drop it: qlearn scales observations and rewards itself."
    )
