"""The one network: an encoder, hidden layers, a recurrent core if there is memory, and a head."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network import lists, pop_art, scaling
from qlearn.deep.network.encoders import embedded
from qlearn.deep.network.images import Grid
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array, Dense, layer_norm
from qlearn.deep.network.pop_art import ValueScale
from qlearn.deep.network.scaling import InputScale
from qlearn.deep.network.spec import NetworkSpec, is_costly
from qlearn.deep.network.weights import Weights, new_weights

__all__ = ["Params", "Weights", "forward", "init", "unroll"]


class Params(NamedTuple):
    weights: Weights
    inputs: InputScale
    values: ValueScale


class _Candidates(NamedTuple):
    weights: lists.RowWeights
    encoded: Array
    present: Array


def init(spec: NetworkSpec, seed: int) -> Params:
    weights = new_weights(spec, np.random.default_rng(seed))
    return Params(weights, scaling.new_input_scale(spec), pop_art.new_scale())


def forward(spec: NetworkSpec, params: Params, observation: Observation) -> jax.Array:
    """The head's outputs in the task's units, for observations whose frames are stacked."""
    outputs, log_odds = forward_with_no_ops(spec, params, observation)
    if log_odds is None:
        return outputs
    return spec.head.without_no_ops(outputs, log_odds, params.values.std)


def forward_with_no_ops(
    spec: NetworkSpec, params: Params, observation: Observation
) -> tuple[jax.Array, jax.Array | None]:
    """What updates change: the outputs before any is lowered for being a no-op, and the log odds
    that each action is one, if the network learns those."""
    features, candidates = _features(spec, params, observation)
    x = _hidden(spec, params.weights.hidden, features)
    outputs = _outputs(spec, params, x, candidates, observation.vector.shape[:-1])
    outputs = _with_guess(spec, params, observation, outputs)
    if params.weights.no_ops is None:
        return outputs, None
    return outputs, params.weights.no_ops(x).reshape(*outputs.shape[:-2], -1)


def unroll(
    spec: NetworkSpec, params: Params, observation: Observation, previous: Array, core: Array
) -> tuple[jax.Array, jax.Array]:
    """The same for (time, batch) sequences through a recurrent core, and its state after each step.

    `previous` has the previous actions, -1 at an episode's start. `core` is as before the first.
    """
    weights, leading = params.weights, observation.vector.shape[:-1]
    assert weights.core is not None
    x, candidates = _features(spec, params, observation)
    if spec.sees_actions:
        taken = spec.head.one_hot(previous).reshape(-1, spec.head.width).astype(jnp.float32)
        x = jnp.concat([x, taken], axis=1)
    x = _hidden(spec, weights.hidden[:1], x)
    first = (previous[..., 0] if spec.head.factored else previous) < 0
    cores = weights.core(core, x.reshape(*leading, -1), first)
    x = _hidden(spec, weights.hidden[1:], jnp.concat([x, cores.reshape(len(x), -1)], axis=1))
    outputs = _outputs(spec, params, x, candidates, leading)
    return _with_guess(spec, params, observation, outputs), cores


def as_list(spec: NetworkSpec, params: Params, observation: Observation) -> jax.Array:
    """The outputs of the network that takes a guessed list for candidates. It has no memory."""
    assert params.weights.guess is not None
    inputs, places = spec.inputs.as_list
    numbers = jax.tree.map(lambda x: x[places[: inputs.numbers]], params.inputs.numbers)
    newest = observation.vector[..., (spec.vector_frames - 1) * (spec.inputs.width + 1) + places]
    own = Params(
        params.weights.guess.weights, params.inputs._replace(numbers=numbers), params.values
    )
    return forward(spec.as_list, own, Observation(newest, (), observation.lists))


def _with_guess(
    spec: NetworkSpec, params: Params, seen: Observation, whole: jax.Array
) -> jax.Array:
    if params.weights.guess is None:
        return whole
    listed = as_list(spec, params, seen)  # which alone can read a list of another length
    return (
        jnp.asarray(params.weights.guess.mixed(whole, listed))
        if listed.shape == whole.shape
        else listed
    )


def _features(
    spec: NetworkSpec, params: Params, observation: Observation
) -> tuple[jax.Array, _Candidates | None]:
    """With one leading axis."""
    *leading, _ = observation.vector.shape
    rows = jax.tree.map(
        lambda x: x.reshape(math.prod(leading), *x.shape[len(leading) :]), observation
    )
    vector = scaling.scaled_vector(spec, params.inputs, rows.vector)
    images = [scaling.scaled_image(spec, params.inputs, *each) for each in enumerate(rows.images)]
    scaled = Observation(vector, tuple(images))
    if spec.encoder:
        return spec.encoder(params.weights.encoder, scaled), None
    features = [_convolved(spec, params.weights, rows, scaled, i) for i in range(len(images))]
    candidates = None
    each = spec.inputs.lists, params.weights.lists, params.inputs.lists, rows.lists
    for part, weights, moments, stored in () if spec.inputs.guess else zip(*each, strict=True):
        encoded = weights.encoded(scaling.scaled_rows(spec, moments, stored), vector)
        features.append(lists.pooled(encoded, stored[..., -1:]))
        if part.extras is not None:
            candidates = _Candidates(weights, encoded, stored[..., -1] > 0)
    if width := spec.inputs.features - 2 * spec.inputs.tails:
        # Beside an image's many features, a few numbers would go unheard.
        others = sum(x.shape[1] for x in features)
        gain = math.sqrt(others / width) if others and not spec.plain else 1
        features.append(gain * vector)
    return jnp.concat(features, axis=1), candidates


def _convolved(
    spec: NetworkSpec, weights: Weights, stored: Observation, scaled: Observation, index: int
) -> Array:
    image, x, gate = spec.inputs.images[index], scaled.images[index], weights.gates[index]
    for convolve, dense in zip(image.layers, weights.convolutions[index], strict=True):
        if isinstance(image, Grid) and convolve.kernel == 1:
            x = jax.nn.relu(embedded(image, dense, stored.images[index], x))
            if gate is not None:  # the rest, such as a mission, can say which cells matter
                x *= 1 + gate(scaled.vector)[:, None, None]
        else:
            costly = spec.bfloat16 and image.large
            x = jax.nn.relu(convolve(dense.in_bfloat16() if costly else dense, x))
        # Fused with the next reshaping, a layer's last steps aren't vectorised.
        x = jax.lax.optimization_barrier(x)
    return x.reshape(len(x), -1)


def _hidden(spec: NetworkSpec, layers: tuple[Dense, ...], x: jax.Array) -> jax.Array:
    # The head and the core keep float32, since their rounding would not average out.
    for layer in layers:
        costly = spec.bfloat16 and is_costly(*layer.weight.shape)
        x = (layer.in_bfloat16() if costly else layer)(x)
        x = jax.nn.relu(x if spec.plain else layer_norm(x))
    return x


def _outputs(
    spec: NetworkSpec,
    params: Params,
    x: jax.Array,
    candidates: _Candidates | None,
    leading: tuple[int, ...],
) -> jax.Array:
    if candidates and (part := spec.inputs.candidates):
        weights, encoded, is_row = candidates
        if not part.is_sequence:  # a row of zeros may be chosen too, and the extras follow the rows
            rows = is_row.shape[1]
            is_row = np.arange(rows + (part.extras or 0))[None] < rows
        features = weights.in_context(encoded, x)
        outputs = spec.head.with_rows(params.weights.head, x, features, is_row)
        outputs = outputs.reshape(*leading, *outputs.shape[1:])
    else:
        outputs = jnp.asarray(spec.head.outputs(params.weights.head(x).reshape(*leading, -1)))
    outputs = spec.head.with_true_gaps(outputs)
    if spec.plain:
        return outputs
    outputs = outputs * params.values.std + params.values.mean
    if spec.head.quantiles == 1:
        return jnp.asarray(pop_art.expanded(params.values, outputs))
    values = outputs.mean(axis=-2, keepdims=True)
    return outputs - values + pop_art.expanded(params.values, values)
