"""SBX's DQN: Stable-Baselines3's interface over JAX."""

from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import jax
import torch
from flax import linen as nn
from harness.timing import Work, serve
from sbx import DQN

from peers.sb3 import ZOO_STEPS, at_equal_work, model_rate, zoo_model


class Network(nn.Module):
    """Stands in for SBX's network, which takes the first size given for both of its layers."""

    hidden: tuple[int, ...]
    n_actions: int
    n_units: int
    activation_fn: Callable[[jax.Array], jax.Array]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for size in self.hidden:
            x = self.activation_fn(nn.Dense(size)(x))
        return nn.Dense(self.n_actions)(x)


def rate(task: str, work: Work) -> float:
    with patch("sbx.dqn.policies.QNetwork", partial(Network, work.hidden)):
        model = at_equal_work(DQN, task, work)
    return model_rate(model)


def zoo_run() -> None:
    zoo_model(DQN).learn(ZOO_STEPS["CartPole-v1"])


if __name__ == "__main__":
    torch.set_num_threads(1)  # PyTorch only holds its batches; leave the cores to JAX.
    serve(rate, zoo_run)
