"""The head: what the last layer's numbers mean. It may be dueling, factored and quantile at once.

Its outputs have the axes (..., quantiles, width). Plain actions are one dimension, and a plain
value is one quantile. Whatever a policy needs takes NumPy's arrays as well as JAX's.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.layers import Array, Dense

COSINES = 12  # for each ordered dimension, at most
NO_OP_RISK = -5.0  # in log odds: under 1%, since one such action loses all that was to come
NO_OP_GAP = 0.01  # standard deviations of the values


@dataclass(frozen=True)
class Head:
    dimensions: tuple[int, ...]  # how many choices each has
    dueling: bool = False
    quantiles: int = 1
    advantage_learning: float = 0
    # With candidates, the last layer has this many advantages, and then one that is for the rows.
    extras: int | None = None
    ordered: tuple[bool, ...] = ()  # for each dimension, if any has amounts for its choices
    avoids_no_ops: bool = False

    @cached_property
    def width(self) -> int:
        return sum(self.dimensions)

    @cached_property
    def factored(self) -> bool:
        """Whether an action's value is the mean of its choices' values (Seyde et al., 2023)."""
        return len(self.dimensions) > 1

    @property
    def action_shape(self) -> tuple[int, ...]:
        return (len(self.dimensions),) if self.factored else ()

    @property
    def size(self) -> int:
        """Of the last layer."""
        return self.quantiles * self._columns

    @property
    def _columns(self) -> int:
        if self.extras is not None:
            return self.extras + 2
        return sum(count * terms for count, _, terms in self._groups) + self.dueling

    @cached_property
    def _groups(self) -> list[tuple[int, int, int]]:
        """Neighbouring dimensions that are alike: how many there are, how many choices each has,
        and how many of the last layer's numbers. An ordered one has fewer numbers than choices."""
        kinds = itertools.zip_longest(self.dimensions, self.ordered)
        return [
            (len([*alike]), size, min(size - 1, COSINES) if ordered else size)
            for (size, ordered), alike in itertools.groupby(kinds)
        ]

    @property
    def levels(self) -> np.ndarray:
        """The probability that the return is below each quantile."""
        return (np.arange(self.quantiles, dtype=np.float32) + 0.5) / self.quantiles

    def outputs(self, numbers: Array) -> Array:
        """From the last layer's numbers. This and `values` are linear."""
        numbers = numbers.reshape(*numbers.shape[:-1], self.quantiles, self._columns)
        if not self.dueling:
            return numbers
        advantages, value = numbers[..., :-1], numbers[..., -1:]
        if not (self.factored or self.ordered):
            return value + advantages - advantages.mean(axis=-1, keepdims=True)
        pieces, start = [], 0
        for count, size, terms in self._groups:
            own = advantages[..., start : start + count * terms].reshape(-1, terms)
            own = own @ _cosines(terms, size) if terms < size else own - own.mean(1, keepdims=True)
            pieces.append(own.reshape(*value.shape[:-1], count * size))
            start += count * terms
        return value + _library(numbers).concat(pieces, axis=-1)

    def with_rows(self, layer: Dense, context: Array, rows: Array, is_row: Array) -> jax.Array:
        """The outputs of a batch with candidates. `rows` has each one's features, and `is_row` an
        entry for each action."""
        assert self.extras is not None
        numbers = layer(context).reshape(len(context), self.quantiles, -1)
        own, value, width = numbers[..., : self.extras], numbers[..., -1:], is_row.shape[1]
        for_rows = Dense(*(x[..., self.extras :: self._columns] for x in layer))
        scores = for_rows(rows).swapaxes(1, 2)
        scores = jnp.pad(scores, ((0, 0), (0, 0), (0, width - rows.shape[1])))
        if not self.extras:
            return value + scores
        earlier = own[..., :1].repeat(max(width - self.extras, 0), axis=-1)
        return value + jnp.where(
            is_row[:, None], scores, jnp.concat([earlier, own], axis=-1)[..., -width:]
        )

    def values(self, outputs: Array) -> Array:
        """Q-values: (..., width)."""
        return outputs[..., 0, :] if self.quantiles == 1 else outputs.mean(axis=-2)

    def with_true_gaps(self, outputs: jax.Array) -> jax.Array:
        """Advantage learning (Baird, 1999; Bellemare et al., 2016) has the last layer exaggerate
        how much worse an action is than the best, so that its errors seldom reorder them. This
        takes that back. The usual TD error of the result is then advantage learning's own."""
        if not self.advantage_learning:
            return outputs
        values = self.values(outputs)
        if self.factored:
            gaps = self.by_dimension(values, -np.inf).max(axis=-1)[..., self._owners] - values
        else:
            gaps = values.max(axis=-1, keepdims=True) - values
        return outputs + jax.lax.stop_gradient(self.advantage_learning * gaps)[..., None, :]

    def without_no_ops(self, outputs: jax.Array, log_odds: jax.Array, std: Array) -> jax.Array:
        """A greedy policy would repeat an action that changes nothing for ever. So one that may,
        by its `log_odds`, is valued just below the best of the safer ones, if not lower."""
        values = self.values(outputs)
        is_safe = log_odds <= jnp.maximum(log_odds.min(axis=-1, keepdims=True) + 1, NO_OP_RISK)
        most = jnp.where(is_safe, values, -np.inf).max(axis=-1, keepdims=True) - NO_OP_GAP * std
        return outputs - jnp.where(is_safe, 0, jnp.maximum(values - most, 0))[..., None, :]

    def by_dimension(self, x: Array, fill: float) -> Array:
        """From (..., width) to (..., dimensions, choices), with `fill` after a short one's end."""
        sizes = np.array(self.dimensions)
        if sizes.min() == sizes.max():
            return x.reshape(*x.shape[:-1], len(sizes), sizes[0])
        exists = np.arange(sizes.max()) < sizes[:, None]
        if isinstance(x, np.ndarray):
            places = exists.cumsum().reshape(exists.shape) - 1
            return np.where(exists, x[..., places], x.dtype.type(fill))
        pieces, start = [], 0
        for count, size, _ in self._groups:  # XLA's gather along the last axis is far slower
            own = x[..., start : start + count * size].reshape(*x.shape[:-1], count, size)
            spare = [(0, 0)] * x.ndim + [(0, sizes.max() - size)]
            pieces.append(jnp.pad(own, spare, constant_values=fill))
            start += count * size
        return jnp.concat(pieces, axis=-2)

    def greedy(self, q: Array, legal: Array | None = None) -> Array:
        """The first best legal action."""
        if legal is not None:
            q = _library(q).where(legal, q, -np.inf)
        return (self.by_dimension(q, -np.inf) if self.factored else q).argmax(axis=-1)

    def one_hot(self, actions: Array, width: int | None = None) -> Array:
        """(..., width), true at each choice made. An action of -1 makes none."""
        if not self.factored:
            return actions[..., None] == np.arange(width or self.width, dtype=np.int32)
        pieces, start = [], 0
        for count, size, _ in self._groups:
            own = actions[..., start : start + count, None] == np.arange(size, dtype=np.int32)
            pieces.append(own.reshape(*actions.shape[:-1], count * size))
            start += count
        return _library(actions).concat(pieces, axis=-1)

    def chosen(self, outputs: Array, actions: Array) -> Array:
        """The actions' own outputs: (..., quantiles). No gradient reaches the others."""
        one_hot = self.one_hot(actions, outputs.shape[-1])
        taken = _library(outputs).where(one_hot[..., None, :], outputs, 0)
        return taken.sum(axis=-1) / len(self.dimensions)

    def loss(self, predicted: jax.Array, targets: jax.Array) -> jax.Array:
        """For each transition. Both have a last axis of quantiles, in standard deviations.

        The mean's TD error is squared and never clipped: clipping would learn the median, and so
        ignore rare disasters. Quantile regression alone would ignore them too.
        """
        squared = jnp.square(targets.mean(axis=-1) - predicted.mean(axis=-1)) / 2
        if self.quantiles == 1:
            return squared
        errors = targets[..., None, :] - predicted[..., :, None]
        return squared + (errors * (self.levels[:, None] - (errors < 0))).mean(axis=(-2, -1))

    def rescaled(self, layer: Dense, factor: Array, shift: Array) -> Dense:
        """The last layer whose outputs are `factor` times this one's, plus `shift`."""
        columns = np.arange(self.size) % self._columns
        adds_to_outputs = columns == self._columns - 1 if self.dueling else columns >= 0
        return Dense(factor * layer.weight, factor * layer.bias + shift * adds_to_outputs)

    @cached_property
    def _owners(self) -> np.ndarray:
        """The dimension of each output."""
        return np.repeat(np.arange(len(self.dimensions)), self.dimensions)


def _cosines(terms: int, size: int) -> np.ndarray:
    """A row for each term of an advantage over `size` amounts: half a wave, a whole one, and so on.
    Each has mean zero. Adam moves all weights about equally fast, so the smaller, finer terms are
    learned later than the coarse ones."""
    waves = np.arange(1, terms + 1)[:, None]
    return (np.cos(np.pi * waves * (np.arange(size) + 0.5) / size) / waves).astype(np.float32)


def _library(x: Array) -> ModuleType:
    return np if isinstance(x, np.ndarray) else jnp
