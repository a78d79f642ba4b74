"""When an environment's declared dynamics may stand in for stepping it."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from qlearn.tasks.compiled import CompiledEnv
from qlearn.tasks.model import Model, ModelEnv

_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_TOY_TEXT = {"frozen_lake": "FrozenLakeEnv", "cliffwalking": "CliffWalkingEnv", "taxi": "TaxiEnv"}


def behaves_as(env: gym.Env, kind: type) -> bool:
    """Whether nothing in or around `env` changes what `kind` does, a time limit aside."""
    while isinstance(env, gym.Wrapper):
        if type(env) not in _HARMLESS or {"step", "reset"} & vars(env).keys():
            return False
        env = env.env
    return (
        isinstance(env, kind)
        and not hasattr(env, "action_masks")
        and all(
            getattr(getattr(env, method), "__func__", None) is getattr(kind, method)
            for method in ("step", "reset")
        )
    )


def time_limit(env: gym.Env) -> int | None:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    if isinstance(env, ModelEnv | CompiledEnv) and env.max_steps:
        limits.append(env.max_steps)
    return min(limits, default=None)


def known_model(env: gym.Env) -> Model | None:
    inner: Any = env.unwrapped
    if behaves_as(env, ModelEnv):
        return inner.model
    for name, kind in _TOY_TEXT.items():
        module = sys.modules.get(f"gymnasium.envs.toy_text.{name}")
        if module and behaves_as(env, getattr(module, kind)):
            # The fickle passenger changes destination in `step`, behind the back of `P`.
            return None if getattr(inner, "fickle_passenger", False) else _read_p(inner)
    return None


def _read_p(env: Any) -> Model:
    actions = int(env.action_space.n)
    rows = []
    for state, by_action in env.P.items():
        legal = env.action_mask(state) if hasattr(env, "action_mask") else [True] * actions
        rows += [
            (state * actions + action, *outcome)
            for action, outcomes in by_action.items()
            if legal[action]
            for outcome in outcomes
        ]
    pairs, probabilities, next_states, rewards, ends = np.array(rows, float).T
    return Model.from_outcomes(
        actions,
        np.array(env.initial_state_distrib, float),
        pairs=pairs.astype(int),
        next_states=next_states,
        probabilities=probabilities,
        rewards=rewards,
        ends=ends,
    )
