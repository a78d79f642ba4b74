"""One exploring step of a batch of environments, as both collectors take it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import exploration
from qlearn.deep.network import policy as policies
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.policy import Memory, Policy


class Actor(NamedTuple):
    memory: Memory
    holds: Any


def new_actor(design: StaticConfig) -> Actor:
    holds = np.zeros((2, design.envs), np.float32)
    return Actor(policies.no_memory(design.shape, design.envs), holds)


def act(
    design: StaticConfig,
    knobs: Hyperparameters,
    policy: Policy,
    clock: jax.Array,
    actor: Actor,
    seen: Observation,
    legal: jax.Array,
    first: jax.Array,
) -> tuple[Actor, jax.Array, jax.Array, Any]:
    """Also returns the actions, whether each explores, and the core's memory for replay."""
    before = policies.forget(actor.memory, first)
    q, memory = policies.look(design.shape, policy, before, seen)
    actions, explored, holds = exploration.choose(design, knobs, clock, actor.holds, q, legal)
    actions = actions.astype(jnp.int32)
    return Actor(policies.remember(memory, actions), holds), actions, explored, before.core
