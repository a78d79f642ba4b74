"""Layers that work on whole batches. NumPy draws their first weights, so nothing compiles."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network.inputs import Image, fold


class Dense(eqx.Module):
    weight: Any
    bias: Any

    def __init__(
        self, inputs: int, outputs: int, rng: np.random.Generator, size: float = 1
    ) -> None:
        bound = np.float32(size / np.sqrt(inputs))
        self.weight = bound * (2 * rng.random((inputs, outputs), np.float32) - 1)
        self.bias = bound * (2 * rng.random(outputs, np.float32) - 1)

    def __call__(self, x: jax.Array) -> jax.Array:
        # A plain matrix product is the CPU's fastest, whatever the leading axes.
        flat = _product(x.reshape(-1, x.shape[-1]), self.weight) + self.bias
        return flat.reshape(*x.shape[:-1], -1)


def _product(x: jax.Array, weight: jax.Array) -> jax.Array:
    """In the weight's precision, which `network.narrowed` may have lowered."""
    return (x.astype(weight.dtype) @ weight).astype(jnp.float32)


def layer_norm(x: jax.Array) -> jax.Array:
    """With no learned gain: the next layer has one."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


class Convolution(eqx.Module):
    """Slices and one matrix product: inside a compiled loop, `lax.conv` is up to 20 times slower
    on the CPU. The kernel is a whole number of strides wide."""

    dense: Dense
    kernel: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(
        self, channels: int, filters: int, kernel: int, stride: int, rng: np.random.Generator
    ) -> None:
        self.dense = Dense(channels * kernel**2, filters, rng)
        self.dense.bias[:] = 0  # an empty patch then gives no features
        self.kernel, self.stride = kernel, stride

    def __call__(self, x: jax.Array) -> jax.Array:
        # Folding leaves few slices, all of them dense.
        x = fold(x.astype(self.dense.weight.dtype), self.stride, jnp)
        (batch, rows, columns, _), reach = x.shape, self.kernel // self.stride
        high, wide = rows - reach + 1, columns - reach + 1
        shifts = [np.s_[:, i : i + high, j : j + wide] for i in range(reach) for j in range(reach)]
        if high * wide < 256:
            return self.dense(jnp.concat([x[shift] for shift in shifts], axis=-1))
        # So many patches would overflow the cache; shifting the products instead copies less.
        flat, weights = x.reshape(-1, x.shape[-1]), jnp.split(self.dense.weight, len(shifts))
        products = [_product(flat, weight).reshape(batch, rows, columns, -1) for weight in weights]
        return sum((p[shift] for p, shift in zip(products, shifts, strict=True)), self.dense.bias)


def convolutions(
    image: Image, frames: int, rng: np.random.Generator
) -> tuple[list[Convolution], int]:
    """An encoder sized to an image, and how many features it gives. From 48 pixels a side it is
    the network of Mnih et al. (2015), with more strides for more than about 110."""
    height, width, channels = *image.shape[:2], image.shape[2] * frames
    layers: list[Convolution] = []

    def add(filters: int, kernel: int, stride: int) -> None:
        nonlocal height, width, channels
        layers.append(Convolution(channels, filters, kernel, stride, rng))
        height, width = (-(-side // stride) - kernel // stride + 1 for side in (height, width))
        channels = filters

    large = image.block > 1
    if large:
        add(32, 2, 1)  # 8 by 8 with a stride of 4, on the folded image
    while min(height, width) > 12 or (large and len(layers) == 1):
        add(64 if large else 16 * (len(layers) + 1), 4, 2)
    if large or not layers:
        add(64 if large else 16, 3, 1)
    return layers, height * width * channels


class GRU(eqx.Module):
    from_input: Dense
    from_memory: Dense

    def __init__(self, inputs: int, size: int, rng: np.random.Generator) -> None:
        self.from_input = Dense(inputs, 3 * size, rng)
        self.from_memory = Dense(size, 3 * size, rng)
        # Units begin by keeping their contents for from 1 to 50 steps (Tallec and Ollivier, 2018),
        # so that gradients reach old cues from the first update.
        self.from_input.bias[:size] = np.log(np.geomspace(0.2, 50, size))

    def __call__(self, memory: jax.Array, x: jax.Array, first: jax.Array) -> jax.Array:
        """The memory after each step of `x`, which is (time, batch, inputs). It is cleared before
        each step that is an episode's `first`."""

        def step(
            memory: jax.Array, now: tuple[jax.Array, jax.Array]
        ) -> tuple[jax.Array, jax.Array]:
            memory = jnp.where(now[1][:, None], 0, memory)
            new, old = jnp.split(now[0], 3, axis=1), jnp.split(self.from_memory(memory), 3, axis=1)
            keep, recall = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
            memory = keep * memory + (1 - keep) * jnp.tanh(new[2] + recall * old[2])
            return memory, memory

        projected = self.from_input(x)
        if len(x) == 1:
            return step(memory, (projected[0], first[0]))[0][None]
        return jax.lax.scan(step, memory, (projected, first))[1]
