"""What a compiled learner is built from. Runs with one static config share compiled code."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qlearn.deep import defaults
from qlearn.deep.network.inputs import Inputs
from qlearn.tasks.task import Task


@dataclass(frozen=True, eq=False)
class OwnEncoder:
    """A user's Equinox module, compared by identity because its arrays can't be hashed."""

    module: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnEncoder) and other.module is self.module

    def __hash__(self) -> int:
        return id(self.module)


@dataclass(frozen=True)
class NetworkSpec:
    """All that acting depends on."""

    inputs: Inputs
    actions: int
    hidden: tuple[int, ...]
    dueling: bool
    frames: int
    memory_size: int  # 0 for no recurrent core
    plain: bool  # no scaling and no LayerNorm
    encoder: OwnEncoder | None
    narrow: bool = False  # see `network.narrowed`; only updates set it


@dataclass(frozen=True)
class StaticConfig:
    shape: NetworkSpec
    double: bool
    prioritized: bool
    n_step: int
    cut_returns: bool
    batch_size: int
    envs: int
    length: int  # of each environment's ring in replay
    target_period: int | None
    longest_hold: int
    sequence_length: int
    burn_in: int
    clips_rewards: bool

    @classmethod
    def of(cls, settings: Any, task: Task, encoder: OwnEncoder | None) -> "StaticConfig":
        shape = NetworkSpec(
            inputs=Inputs.of(task.leaves, settings.channels, folds=encoder is None),
            actions=task.actions.count,
            hidden=settings.hidden,
            dueling=settings.dueling,
            frames=settings.frames,
            memory_size=getattr(settings, "memory_size", 0),
            plain=settings.textbook,
            encoder=encoder,
        )
        return cls(
            shape=shape,
            double=settings.double,
            prioritized=settings.prioritized,
            n_step=settings.n_step,
            cut_returns=settings.cut_returns,
            batch_size=settings.batch_size,
            envs=settings.envs,
            length=-(-settings.replay_size // settings.envs),
            target_period=settings.target_period,
            longest_hold=settings.longest_hold,
            sequence_length=getattr(settings, "sequence_length", 1),
            burn_in=getattr(settings, "burn_in", 0),
            clips_rewards=task.clips_rewards,
        )

    @property
    def lookback(self) -> int:
        """Rows before a sampled one that learning from it reads."""
        return self.burn_in + self.shape.frames - 1


class Hyperparameters(NamedTuple):
    """The numbers that can change without compiling again. They travel as one array."""

    gamma: Any
    learning_rate: Any
    epsilon_start: Any
    epsilon_end: Any
    target_rate: Any
    span: Any  # in ticks: one step of every environment
    warmup: Any  # in ticks
    steps_per_update: Any

    @classmethod
    def pack(cls, settings: Any, inputs: Inputs, span: int) -> np.ndarray:
        chosen = {name: getattr(settings, name) for name in cls._fields[:5]}
        knobs = cls(
            **chosen,
            span=span / settings.envs,
            warmup=defaults.warmup(settings, span) / settings.envs,
            steps_per_update=defaults.steps_per_update(settings, inputs, span),
        )
        return np.array(knobs, np.float32)
