"""One exploring step of a batch of environments, as both collectors take it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import exploration
from qlearn.deep import policy as policies
from qlearn.deep.design import Design, Knobs
from qlearn.deep.inputs import Seen
from qlearn.deep.policy import Memory, Policy


class Actor(NamedTuple):
    memory: Memory
    holds: Any


def new_actor(design: Design) -> Actor:
    holds = np.zeros((2, design.envs), np.float32)
    return Actor(policies.no_memory(design.shape, design.envs), holds)


def act(
    design: Design,
    knobs: Knobs,
    policy: Policy,
    clock: jax.Array,
    actor: Actor,
    seen: Seen,
    legal: jax.Array,
    first: jax.Array,
) -> tuple[Actor, jax.Array, jax.Array, Any]:
    """Also returns the actions, whether each explores, and the core's memory for replay."""
    before = policies.forget(actor.memory, first)
    q, memory = policies.look(design.shape, policy, before, seen)
    actions, explored, holds = exploration.choose(design, knobs, clock, actor.holds, q, legal)
    actions = actions.astype(jnp.int32)
    return Actor(policies.remember(memory, actions), holds), actions, explored, before.core
