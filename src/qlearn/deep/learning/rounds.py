"""The one deep learner, as pure functions from a state and a block of experience to the next state.

A round inserts its block. Then it gathers many batches at once, computes all their targets in one
pass, and makes the gradient steps with nothing else in their loop.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import adam, batches, exploration, losses, novelty, priorities
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.batches import Batch, Evidence
from qlearn.deep.learning.novelty import Novelty
from qlearn.deep.learning.replay import UNUSED, Block, Replay
from qlearn.deep.network import pop_art, scaling
from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Params, Weights

RISE_STEPS = 25_000  # the steps for each update rise by one in so many
LAST_RATE = 0.05  # of the first learning rate
DEMONSTRATED = 0.5  # of a batch is drawn from demonstrations alone, at the strongest pull


class Metrics(NamedTuple):
    """Sums since the last evaluation."""

    updates: Array
    td_errors: Array  # each update's mean size


class Training(NamedTuple):
    """What updates change."""

    params: Params
    target_weights: Weights
    optimizer: adam.State | object  # or the state of the user's
    priorities: priorities.Tree | None
    td_error: Array  # its mean size in the latest updates
    metrics: Metrics


class State(NamedTuple):
    training: Training
    replay: Replay
    counter: Array  # of the steps inserted
    since_update: Array  # in steps
    since_copy: Array
    largest_reward: Array
    masked: Array  # whether any action has been illegal
    novelty: Novelty | None = None


def begin(config: StaticConfig, params: Params, counter: Array) -> State:
    """In NumPy, so that nothing compiles."""
    zero, none = np.zeros((), np.float32), np.zeros((), np.int32)
    own = config.rules.optimizer
    training = Training(
        params=params,
        target_weights=params.weights,
        optimizer=(own.init if own else adam.begin)(params.weights),
        priorities=priorities.empty(config.capacity) if config.prioritized else None,
        td_error=zero,
        metrics=Metrics(zero, zero),
    )
    visits = novelty.begin(config.capacity) if config.novelty else None
    masked = np.zeros((), bool)
    return State(training, replays.empty(config), counter, none, none, zero, masked, visits)


def without_replay(state: State) -> State:
    """For saving or moving the rest on its own."""
    return state._replace(replay=None)  # type: ignore[arg-type]


def learn(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    state: State,
    block: Block,
    finish: Array,
) -> State:
    """One round."""
    steps = (block.rows.is_step & (block.stream != UNUSED)).sum()
    state = insert(config, state, block, exploration.progress(hyperparameters, state.counter))
    if config.epochs:
        return _learn_newest(config, hyperparameters, state, steps)
    return update(config, hyperparameters, state, steps, finish)


def insert(config: StaticConfig, state: State, block: Block, progress: Array | float = 0) -> State:
    rows, used = block.rows, block.stream != UNUSED
    is_step = used & rows.is_step
    reward = jnp.clip(rows.reward, -1, 1) if config.clips_rewards else rows.reward
    # An episode's last mask may be empty.
    has_choices = config.spec.head.by_dimension(rows.legal, False).any(axis=-1).all(axis=-1)
    legal = rows.legal | ~jnp.expand_dims(has_choices, 1)
    block = block._replace(rows=rows._replace(reward=reward, legal=legal))
    replay, places = replays.insert(state.replay, block)
    tree, params = state.training.priorities, state.training.params
    if tree is not None:
        tree = priorities.assign(tree, places, jnp.where(is_step, tree.largest, 0))
    if not config.spec.plain:
        inputs = scaling.track_inputs(config.spec, params.inputs, rows.observation, is_step)
        params = params._replace(inputs=inputs)
    training, visits = state.training._replace(params=params, priorities=tree), state.novelty
    if state.novelty:
        visits = novelty.count(state.novelty, block.rows, is_step, places, jnp.asarray(progress))
        training = _without_values(training, novelty.was_in_vain(state.novelty, visits))
    return state._replace(
        training=training,
        replay=replay,
        novelty=visits,
        largest_reward=jnp.maximum(
            state.largest_reward, jnp.where(is_step, jnp.abs(reward), 0).max()
        ),
        masked=state.masked
        | (is_step & config.spec.inputs.needs_mask(rows.observation, legal)).any(),
    )


def _without_values(training: Training, applies: Array) -> Training:
    """Values that were mostly bonus would take long to fade, so they are learned afresh."""
    choose = partial(jax.tree.map, partial(jnp.where, applies))

    def blank(weights: Weights) -> Weights:
        head = choose(jax.tree.map(jnp.zeros_like, weights.head), weights.head)
        guess = weights.guess and weights.guess._replace(weights=blank(weights.guess.weights))
        return weights._replace(head=head, guess=guess)

    params = training.params
    values = choose(pop_art.new_scale(), params.values)
    params = params._replace(weights=blank(params.weights), values=values)
    return training._replace(params=params, target_weights=blank(training.target_weights))


def update(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    state: State,
    steps: Array,
    finish: Array | bool,
) -> State:
    """Count `steps` more, and make the updates now due. Too few for a whole pass wait for the next
    round, unless this one is to `finish`."""
    counter = rng.advance(state.counter, steps)
    past_warmup = jnp.clip(rng.steps(counter) - hyperparameters.warmup, 0, steps)
    owed = state.since_update + past_warmup.astype(jnp.int32)
    rising = jnp.maximum(rng.steps(counter) / RISE_STEPS, hyperparameters.steps_per_update_start)
    period = rng.shared(jnp.minimum(rising, hyperparameters.steps_per_update_end).astype(jnp.int32))
    per_pass = jnp.clip(jax.lax.div(config.round_steps, period), 1, config.batches_per_pass)
    due = jax.lax.div(owed, period)
    due = rng.shared(jnp.where(finish, due, due - jax.lax.rem(due, per_pass)))

    def one_pass(number: Array, training: Training) -> Training:
        count = jnp.minimum(due - number * per_pass, per_pass)
        now = state._replace(training=training, counter=counter)
        return _replay_pass(config, hyperparameters, now, number, count)

    passes = jax.lax.div(due + per_pass - 1, per_pass)
    training = jax.lax.fori_loop(0, passes, one_pass, state.training)
    since_copy = state.since_copy
    if target_period := config.target_period:
        since_copy += steps
        target_weights = jax.tree.map(
            lambda new, old: jnp.where(since_copy >= target_period, new, old),
            training.params.weights,
            training.target_weights,
        )
        training = training._replace(target_weights=target_weights)
        since_copy = jax.lax.rem(since_copy, target_period)
    return state._replace(
        training=training, counter=counter, since_update=owed - due * period, since_copy=since_copy
    )


def _replay_pass(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    state: State,
    number: Array,
    count: Array,
) -> Training:
    """Sample a pass's batches, and learn from the first `count`."""
    config, training, replay, counter = (
        _in_bfloat16(config),
        state.training,
        state.replay,
        state.counter,
    )
    tree, progress = training.priorities, exploration.progress(hyperparameters, counter)
    size = config.batches_per_pass * config.batch_size
    draws = (2 if tree is None else len(tree.levels), size)
    uniform = rng.uniform(counter, rng.Draw.SAMPLE, draws, number)
    importance = None
    if tree is None:
        places = replays.sample_uniform(replay, uniform)
        if replay.kept is not None:
            shown = replays.sample_uniform(replay._replace(filled=replay.kept), uniform)
            share = DEMONSTRATED * hyperparameters.pull * (replay.kept > 0)
            is_shown = np.arange(size) % config.batch_size < share * config.batch_size
            places = jnp.where(is_shown, shown, places)
    else:
        places, drawn = priorities.sample(tree, uniform)
        drawn = jnp.repeat(drawn[:: config.summed], config.summed)
        importance = priorities.importance(drawn.reshape(-1, config.batch_size), progress)
    places, online = batches.with_teammates(config, places), training.params
    target = online._replace(weights=training.target_weights)
    batch, evidence = batches.gather(
        config, hyperparameters, online, target, replay, places, progress, state.novelty
    )
    training = rescale(config, training, batch, evidence, count)
    training, td_errors = descend(
        config, hyperparameters, training, batch, importance, progress, count
    )
    if tree is not None:
        fresh = priorities.from_errors(td_errors / training.params.values.std, batch.counted)
        # A row that only awaits the next observation keeps its priority.
        waits = (replays.take(replay.following, places) == places) & ~batch.counted[0]
        learned = jnp.arange(size) < count * config.batch_size
        places = jnp.where(learned & ~waits, places, tree.levels[0].size)
        training = training._replace(priorities=priorities.assign(tree, places, fresh))
    if not config.target_period:
        rate = 1 - (1 - hyperparameters.target_rate) ** count
        followed = jax.tree.map(
            lambda old, new: old + rate * (new - old),
            training.target_weights,
            training.params.weights,
        )
        training = training._replace(target_weights=followed)
    return training


def _learn_newest(
    config: StaticConfig, hyperparameters: Hyperparameters, state: State, steps: Array
) -> State:
    """PQN's round: the online network makes targets for the newest rows, which are then shuffled
    into batches. A round's last steps are learned in the next, which has their next observation."""
    config, replay, training = _in_bfloat16(config), state.replay, state.training
    counter = rng.advance(state.counter, steps)
    progress = exploration.progress(hyperparameters, counter)
    size = -(-(config.round_steps + config.envs) // config.batch_size) * config.batch_size
    ages = size - jnp.arange(size)
    places = (replay.cursor - ages) % config.capacity
    params = training.params
    batch, evidence = batches.gather(
        config, hyperparameters, params, params, replay, places, progress, state.novelty
    )
    batch = batch._replace(counted=batch.counted & (ages <= replay.filled))
    # A round that ends early gets its share of the batches.
    share = jnp.minimum(steps / config.round_steps, 1)
    count = rng.shared(jnp.ceil(share * (size // config.batch_size)).astype(jnp.int32))

    def epoch(number: Array, training: Training) -> Training:
        draws = rng.uniform(counter, rng.Draw.SAMPLE, (size // config.summed,), number)
        order = jnp.repeat(draws, config.summed).argsort()  # a team stays together
        shuffled = jax.tree.map(lambda array: replays.take(array[0], order)[None], batch)
        return descend(config, hyperparameters, training, shuffled, None, progress, count)[0]

    def learn_all(_: Array, training: Training) -> Training:
        updates = config.epochs * count
        training = rescale(config, training, batch, evidence, updates)
        training = jax.lax.fori_loop(0, config.epochs, epoch, training)
        return training._replace(target_weights=training.params.weights)

    training = jax.lax.fori_loop(0, jnp.minimum(count, 1), learn_all, training)
    return state._replace(training=training, counter=counter)


def _in_bfloat16(config: StaticConfig) -> StaticConfig:
    return replace(config, spec=replace(config.spec, bfloat16=config.bfloat16))


def rescale(
    config: StaticConfig, training: Training, batch: Batch, evidence: Evidence, count: Array
) -> Training:
    """Follow the targets' scale, and keep both networks' values as they are (Pop-Art)."""
    if config.spec.plain:
        return training
    old, rewards = training.params.values, evidence.task_reward
    new = pop_art.track(
        old, batch.target.mean(axis=-1), batch.counted, rewards, training.td_error, count
    )
    weights, target_weights = (
        pop_art.rescaled(config.spec, each, old, new)
        for each in (training.params.weights, training.target_weights)
    )
    params = training.params._replace(weights=weights, values=new)
    return training._replace(params=params, target_weights=target_weights)


def descend(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    training: Training,
    batch: Batch,
    importance: Array | None,
    progress: Array,
    count: Array,
) -> tuple[Training, Array]:
    """A gradient step on each of the first `count` batches. Also returns the TD errors."""
    params, rate = training.params, hyperparameters.learning_rate
    if not config.spec.plain:
        rate *= 1 - (1 - LAST_RATE) * progress

    def split(array: Array) -> Array:
        time, size, *rest = array.shape
        return array.reshape(time, size // config.batch_size, config.batch_size, *rest).swapaxes(
            0, 1
        )

    stacked = jax.tree.map(split, batch)

    def loss(weights: Weights, one: Batch, weight: Array | None) -> tuple[Array, Array]:
        each, errors = losses.evaluate(
            config, hyperparameters, params._replace(weights=weights), one
        )
        return (each if weight is None else weight * each).mean(), errors

    def step(number: Array, carry: tuple) -> tuple:
        weights, optimizer, td_errors = carry
        one = jax.tree.map(
            lambda array: jax.lax.dynamic_index_in_dim(
                array, number, keepdims=False, allow_negative_indices=False
            ),
            (stacked, importance),
        )
        gradient, errors = jax.grad(loss, has_aux=True)(weights, *one)
        # Or XLA may change a layer before the backward pass has read it, and so must copy it.
        weights, gradient = jax.lax.optimization_barrier((weights, gradient))
        if config.rules.optimizer:
            change, optimizer = config.rules.optimizer.update(gradient, optimizer, weights)
            weights = jax.tree.map(jnp.add, weights, change)
        else:
            weights, optimizer = adam.step(weights, gradient, optimizer, rate)
        return weights, optimizer, jax.lax.dynamic_update_index_in_dim(td_errors, errors, number, 0)

    start = params.weights, training.optimizer, jnp.zeros(stacked.counted.shape, jnp.float32)
    weights, optimizer, td_errors = jax.lax.fori_loop(0, count, step, start)
    learned = stacked.counted & (jnp.arange(len(td_errors)) < count)[:, None, None]
    td_error = (jnp.where(learned, abs(td_errors), 0) / jnp.maximum(learned.sum(), 1)).sum()
    metrics = training.metrics
    return training._replace(
        params=params._replace(weights=weights),
        optimizer=optimizer,
        td_error=td_error,
        metrics=Metrics(metrics.updates + count, metrics.td_errors + count * td_error),
    ), td_errors.swapaxes(0, 1).reshape(batch.counted.shape)
