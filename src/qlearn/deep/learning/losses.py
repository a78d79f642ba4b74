"""What a gradient step descends on."""

import functools

import jax
import jax.numpy as jnp

from qlearn.deep import rules
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning.batches import Batch, legal_values, over_team, predict
from qlearn.deep.network import network, pop_art
from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Params
from qlearn.deep.rules import Prediction

PULL = 0.1  # at its strongest, beside the TD error; both are in standard deviations of the values
MARGIN = 0.01


def evaluate(
    config: StaticConfig, hyperparameters: Hyperparameters, params: Params, batch: Batch
) -> tuple[Array, Array]:
    """Each row's loss, and its TD error in the task's units.

    The built-in loss is never clipped: that would learn the median, and so ignore rare disasters.
    """
    of = functools.partial(_of_outputs, config, hyperparameters, params.values, batch)
    guess, alone = params.weights.guess, params.weights._replace(guess=None)
    whole: Array
    if batch.no_op is None:
        whole = predict(config.spec, params._replace(weights=alone), batch)
    else:
        arguments = config.spec, params._replace(weights=alone), batch.observation
        whole, log_odds = network.forward_with_no_ops(*arguments)
        of = functools.partial(of, log_odds=log_odds)
    if guess is None or batch.held_out is None:
        return of(whole)
    listed = network.as_list(config.spec, params, batch.observation)
    mixed, td_errors = of(guess.mixed(*jax.lax.stop_gradient((whole, listed))))
    return jnp.where(batch.held_out, mixed, of(whole)[0] + of(listed)[0]), td_errors


def _of_outputs(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    scale: pop_art.ValueScale,
    batch: Batch,
    outputs: Array,
    log_odds: Array | None = None,
) -> tuple[Array, Array]:
    head, target = config.spec.head, jnp.asarray(batch.target)
    chosen, values = map(jnp.asarray, (head.chosen(outputs, batch.action), head.values(outputs)))
    chosen = jnp.asarray(over_team(config, chosen))
    if not config.spec.plain:
        chosen, values, target = pop_art.standardised(scale, chosen, values, target, batch.counted)
    td_errors = (target - chosen).mean(axis=-1) * (1 if config.spec.plain else scale.std)
    value = chosen.mean(axis=-1)
    if config.rules.loss:
        goal = target.mean(axis=-1)
        each = Prediction(goal - value, value, goal, values, batch.action, batch.legal)
        flat = jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), each)
        losses = rules.apply("loss", config.rules.loss, flat, per_action=False).reshape(value.shape)
    else:
        losses = head.loss(chosen, target)
    if log_odds is not None and batch.no_op is not None:  # logistic regression
        taken = head.chosen(log_odds[..., None, :], batch.action)[..., 0]
        losses += jax.nn.softplus(taken) - taken * batch.no_op
    if config.conservative:
        # Conservative Q-learning (Kumar et al., 2020) lowers the values of actions not taken.
        soft_maximum = jax.nn.logsumexp(legal_values(head, values, batch.legal), axis=-1)
        losses += hyperparameters.conservatism * (soft_maximum.mean(axis=-1) - value)
    if batch.advice is not None:
        # A smooth form of DQfD's margin loss (Hester et al., 2018) ranks the advised action first.
        legal = legal_values(head, values, batch.legal)
        soft_maximum = MARGIN * jax.nn.logsumexp(legal / MARGIN, axis=-1).mean(axis=-1)
        gap = soft_maximum - head.chosen(values[..., None, :], batch.advice - 1)[..., 0]
        is_advised = head.one_hot(batch.advice - 1).any(axis=-1)
        losses += jnp.where(is_advised, PULL * hyperparameters.pull * gap, 0)
    return jnp.where(batch.counted, losses, 0), td_errors
