"""A log as a network's source: all of it goes into replay, and rounds collect nothing."""

from typing import Any

import numpy as np

from qlearn.agent.position import Position
from qlearn.agent.settings import Settings
from qlearn.agent.training.log import LogSource, Transitions
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.learning.replay import Rows


class ReplaySource(LogSource):
    def __init__(
        self, learner: NetworkLearner, log: Transitions, settings: Settings, position: Position
    ) -> None:
        self._learner, self._settings, self._position = learner, settings, position
        spec, count = learner.config.spec, len(log.reward)
        everything = np.broadcast_to(True, (count, spec.head.width))
        columns: dict[str, Any] = {  # NumPy's arrays, where a round has JAX's
            "legal": everything if log.legal is None else log.legal,
            "action": log.action,
            "reward": log.reward.astype(np.float32),
            "discount": (~log.terminated).astype(np.float32),
            "explored": np.zeros(count, bool),
            "first": np.append(True, (log.terminated | ~log.is_step)[:-1]),
            "is_step": log.is_step,
        }
        for some in log.blocks():
            block = {name: column[some] for name, column in columns.items()}
            learner.load(Rows(observation=spec.inputs.encode(log.leaves(some)), core=None, **block))

    def advance(self, steps: int) -> None:
        at = self._position
        at.steps += steps
        # A part of a round is learned only where the run asks, so that chunks change no result.
        self._learner.fit(at.steps, at.steps in (at.evaluate_at, at.goal, self._settings.steps))
