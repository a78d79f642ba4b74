"""The one deep learner: pure functions from a state and a tick's experience to the next state."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qlearn.deep import rng as clocks
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import batch as batches
from qlearn.deep.learning import priorities, targets
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.replay import PREVIOUS, REWARD, TERMINATED, Replay, Rows
from qlearn.deep.network import scaling
from qlearn.deep.network.policy import Policy

LAST_RATE = 0.05  # of the first learning rate
_ADAM = optax.scale_by_adam(eps=1e-6)


class Metrics(NamedTuple):
    """Sums since the last review, but for the largest reward, which is of the whole run."""

    episodes: Any
    returns: Any
    updates: Any
    errors: Any
    largest_reward: Any


class Training(NamedTuple):
    """What an update changes."""

    policy: Policy
    target: Any  # the target network's weights
    optimiser: Any
    moments: Any  # of the targets
    tree: priorities.Tree | None
    tally: Metrics


class State(NamedTuple):
    training: Training
    replay: Replay
    clock: Any
    since_update: Any  # in steps
    since_copy: Any
    running: Any  # each environment's return so far


def begin(design: StaticConfig, policy: Policy, clock: jax.Array) -> State:
    training = Training(
        policy=policy,
        target=jnp.copy(policy.weights),
        optimiser=_ADAM.init(policy.weights),
        moments=jnp.zeros(2, jnp.float32),
        tree=priorities.empty(design.length * design.envs) if design.prioritized else None,
        tally=Metrics(*jnp.zeros(5, jnp.float32)),
    )
    zero = jnp.zeros((), jnp.int32)
    return State(training, replays.empty(design), clock, zero, zero, jnp.zeros(design.envs, "f4"))


def tick(
    design: StaticConfig, knobs: Hyperparameters, state: State, rows: Rows, cut: jax.Array
) -> State:
    """Take in one step of every environment (see `replay.add`), and make the updates now due."""
    state = _take_in(design, state, rows, cut)
    ticks = clocks.ticks(state.clock) + 1
    owed = jnp.where((ticks >= knobs.warmup) & (ticks >= 2), state.since_update + design.envs, 0)
    period = knobs.steps_per_update.astype(jnp.int32)
    due = jax.lax.div(owed, period)

    def turn(number: jax.Array, training: Training) -> Training:
        return update(design, knobs, training, state.replay, state.clock, number)

    training = jax.lax.fori_loop(0, clocks.shared(due), turn, state.training)
    since_copy = state.since_copy
    if design.target_period:
        since_copy += design.envs
        # A loop of one turn or none, since a conditional would copy the weights either way.
        copies = clocks.shared(jnp.minimum(jax.lax.div(since_copy, design.target_period), 1))
        target = jax.lax.fori_loop(0, copies, lambda *_: training.policy.weights, training.target)
        training = training._replace(target=target)
        since_copy = jax.lax.rem(since_copy, design.target_period)
    return state._replace(
        training=training,
        clock=clocks.advance(state.clock),
        since_update=owed - due * period,
        since_copy=since_copy,
    )


def _take_in(design: StaticConfig, state: State, rows: Rows, cut: jax.Array) -> State:
    training, step = state.training, rows.step[0]
    running = jnp.where(step[:, PREVIOUS] < 0, 0, state.running) + step[:, REWARD]
    over = cut | (step[:, TERMINATED] > 0)
    if design.clips_rewards:  # for learning only: the score above is whole
        clipped = jnp.where(np.arange(5) == REWARD, jnp.clip(rows.step, -1, 1), rows.step)
        rows = rows._replace(step=clipped)
    tally = training.tally
    tally = tally._replace(
        episodes=tally.episodes + over.sum(),
        returns=tally.returns + jnp.where(over, running, 0).sum(),
        largest_reward=jnp.maximum(tally.largest_reward, abs(rows.step[0, :, REWARD]).max()),
    )
    replay, places = replays.add(design, state.replay, rows, cut)
    tree, policy = training.tree, training.policy
    if tree is not None:
        is_step = np.repeat([True, False], design.envs)
        tree = priorities.assign(tree, places, jnp.where(is_step, tree.largest, 0))
    if not design.shape.plain:
        seen = jax.tree.map(lambda array: array[0], rows.seen)
        inputs = scaling.track_inputs(design.shape, policy.inputs, seen, clocks.ticks(state.clock))
        policy = policy._replace(inputs=inputs)
    training = training._replace(policy=policy, tree=tree, tally=tally)
    return state._replace(training=training, replay=replay, running=running)


def update(
    design: StaticConfig,
    knobs: Hyperparameters,
    training: Training,
    replay: Replay,
    clock: jax.Array,
    turn: Any,
) -> Training:
    """One step of gradient descent on the squared error of a sampled batch. The error is never
    clipped: that would learn the median, and so ignore rare disasters."""
    policy, tree, tally, plain = training.policy, training.tree, training.tally, design.shape.plain
    done = jnp.minimum(clocks.ticks(clock) / knobs.span, 1)
    draws = (2 if tree is None else len(tree.levels), design.batch_size)
    uniform = clocks.uniform(clock, clocks.Draw.SAMPLE, draws, turn)
    importance: Any = 1.0
    if tree is None:
        index = replays.sample_uniform(design, replay, uniform)
    else:
        index, drawn = priorities.sample(tree, uniform)
        correction = priorities.FIRST_CORRECTION + (1 - priorities.FIRST_CORRECTION) * done
        importance = priorities.importance(drawn, correction)

    narrow = replace(design, shape=replace(design.shape, narrow=True))

    def loss(weights: jax.Array) -> tuple[jax.Array, Any]:
        online, lagging = policy._replace(weights=weights), policy._replace(weights=training.target)
        batch = batches.evaluate(narrow, online, lagging, replay, index, knobs.gamma)
        errors = targets.errors(batch.q, batch.actions, batch.targets)
        shares = (importance * batch.counted).astype(jnp.float32)
        moments, outputs = training.moments, policy.outputs
        if not plain:
            moments = scaling.track_targets(
                moments, batch.targets, errors, shares, training.optimiser.count
            )
            outputs = scaling.output_scale(moments, outputs, tally.largest_reward)
        squared = (shares * jnp.square(errors / outputs[1])).mean() / 2
        return squared, (errors, batch.counted, moments, outputs)

    gradient, (errors, counted, moments, outputs) = jax.grad(loss, has_aux=True)(policy.weights)
    weights, target, rate = policy.weights, training.target, knobs.learning_rate
    if not plain:
        factor, shift = scaling.stretch(design.shape, len(weights), policy.outputs, outputs)
        weights, target = factor * weights + shift, factor * target + shift
        gradient, rate = gradient / factor, rate * (1 - (1 - LAST_RATE) * done)
    direction, optimiser = _ADAM.update(gradient, training.optimiser)
    weights -= rate * direction
    if not design.target_period:
        target += knobs.target_rate * (weights - target)
    if tree is not None:
        # The newest row of a ring only awaits its successor, and keeps its priority.
        has_next = replays.window(design, replay, index, np.array([1])).exists[0]
        earned = priorities.from_errors(errors / outputs[1], counted)
        tree = priorities.assign(tree, index, jnp.where(has_next, earned, drawn))
    mean_error = jnp.where(counted, abs(errors), 0).sum() / jnp.maximum(counted.sum(), 1)
    tally = tally._replace(updates=tally.updates + 1, errors=tally.errors + mean_error)
    return Training(
        Policy(weights, policy.inputs, outputs), target, optimiser, moments, tree, tally
    )
