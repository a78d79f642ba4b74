"""When an environment's declared dynamics may stand in for stepping it."""

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from qlearn.tasks.adapters.vector import FirstOfVector
from qlearn.tasks.compiled import CompiledEnv
from qlearn.tasks.model import Model, ModelEnv
from qlearn.tasks.registry.stock import StockEnv, stock_of

_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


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
    if isinstance(env, FirstOfVector):
        return env.vector.time_limit
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)  # private to Gymnasium, and read only here
        env = env.env
    if isinstance(env, ModelEnv | CompiledEnv) and env.max_steps:
        limits.append(env.max_steps)
    return min(limits, default=None)


def known_model(env: gym.Env, use_masks: bool = True) -> Model | None:
    inner = env.unwrapped
    if isinstance(inner, ModelEnv) and behaves_as(env, ModelEnv):
        return inner.model if use_masks else inner.model.with_illegal_actions(inner.illegal_reward)
    if known := stock_of(env):
        kind, stock = known
        if behaves_as(env, kind) and stock.has_model(inner):
            return _read_p(inner, use_masks)
    return None


def _read_p(env: StockEnv, use_masks: bool) -> Model:
    actions = int(env.action_space.n)
    masked = use_masks and hasattr(env, "action_mask")
    rows = []
    for state, by_action in env.P.items():
        legal = env.action_mask(state) if masked else [True] * actions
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
