"""A small feed-forward network's Q-values by Numba.

Calling into JAX takes about 10 microseconds, and so does calling NumPy once for each operation.
The arithmetic of a 64x64 network takes less than one. Nothing learns through this code, and a test
holds it to `network.forward`.
"""

from collections.abc import Callable

import numpy as np

from qlearn.agent.compiling import compiled
from qlearn.deep.network.layers import NORM_EPSILON, Array, Dense
from qlearn.deep.network.network import Params
from qlearn.deep.network.pop_art import new_scale
from qlearn.deep.network.scaling import FURTHEST, LARGEST, TAIL, inverse_std
from qlearn.deep.network.spec import NetworkSpec


def bind(spec: NetworkSpec, params: Params) -> Callable[[Array], np.ndarray]:
    """The function from a batch of stored vectors to their Q-values."""
    head, last = spec.head, params.weights.head
    scale = new_scale() if spec.plain else params.values
    # The head and the value scale are linear, so they fold into the last layer.
    folded = scale.std * head.values(head.outputs(np.vstack(last)))
    layers = [*params.weights.hidden, Dense(folded[:-1], folded[-1] + scale.mean)]
    moments = params.inputs.numbers
    standard = np.array([moments.mean, inverse_std(moments)], np.float32)
    weights = np.concatenate([x.ravel() for layer in layers for x in layer], dtype=np.float32)
    counts = np.array(spec.inputs.counts, np.int64)
    widths = np.array([spec.inputs.features, *spec.hidden, head.width], np.int64)
    how = standard, counts, widths, weights, spec.plain, spec.inputs.clips, spec.inputs.tails
    return lambda vectors: _q_values(np.asarray(vectors), *how)


def _forward(
    vectors: np.ndarray,
    standard: np.ndarray,
    counts: np.ndarray,
    widths: np.ndarray,
    weights: np.ndarray,
    plain: bool,
    clips: bool,
    tails: int,
) -> np.ndarray:
    numbers = standard.shape[1]
    q = np.empty((len(vectors), widths[-1]), np.float32)
    x, y = np.empty(widths.max(), np.float32), np.empty(widths.max(), np.float32)
    for row in range(len(vectors)):
        x[numbers : widths[0]] = 0
        for i in range(numbers):
            scaled = (vectors[row, i] - standard[0, i]) * standard[1, i]
            x[i] = vectors[row, i] if plain else min(max(scaled, -FURTHEST), FURTHEST)
            if abs(scaled) > TAIL and not (plain or clips):
                excess = np.sign(scaled) * np.log(min(abs(scaled) / TAIL, LARGEST))
                x[i] = np.sign(scaled) * TAIL + excess / TAIL
                if tails:
                    x[numbers + i % tails] += excess
        for i in range(numbers, numbers + tails):
            x[i], x[i + tails] = TAIL * np.sin(x[i]), TAIL * (1 - np.cos(x[i]))
        start = numbers + 2 * tails
        for i in range(len(counts)):
            if 0 <= vectors[row, numbers + i] < counts[i]:
                x[start + int(vectors[row, numbers + i])] = 1
            start += counts[i]
        start = 0
        for layer in range(1, len(widths)):
            inputs, outputs = widths[layer - 1], widths[layer]
            _dense(x, inputs, weights[start:], y, outputs)
            start += (inputs + 1) * outputs
            if layer < len(widths) - 1:
                _activate(y, x, outputs, plain)
        for j in range(widths[-1]):
            q[row, j] = y[j]
    return q


def _dense_layer(
    x: np.ndarray, inputs: int, weights: np.ndarray, y: np.ndarray, outputs: int
) -> None:
    """`weights` begins with the layer's matrix, and then its bias."""
    layer = weights[: (inputs + 1) * outputs].reshape(inputs + 1, outputs)
    for j in range(outputs):
        y[j] = layer[inputs, j]
    whole = inputs - inputs % 4
    for i in range(0, whole, 4):  # four rows at a time, to load and store the sums less often
        a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
        if a or b or c or d:
            for j in range(outputs):
                y[j] += (
                    a * layer[i, j]
                    + b * layer[i + 1, j]
                    + c * layer[i + 2, j]
                    + d * layer[i + 3, j]
                )
    for i in range(whole, inputs):
        for j in range(outputs):
            y[j] += x[i] * layer[i, j]


def _norm_and_relu(y: np.ndarray, x: np.ndarray, size: int, plain: bool) -> None:
    mean, gain, squares = np.float32(0), np.float32(1), np.float32(0)
    if not plain:
        for j in range(size):
            mean += y[j]
        mean /= np.float32(size)
        for j in range(size):
            squares += (y[j] - mean) * (y[j] - mean)
        gain = np.float32(1 / np.sqrt(squares / size + NORM_EPSILON))
    for j in range(size):
        x[j] = max((y[j] - mean) * gain, np.float32(0))


_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}
_dense = compiled(_dense_layer, fastmath=_SUMS_IN_ANY_ORDER)
_activate = compiled(_norm_and_relu, fastmath=_SUMS_IN_ANY_ORDER)
_q_values = compiled(_forward)
