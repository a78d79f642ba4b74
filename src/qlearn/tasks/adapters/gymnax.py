"""A gymnax environment as a compiled task."""

from typing import Protocol

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError, nearest
from qlearn.tasks.compiled import Array, CompiledTask, State


class Functional(Protocol):
    """What qlearn uses of gymnax's Environment. Parameters and spaces are gymnax's own."""

    name: str
    default_params: State

    def reset(self, key: Array, params: State) -> tuple[Array, State]: ...
    def step(self, key: Array, state: State, action: Array, params: State) -> tuple[State, ...]: ...
    def observation_space(self, params: State) -> State: ...
    def action_space(self, params: State) -> State: ...


def is_gymnax(made: object) -> bool:
    """An environment, or the pair of one and its parameters that `gymnax.make` gives."""
    env = made[0] if isinstance(made, tuple) and len(made) == 2 else made
    return any(kind.__module__.startswith("gymnax.") for kind in type(env).__mro__)


def make(id_: str, /, **arguments: object) -> tuple[Functional, State]:
    """An argument goes to the parameters if they have its name, and else to the constructor."""
    import gymnax

    if id_ not in gymnax.registered_envs:
        raise QlearnError(f"gymnax has no {id_}.{nearest(id_, gymnax.registered_envs)}")
    usual = gymnax.make(id_)[1]
    changes = {key: value for key, value in arguments.items() if hasattr(usual, key)}
    env, params = gymnax.make(id_, **{k: v for k, v in arguments.items() if k not in changes})
    return env, params.replace(**changes)


class GymnaxTask(CompiledTask):
    """Its state is the observation and gymnax's state."""

    draws = 4

    def __init__(self, made: Functional | tuple[Functional, State]) -> None:
        import jax

        self.env, self.params = made if isinstance(made, tuple) else (made, made.default_params)
        self.max_steps = int(self.params.max_steps_in_episode)
        self.action_space = _space(self.env.action_space(self.params))
        self.observation_space = _space(self.env.observation_space(self.params))
        first = jax.eval_shape(self.reset, np.zeros(self.draws, np.float32))[0]
        # Several of gymnax's declared spaces have another shape or type than their observations.
        declared = self.observation_space
        if isinstance(declared, gym.spaces.Box) and declared.shape != first.shape:
            low, high = float(declared.low.min()), float(declared.high.max())
            self.observation_space = gym.spaces.Box(low, high, first.shape)

    def reset(self, noise: Array) -> State:
        return self.env.reset(_key(noise), self.params)

    def step(self, state: State, action: Array, noise: Array) -> tuple[State, Array, Array]:
        key, before = _key(noise), state[1]
        answer = self.env.step(key, before, action, self.params)
        if len(answer) != 6:
            raise QlearnError("qlearn needs gymnax 1.0 or later. Run: pip install -U gymnax")
        # After an ending that state is a new episode's, which the caller replaces with its own.
        _, after, reward, terminated, _, info = answer
        return (info["final_observation"], after), reward.reshape(()), terminated.reshape(())

    def observe(self, state: State) -> Array:
        return state[0]


def _key(noise: Array) -> Array:
    """A key from the upper 16 bits of four uniform numbers."""
    import jax

    bits = (jax.numpy.asarray(noise) * 2**16).astype(np.uint32)
    return jax.random.wrap_key_data(bits[:2] << 16 | bits[2:], impl="threefry2x32")


def _space(space: State) -> gym.Space:
    match type(space).__name__:
        case "Discrete":
            return gym.spaces.Discrete(int(space.n))
        case "Box":
            shape = np.atleast_1d(space.shape).astype(int).tolist()
            low, high = (np.asarray(bound, np.float32) for bound in (space.low, space.high))
            return gym.spaces.Box(np.broadcast_to(low, shape), np.broadcast_to(high, shape))
        case "Dict":
            return gym.spaces.Dict({key: _space(part) for key, part in space.spaces.items()})
        case "Tuple":
            return gym.spaces.Tuple([_space(part) for part in space.spaces])
    raise QlearnError(f"gymnax's {type(space).__name__} space can't be read. Use Box or Discrete.")
