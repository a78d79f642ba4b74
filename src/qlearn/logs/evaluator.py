"""Scoring a learner on held-out episodes, to keep its best policy and to stop in time."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Assessment, Learner, Play, Policy
from qlearn.agent.position import Position
from qlearn.logs.judging.fqe import Value

_SCORINGS = 6  # in the length of the schedules
_MOST_MISSES = 2


class Score(NamedTuple):
    """A value, less what the decisions with no evidence might cost."""

    cautious: float = -math.inf
    error: float = 0
    mean: float = -math.inf
    unsupported: float = 1

    @classmethod
    def of(cls, value: Value, logged: Value) -> "Score":
        cautious = value.mean - value.slack / 2
        mean = value.mean if value.slack < math.inf else -math.inf
        return cls(cautious, value.over(logged).error, mean, value.unsupported)

    def beats(self, other: "Score") -> bool:
        """By more than luck would. Both come from the same episodes, so they share much of it."""
        noise = math.hypot(self.error, other.error) + 1e-9 * abs(self.cautious)
        # What an unsupported decision costs is a rough guess, which must not decide alone.
        has_cause = self.mean - noise > other.mean or self.unsupported < other.unsupported / 2
        return has_cause and self.cautious - noise > other.cautious


class HeldOutEvaluator:
    """A later policy takes over unless it is clearly worse than the best score so far. With no
    `judge` there are no held-out episodes, and the latest policy acts."""

    def __init__(
        self,
        learner: Learner,
        position: Position,
        saved: Policy,
        judge: Callable[[Policy], Score] | None,
        settled: Callable[[], bool],
    ) -> None:
        self._learner, self._position, self._saved = learner, position, saved
        self._judge, self._settled = judge, settled
        self.best: Policy | None = None
        self.kept_at = self._scored_at = self._misses = 0
        self._record = Score()

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        yield from ()  # nothing is played
        row.pop("epsilon", None)  # and nothing explored
        step, length = self._position.steps, self._position.schedule_length
        verdict = "stopped improving" if self._settled() else None
        due = (
            step >= self._scored_at + max(length, step) / _SCORINGS
            or self._scored_at < length <= step
        )
        if self._judge is None or not due:
            return Assessment({}, verdict)
        latest = self._learner.policy.copy()
        score, self._scored_at = self._judge(latest), step
        if self.best is not None and self._record.beats(score):
            self._misses += 1
        else:
            self.best, self.kept_at, self._misses = latest, step, 0
            self._record = max(self._record, score)
        if step >= length or (self._misses >= _MOST_MISSES and 2 * step > length):
            verdict = "stopped improving" if self._misses else "finished its updates"
        return Assessment({"score": score.mean} if score.mean > -math.inf else {}, verdict)

    @property
    def acting(self) -> tuple[Policy, int]:
        """The policy that acts, and the step that the run stands at."""
        return self.best or self._learner.policy, self._position.steps

    def forget_scores(self) -> None:
        """A run learns on only from the log that it began with, so its scores still hold."""

    def arrays(self) -> Arrays:
        steps = np.array([self.kept_at, self._scored_at, self._misses])
        return {"steps": steps, "record": np.array(self._record, float)}

    def restore(self, arrays: Arrays) -> None:
        self.kept_at, self._scored_at, self._misses = arrays["steps"].tolist()
        self._record = Score(*arrays["record"].tolist())
        self.best = self._saved if self.kept_at else None
