"""What a compiled learner is built from. Runs with one static config share compiled code."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from qlearn.deep import defaults
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.rules import Rules
from qlearn.deep.settings import DQNSettings, DRQNSettings

ROUND = 128  # steps, about
LONG_ROUND = 512
_PASS_NUMBERS = 2**18  # the inputs and activations of one pass over targets stay in the cache


@dataclass(frozen=True)
class StaticConfig:
    spec: NetworkSpec
    rules: Rules
    double: bool
    prioritized: bool
    conservative: bool
    n_step: int
    traces: bool  # targets are lambda returns
    cut_returns: bool
    batch_size: int
    envs: int
    capacity: int  # of replay, in rows
    round_steps: int  # a whole number of vector steps
    longest_round: int  # in Python
    target_period: int | None
    longest_hold: int
    sequence_length: int
    burn_in: int
    clips_rewards: bool

    @classmethod
    def of(
        cls, settings: DQNSettings, spec: NetworkSpec, rules: Rules, clips_rewards: bool
    ) -> "StaticConfig":
        recurrent = isinstance(settings, DRQNSettings)
        most = min(settings.target_period or LONG_ROUND, settings.replay_size // 4)
        longest = ROUND if spec.inputs.images else LONG_ROUND
        return cls(
            spec=spec,
            rules=rules,
            double=settings.double,
            prioritized=settings.prioritized,
            conservative=bool(settings.conservatism),
            n_step=settings.n_step,
            traces=settings.trace_decay < 1,
            cut_returns=settings.cut_returns,
            batch_size=settings.batch_size,
            envs=settings.envs,
            capacity=-(-settings.replay_size // settings.envs) * settings.envs,
            round_steps=max(min(most, ROUND) // settings.envs, 1) * settings.envs,
            longest_round=max(min(most, longest), settings.envs),
            target_period=settings.target_period,
            longest_hold=settings.longest_hold,
            sequence_length=settings.sequence_length if recurrent else 1,
            burn_in=settings.burn_in if recurrent else 0,
            clips_rewards=clips_rewards,
        )

    @property
    def lookback(self) -> int:
        """Rows before a sampled one that learning from it reads. A core needs the action before."""
        return self.burn_in + max(self.spec.frames - 1, bool(self.spec.memory_size))

    @property
    def pixels(self) -> int:
        """The numbers in an observation's stacked images."""
        return sum(math.prod(image.shape) for image in self.spec.inputs.images) * self.spec.frames

    @property
    def is_small(self) -> bool:
        """Whether its operations are too small to be worth sharing among cores."""
        return not self.pixels

    @property
    def batches_per_pass(self) -> int:
        """How many batches are gathered at once, and have their targets computed in one pass."""
        rows = min(1024, _PASS_NUMBERS // (self.spec.dense_shapes[0][0] + self.pixels))
        return max(rows // (self.batch_size * self.sequence_length), 1)


class Hyperparameters(NamedTuple):
    """The numbers that can change without compiling again."""

    gamma: jax.Array
    learning_rate: jax.Array
    epsilon_start: jax.Array
    epsilon_end: jax.Array
    target_rate: jax.Array
    trace_decay: jax.Array
    conservatism: jax.Array
    schedule_length: jax.Array
    warmup: jax.Array
    steps_per_update: jax.Array

    @classmethod
    def of(cls, settings: DQNSettings, spec: NetworkSpec, length: int) -> "Hyperparameters":
        derived = {
            "conservatism": settings.conservatism or 0,
            "schedule_length": length,
            "warmup": defaults.warmup(settings, length),
            "steps_per_update": defaults.steps_per_update(settings, spec.inputs, length),
        }
        values = (derived[n] if n in derived else getattr(settings, n) for n in cls._fields)
        return jax.device_put(cls(*map(np.float32, values)))
