"""What a compiled learner is built from. Runs with one static config share compiled code."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from qlearn.deep import runtime
from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.rules import BUILT_IN, Rules
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings, PQNSettings

ROUND = 128  # steps, about
LONG_ROUND = 512
_PASS_NUMBERS = 2**18  # the inputs and activations of one pass over targets stay in the cache


@dataclass(frozen=True)
class StaticConfig:
    spec: NetworkSpec
    rules: Rules
    n_step: int
    traces: bool  # targets are lambda returns
    cut_returns: bool
    batch_size: int
    envs: int
    longest_hold: int
    novelty: bool
    clips_rewards: bool
    capacity: int  # of replay, in rows
    round_steps: int  # a whole number of vector steps
    longest_round: int  # in Python
    epochs: int = 0  # over each round's own steps, in place of replay and a target network
    double: bool = False
    prioritized: bool = False
    conservative: bool = False
    target_period: int | None = None
    sequence_length: int = 1
    burn_in: int = 0
    rows_per_step: int = 1  # of an environment with several agents
    summed: int = 1  # so many neighbouring rows are a team's, and have one value (VDN)
    imitates: bool = False  # rows hold a teacher's advice
    block_steps: int = 1  # above 1, the vector steps of a round in Python

    @classmethod
    def of(
        cls, settings: NetworkSettings, spec: NetworkSpec, rules: Rules, clips_rewards: bool
    ) -> "StaticConfig":
        envs = settings.envs
        make = functools.partial(
            cls,
            spec=spec,
            rules=rules,
            n_step=settings.n_step,
            traces=settings.trace_decay != 1,
            cut_returns=settings.cut_returns,
            batch_size=settings.batch_size,
            envs=envs,
            longest_hold=settings.longest_hold,
            novelty=settings.exploration == "novelty",
            clips_rewards=clips_rewards,
            imitates=bool(settings.imitation_steps),
        )
        if isinstance(settings, PQNSettings):
            steps = settings.rollout_length * envs
            # Room for a block, and for the rows around it that its targets and frames read.
            room = 2 * steps + settings.batch_size + (2 * spec.frames + settings.n_step + 3) * envs
            return make(
                capacity=room, round_steps=steps, longest_round=steps, epochs=settings.epochs
            )
        assert isinstance(settings, DQNSettings)
        most = min(settings.target_period or LONG_ROUND, settings.replay_size // 4)
        if isinstance(settings, DRQNSettings):
            make = functools.partial(
                make, sequence_length=settings.sequence_length, burn_in=settings.burn_in
            )
        longest = max(min(most, ROUND if spec.inputs.images else LONG_ROUND), envs)
        return make(
            capacity=-(-settings.replay_size // envs) * envs,
            round_steps=max(min(most, ROUND) // envs, 1) * envs,
            # Each step may end a truncated episode, and so take two rows.
            longest_round=2 * settings.block_steps * envs if settings.block_steps > 1 else longest,
            block_steps=settings.block_steps,
            double=settings.double,
            prioritized=settings.prioritized,
            conservative=bool(settings.conservatism),
            target_period=settings.target_period,
        )

    @property
    def identity(self) -> str | None:
        if self.spec.encoder or self.rules is not BUILT_IN:
            return None
        return repr((self, self.bfloat16))

    @property
    def bfloat16(self) -> bool:
        """Whether updates multiply in it."""
        return self.spec.has_costly_layers and runtime.multiplies_bfloat16()

    @property
    def lookback(self) -> int:
        """Rows before a sampled one that learning from it reads. A core needs the action before."""
        return self.burn_in + max(self.spec.frames - 1, bool(self.spec.memory_size))

    @property
    def pixels(self) -> int:
        """The numbers in an observation's stacked images, and in its rows' features."""
        inputs, first = self.spec.inputs, self.spec.hidden[0]
        rows = sum(part.rows * part.width(first) for part in inputs.lists)
        return sum(math.prod(image.shape) for image in inputs.images) * self.spec.frames + rows

    @property
    def is_small(self) -> bool:
        """Whether its operations are too small to be worth sharing among cores."""
        return not self.spec.inputs.images

    @property
    def batches_per_pass(self) -> int:
        """How many batches are gathered at once, and have their targets computed in one pass."""
        most = 2048 if self.spec.memory_size else 1024
        rows = min(most, _PASS_NUMBERS // (self.spec.dense_shapes[0][0] + self.pixels))
        return max(rows // (self.batch_size * self.sequence_length), 1)


class Hyperparameters(NamedTuple):
    """The numbers that can change without compiling again."""

    gamma: Array
    learning_rate: Array
    epsilon_start: Array
    epsilon_end: Array
    target_rate: Array
    trace_decay: Array
    conservatism: Array
    schedule_length: Array
    warmup: Array
    steps_per_update_start: Array
    steps_per_update_end: Array
    pull: Array  # see `Advice`

    @classmethod
    def of(cls, settings: NetworkSettings, schedule_length: int) -> "Hyperparameters":
        """A number that plays no part in this learner is zero."""
        values = vars(settings) | {"schedule_length": schedule_length}
        values["gamma"] = settings.target_gamma or settings.gamma
        numbers = (np.array(values.get(name) or 0, np.float32) for name in cls._fields)
        return jax.device_put(cls(*numbers))

    def with_pull(self, pull: float) -> "Hyperparameters":
        return self._replace(pull=jax.device_put(np.float32(pull)))
