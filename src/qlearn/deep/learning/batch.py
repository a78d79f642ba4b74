"""From sampled rows to their predicted values and targets, with or without a recurrent core."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.config import StaticConfig
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning import targets
from qlearn.deep.learning.replay import ACTION, PREVIOUS, Replay, take
from qlearn.deep.network import policy as policies
from qlearn.deep.network.policy import Policy


class Batch(NamedTuple):
    """Each is (time, batch), where time is 1 without a recurrent core."""

    q: jax.Array  # with an axis of actions
    actions: jax.Array
    targets: jax.Array
    counted: jax.Array  # false where a row is no transition


def evaluate(
    design: StaticConfig,
    online: Policy,
    lagging: Policy,
    replay: Replay,
    index: jax.Array,
    gamma: Any,
) -> Batch:
    count = design.sequence_length
    rows = replays.window(design, replay, index, np.arange(count + design.n_step))
    steps = take(replay.rows.step, rows.places)
    returns = targets.n_step_returns(steps, rows.exists, gamma, design.n_step, design.cut_returns)
    landing = jnp.arange(count)[:, None] + returns.length
    landed = jnp.take_along_axis(rows.places, landing, axis=0, mode="promise_in_bounds")
    if design.shape.memory_size:
        whole = unroll(design, online, replay, index)
        q = whole[:count]
        picked_by, judged = (
            jnp.take_along_axis(values, landing[..., None], axis=0, mode="promise_in_bounds")
            for values in (whole, unroll(design, lagging, replay, index))
        )
    else:
        now, later = (replays.observe(design, replay, each) for each in (index, landed[0]))
        q, picked_by, judged = (
            policies.values(design.shape, policy, seen)[0][None]
            for policy, seen in (
                (online, now),
                (jax.lax.stop_gradient(online), later),
                (lagging, later),
            )
        )
    legal = take(replay.rows.legal, landed)
    picked_by = picked_by if design.double else judged
    goals = targets.target(returns.rewards, returns.discount, judged, picked_by, legal)
    counted = (returns.length > 0) & replays.has_its_past(design, replay, index)
    return Batch(q, steps[:count, :, ACTION], jax.lax.stop_gradient(goals), counted)


def unroll(design: StaticConfig, policy: Policy, replay: Replay, index: jax.Array) -> jax.Array:
    """Q-values along sequences from `index`. As in R2D2, the core starts from its stored memory
    some steps earlier, and no gradient flows through that burn-in."""
    offsets = np.arange(-design.burn_in, design.sequence_length + design.n_step)
    rows = replays.window(design, replay, index, offsets).places

    def run(rows: jax.Array, core: jax.Array) -> tuple[jax.Array, jax.Array]:
        previous = take(replay.rows.step, rows)[..., PREVIOUS]
        seen = replays.observe(design, replay, rows.reshape(-1))
        q, cores = policies.values(design.shape, policy, seen, previous, core)
        return q.reshape(*rows.shape, -1), cores[-1]

    core = take(replay.rows.core, rows[0])
    if design.burn_in:
        core = jax.lax.stop_gradient(run(rows[: design.burn_in], core)[1])
    return run(rows[design.burn_in :], core)[0]
