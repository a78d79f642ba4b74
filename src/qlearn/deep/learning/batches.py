"""From sampled rows to batches with their targets, with or without a recurrent core."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rules
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning import targets
from qlearn.deep.learning.novelty import Novelty, bonus
from qlearn.deep.learning.replay import Replay, take
from qlearn.deep.network import network
from qlearn.deep.network.head import Head
from qlearn.deep.network.inputs import Codes, Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Params
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.rules import Step

_LAST_STAGE = 2 / 3  # of the schedules
_HELD_OUT = 16  # one run of so many steps, in so many runs


class Batch(NamedTuple):
    """All that a gradient step reads. Each is (time, batch, ...); time is 1 without a core."""

    observation: Observation
    previous_action: Array | None  # -1 at an episode's start
    core: Array | None  # before the first step
    action: Array
    legal: Array
    target: Array  # with a last axis of quantiles
    counted: Array  # false where a row is no transition
    advice: Array | None = None  # as in `Rows`
    held_out: Array | None = None  # rows from which only a `Guess` learns its share
    no_op: Array | None = None  # whether the step changed nothing, to no profit


class Evidence(NamedTuple):
    """What a batch's targets were made from. Each has an axis for n first: see `gather`."""

    returns: targets.Returns
    next_outputs: Array
    next_selector: Array
    next_legal: Array
    task_reward: Array  # of the one step, with no bonus, and with no axis for n


def predict(spec: NetworkSpec, params: Params, batch: Batch) -> Array:
    if batch.core is None or batch.previous_action is None:
        return network.forward(spec, params, batch.observation)
    return network.unroll(spec, params, batch.observation, batch.previous_action, batch.core[0])[0]


def gather(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    online: Params,
    target: Params,
    replay: Replay,
    places: Array,
    progress: Array,
    novelty: Novelty | None = None,
) -> tuple[Batch, Evidence]:
    """The sequences that start at `places`. A lambda return needs the n-step target for every n,
    and otherwise only the longest is made. What no rule reads is never computed."""
    spec, start, length = config.spec, config.lookback, config.sequence_length
    window = replays.window(replay, places, start, length + config.n_step - 1)
    rows = take(replay.rows, window.places)  # XLA drops what isn't read
    task_reward = rows.reward[start : start + length]
    if novelty:
        rows = rows._replace(reward=rows.reward + bonus(novelty, window.places, rows, progress))
    if config.cut_returns and not spec.plain:
        rows = rows._replace(explored=rows.explored | _wants_one_step(spec, online, progress))
    rows = rows._replace(explored=over_team(config, rows.explored, jnp.any))
    onward, exists = jax.tree.map(lambda array: array[start:], (rows, window.exists))
    returns = targets.n_step_returns(
        onward, exists, hyperparameters.gamma, config.n_step, config.cut_returns
    )
    if not config.traces:
        returns = jax.tree.map(lambda array: array[-1:], returns)
    now = start + np.arange(length)[:, None]
    later = now + returns.length

    def observe(times: Array) -> Observation:
        frames = [_at(window.places, times - age) for age in reversed(range(spec.frames))]
        return replays.observe(replay, frames)

    counted = returns.length[0] > 0
    if start:  # the rows that it looks back on may have been overwritten
        counted &= window.exists[0] | rows.first[: start + 1].any(axis=0)
    taken = slice(start, start + length)
    batch = Batch(observe(now), None, None, rows.action[taken], rows.legal[taken], now, counted)
    if rows.advice is not None:
        batch = batch._replace(advice=rows.advice[taken])
    if spec.inputs.guess:  # in runs, since a step's neighbours would give its target away
        runs = window.places[taken] // (_HELD_OUT * config.envs)
        batch = batch._replace(held_out=runs % _HELD_OUT == _HELD_OUT - 1)
    if spec.head.avoids_no_ops:
        batch = batch._replace(no_op=_no_ops(rows, start, task_reward, counted))
    outputs_at: Callable[[Params, Array], Array]
    if spec.memory_size:
        first = rows.first.reshape(*rows.first.shape, *[1] * len(spec.head.action_shape))
        previous = jnp.where(first, -1, jnp.roll(rows.action, 1, axis=0))
        begin = start - config.burn_in
        times = np.arange(begin, len(previous))[:, None]
        assert replay.rows.core is not None
        sequence = observe(times), previous[begin:], take(replay.rows.core, window.places[begin])

        # As in R2D2, the core starts from its stored memory, some steps before those that count.
        online_outputs, online_cores = network.unroll(spec, online, *sequence)

        def outputs_at(params: Params, times: Array) -> Array:
            whole = (
                online_outputs if params is online else network.unroll(spec, params, *sequence)[0]
            )
            return _at(whole, times - begin)

        core = sequence[2]
        if config.burn_in:
            core = online_cores[config.burn_in - 1]
        batch = batch._replace(previous_action=previous[taken], core=core[None])
    elif config.epochs:  # the rows that follow are among `places`, which are consecutive
        every = network.forward(spec, target, batch.observation)[0]

        def outputs_at(params: Params, times: Array) -> Array:
            return take(every, (_at(window.places, times) - places[0]) % config.capacity)

    else:

        def outputs_at(params: Params, times: Array) -> Array:
            return network.forward(spec, params, observe(times))

    if spec.memory_size:  # one unrolling serves both
        both = outputs_at(target, jnp.concat([jnp.broadcast_to(now, later[:1].shape), later]))
        outputs, next_outputs = both[0], both[1:]
    else:
        next_outputs = outputs_at(target, later)
        outputs = outputs_at(target, now) if config.rules.target else next_outputs[0]
    selector = spec.head.values(outputs_at(online, later) if config.double else next_outputs)
    # After a termination, the row that follows is another episode's, or there is none.
    next_legal = _at(rows.legal, later) | (returns.discount == 0)[..., None]
    evidence = Evidence(returns, next_outputs, selector, next_legal, task_reward)
    each = _n_step_targets(config, batch, outputs, evidence)
    found = targets.lambda_return(each, hyperparameters.trace_decay) if config.traces else each[0]
    found = over_team(config, jnp.where(counted[..., None], found, 0))
    return batch._replace(target=found), evidence


def over_team(config: StaticConfig, array: Array, reduce: Callable[..., Array] = jnp.mean) -> Array:
    """Gives each of a team's rows, in (time, batch, ...), their mean. As in a factored head, the
    team's value is the mean of its agents', which is VDN (Sunehag et al., 2018) in another unit."""
    if config.summed == 1:
        return array
    teams = array.reshape(len(array), -1, config.summed, *array.shape[2:])
    return jnp.repeat(reduce(teams, axis=2), config.summed, axis=1)


def with_teammates(config: StaticConfig, places: Array) -> Array:
    """As many places, of whole teams. A team's rows begin at a multiple of their number."""
    if (size := config.summed) == 1:
        return places
    return ((places[::size] // size * size)[:, None] + np.arange(size)).ravel()


def _no_ops(rows: replays.Rows, time: int, reward: Array, counted: Array) -> Array:
    """Staying put may be right where it is paid, or costs less than the mean step does."""
    mean = jnp.where(counted, reward, 0).sum() / jnp.maximum(counted.sum(), 1)
    found = (rows.discount[time] > 0) & (reward <= jnp.minimum(mean + 1e-3 * abs(mean), 0))
    for seen in jax.tree.leaves(rows.observation):
        found &= (seen[time] == seen[time + 1]).reshape(seen.shape[1], -1).all(axis=1)
    return found


def _wants_one_step(spec: NetworkSpec, online: Params, progress: Array) -> Array:
    """A sum of several rewards includes the actions of an older policy, and so is a little biased.
    That matters where one of its mistakes may have met a huge penalty. It also matters late in a
    run on discrete states, whose values a network can otherwise learn exactly."""
    is_discrete = (
        all(isinstance(part, Codes) for part in spec.inputs.parts) and not spec.memory_size
    )
    return (online.values.tails.bend[0] > 1) | (is_discrete & (progress > _LAST_STAGE))


def _n_step_targets(
    config: StaticConfig, batch: Batch, outputs: Array, evidence: Evidence
) -> Array:
    """The rule sees one quantile of one dimension at a time, and dimensions are then averaged."""
    head, returns = config.spec.head, evidence.returns
    axes = (*returns.reward.shape, head.quantiles, len(head.dimensions))
    legal, next_legal = batch.legal[..., None, :], evidence.next_legal[..., None, :]

    def each(array: Array) -> Array:
        return jnp.broadcast_to(array, axes)

    def each_action(array: Array) -> Array:
        return jnp.broadcast_to(array, (*axes, array.shape[-1]))

    steps = Step(
        reward=each(returns.reward[..., None, None]),
        discount=each(returns.discount[..., None, None]),
        action=each(batch.action.reshape(*batch.counted.shape, 1, -1)),
        values=each_action(legal_values(head, outputs, legal)),
        legal=each_action(head.by_dimension(legal, False)),
        next_values=each_action(legal_values(head, evidence.next_outputs, next_legal)),
        next_selector=each_action(
            legal_values(head, evidence.next_selector[..., None, :], next_legal)
        ),
        next_legal=each_action(head.by_dimension(next_legal, False)),
    )
    rule = config.rules.target or targets.q_learning
    flat = jax.tree.map(lambda array: array.reshape(-1, *array.shape[len(axes) :]), steps)
    return rules.apply("target", rule, flat, per_action=False).reshape(axes).mean(axis=-1)


def legal_values(head: Head, values: Array, legal: Array) -> Array:
    return head.by_dimension(jnp.where(legal, values, -jnp.inf), -jnp.inf)


def _at(array: Array, times: Array) -> Array:
    """From (time, batch, ...), each column's entries at its own times."""
    if isinstance(times, np.ndarray):  # consecutive, and the same for every column
        return array[times[0, 0] : times[-1, 0] + 1]
    batch = array.shape[1]
    return take(array.reshape(-1, *array.shape[2:]), times * batch + np.arange(batch))
