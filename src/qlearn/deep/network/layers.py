"""Layers that work on whole batches. NumPy draws their first weights, so nothing compiles."""

from types import ModuleType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

Array = np.ndarray | jax.Array
NORM_EPSILON = 1e-5


class Dense(NamedTuple):
    weight: Array
    bias: Array

    @classmethod
    def new(cls, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1) -> Self:
        bound = np.float32(gain / np.sqrt(inputs))
        weight = bound * (2 * rng.random((inputs, outputs), np.float32) - 1)
        return cls(weight, bound * (2 * rng.random(outputs, np.float32) - 1))

    def __call__(self, x: Array) -> jax.Array:
        # A plain matrix product is the CPU's fastest, whatever the leading axes.
        flat = _product(x.reshape(-1, x.shape[-1]), self.weight) + self.bias
        return flat.reshape(*x.shape[:-1], len(self.bias))

    def in_bfloat16(self) -> Self:
        return self._replace(weight=self.weight.astype(jnp.bfloat16))


def _product(x: Array, weight: Array) -> jax.Array:
    """In the weight's precision."""
    return jnp.matmul(x.astype(weight.dtype), weight).astype(jnp.float32)


def layer_norm(x: jax.Array) -> jax.Array:
    """With no learned gain: the next layer has one."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + NORM_EPSILON)


def fold(images: Array, block: int, xp: ModuleType) -> Array:
    """Move each square of `block` pixels into the channels, padding so that no edge is lost.

    A strided convolution begins with this. A large image is stored so, since doing it to a
    replayed batch of bytes would take longer than the convolution itself.
    """
    if block == 1:
        return images
    batch, height, width, channels = images.shape
    rows, columns = -(-height // block), -(-width // block)
    if (rows * block, columns * block) != (height, width):
        spare = (0, rows * block - height), (0, columns * block - width)
        images = xp.pad(images, ((0, 0), *spare, (0, 0)))
    images = images.reshape(batch, rows, block, columns, block * channels).transpose(0, 1, 3, 2, 4)
    return images.reshape(batch, rows, columns, block * block * channels)


class Convolution(NamedTuple):
    """Slices and one matrix product: inside a compiled loop, `lax.conv` is up to 20 times slower
    on the CPU. Its weights are a `Dense` layer on a folded patch."""

    filters: int
    kernel: int  # a whole number of strides
    stride: int

    def new(self, channels: int, rng: np.random.Generator) -> Dense:
        dense = Dense.new(channels * self.kernel**2, self.filters, rng)
        return dense._replace(bias=np.zeros_like(dense.bias))  # an empty patch gives no features

    def side_after(self, side: int) -> int:
        return -(-side // self.stride) - self.kernel // self.stride + 1

    def __call__(self, dense: Dense, x: Array) -> jax.Array:
        high, wide = map(self.side_after, x.shape[1:3])
        # Folding leaves few slices, all of them dense.
        x = fold(x.astype(dense.weight.dtype), self.stride, jnp)
        reach = range(self.kernel // self.stride)
        shifts = [np.s_[:, i : i + high, j : j + wide] for i in reach for j in reach]
        if wide <= 16 and self.stride == 1 and x.shape[-1] < 64:
            # With few channels, copying patches takes longer than multiplying whole rows by a
            # banded matrix, though most of that is zeros.
            kernel = dense.weight.reshape(self.kernel, self.kernel, -1, self.filters)
            band = [
                jnp.pad(kernel, ((0, 0), (j, wide - 1 - j), (0, 0), (0, 0))) for j in range(wide)
            ]
            weight = jnp.stack(band, axis=3).reshape(-1, wide * self.filters)
            rows = jnp.stack([x[:, i : i + self.kernel] for i in range(high)], axis=1)
            cells = _product(rows.reshape(-1, len(weight)), weight)
            return cells.reshape(len(x), high, wide, self.filters) + dense.bias
        if high * wide < 256:
            return dense(jnp.concat([x[shift] for shift in shifts], axis=-1))
        # So many patches would overflow the cache; shifting the products instead copies less.
        flat, total = x.reshape(-1, x.shape[-1]), jnp.asarray(dense.bias)
        for weight, shift in zip(jnp.split(dense.weight, len(shifts)), shifts, strict=True):
            total += _product(flat, weight).reshape(*x.shape[:3], self.filters)[shift]
        return total


class GRU(NamedTuple):
    from_input: Dense
    from_memory: Dense

    @classmethod
    def new(cls, inputs: int, size: int, rng: np.random.Generator) -> Self:
        from_input = Dense.new(inputs, 3 * size, rng)
        # Units begin by keeping their contents for from 1 to 50 steps (Tallec and Ollivier, 2018),
        # so that gradients reach old cues from the first update.
        keeping = np.log(np.geomspace(0.2, 50, size, dtype=np.float32))
        bias = np.concatenate([keeping, from_input.bias[size:]])
        return cls(from_input._replace(bias=bias), Dense.new(size, 3 * size, rng))

    def __call__(self, memory: Array, x: jax.Array, first: Array) -> jax.Array:
        """The memory after each step of `x`, which is (time, batch, inputs). It is cleared before
        each step that is an episode's `first`."""

        def step(memory: Array, now: tuple[Array, Array]) -> tuple[jax.Array, jax.Array]:
            projected, first = now
            memory = jnp.where(first[:, None], 0, memory)
            new, old = (jnp.split(y, 3, axis=1) for y in (projected, self.from_memory(memory)))
            keep, recall = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
            # Fused with what follows, the gates aren't vectorised, and take ten times as long.
            keep, recall = jax.lax.optimization_barrier((keep, recall))
            after: jax.Array = keep * memory + (1 - keep) * jnp.tanh(new[2] + recall * old[2])
            return after, after

        projected = self.from_input(x)
        if len(x) == 1:
            return step(memory, (projected[0], first[0]))[0][None]
        return jax.lax.scan(step, memory, (projected, first))[1]
