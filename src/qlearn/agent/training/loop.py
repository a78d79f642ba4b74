"""The one training loop. It yields requests, so one caller can drive one run and another many."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

from qlearn.agent.episodes import EpisodeLog, asks_to_stop
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Evaluator, Learner, Play, Source
from qlearn.agent.position import Plan, Position
from qlearn.agent.scoring.budget import Budget
from qlearn.agent.settings import Settings
from qlearn.agent.training.first_steps import Recorder

Callback = Callable[[Row], object]
_LEVELLED_RUN = 1.5  # how much longer a run is than when its score levelled off
_ALWAYS_AHEAD = 25_000  # steps


class Advance(NamedTuple):
    """A request to advance the source by this many steps, or by any part of them."""

    steps: int


Loop = Generator[Advance | Play, Evaluation | None, None]


@dataclass
class Training:
    """The parts of a run, put together."""

    learner: Learner
    source: Source
    evaluator: Evaluator
    settings: Settings
    plan: Plan
    position: Position
    episode_log: EpisodeLog
    metrics: list[Row]
    budget: Budget
    stale: bool = False  # whether the task may have changed since the last evaluation
    is_running: bool = False  # then callbacks may use the agent, but its parts must stay
    recorder: Recorder | None = None  # until the recipe is final
    finish_recipe: Callable[[], None] = lambda: None  # which may replace the parts
    drop_teacher: Callable[[], None] = lambda: None  # which may replace the source

    def __post_init__(self) -> None:
        self.start_stopwatch()

    def start_stopwatch(self) -> None:
        """Time between calls of `learn` isn't counted."""
        before = (
            self.metrics[-1].get("seconds", 0) if self.metrics else self.budget.checking_seconds
        )
        self._began, self.budget.deadline = time.perf_counter() - before, math.inf

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def run(self, goal: int | None, callback: Callback | None, further: bool = False) -> Loop:
        """Advance to step `goal`, or until the settings or, with no length, the evaluator end the
        run. One that is taken `further` goes past any end that it has already reached."""
        at, settings, log = self.position, self.settings, self.episode_log
        self.start_stopwatch()
        episodes, seconds = settings.episodes or math.inf, settings.seconds or math.inf
        if further:
            episodes = episodes if log.count < episodes else math.inf
            seconds = seconds if self.seconds < seconds else math.inf
            at.stopped = None
        open_ended = goal is None and episodes == seconds == math.inf
        log.limit, self.budget.deadline = episodes, self._began + seconds
        while not at.stopped:
            self.review_first_steps()
            if log.count >= episodes:
                at.stopped = "played its episodes"
            elif self.seconds >= seconds:
                at.stopped = "used its time"
            done = log.is_full or (goal is not None and at.steps >= goal)
            unmeasured = not self.metrics or self.metrics[-1]["steps"] < at.steps
            closing = unmeasured and (at.stopped or (done and self.stale))
            if at.steps >= at.evaluate_at or closing:
                verdict = yield from self.evaluate(open_ended)
                if open_ended and at.steps >= self.plan.cap:
                    verdict = verdict or "reached the cap"
                at.stopped = verdict or at.stopped
                if not at.pull:
                    self.drop_teacher()
                if callback and asks_to_stop(callback(dict(self.metrics[-1]))):
                    return
            if done or at.stopped:
                return
            if self.seconds < seconds:  # unless the evaluation used up the time
                until = min(at.evaluate_at, goal or at.evaluate_at, at.facts_at or at.evaluate_at)
                yield Advance(until - at.steps)

    def review_first_steps(self) -> None:
        if 0 < self.position.facts_at <= self.position.steps:
            self.finish_recipe()

    def forget_experience(self) -> None:
        """The task has changed. Any first steps that are still wanted begin again too."""
        self.learner.forget_experience()
        if self.recorder:
            self.recorder.forget()
            self.position.facts_at += self.position.steps

    def lengthen_schedule(self) -> None:
        """Nobody knows how many calls will follow. With the schedules' end always equally far
        ahead, the learning rate falls as one over the steps, which suits any length."""
        at = self.position
        at.open_schedule, at.schedule_length = True, at.steps + _ALWAYS_AHEAD
        self.learner.set_schedule(at.schedule_length)

    def evaluate(self, may_stop: bool = False) -> Generator[Play, Evaluation | None, str | None]:
        """Add a row of metrics. Returns the reason to stop, if there is one."""
        at = self.position
        if self.metrics and self.metrics[-1]["steps"] == at.steps:
            row = self.metrics.pop()  # of an evaluation that was interrupted
        else:
            row = {"steps": at.steps, "seconds": 0.0} | self.learner.metrics()
            row |= self.episode_log.metrics()
        try:
            found = yield from self.evaluator.assess(row, may_stop)  # type: ignore[misc]
            row |= found.row
        finally:
            self.metrics.append(row | {"seconds": round(self.seconds, 3)})
        self.stale = False
        if at.open_schedule:
            self.lengthen_schedule()
        length = self._foreseen_length() or at.schedule_length
        if may_stop and found.levelled and not at.levelled:
            # The falling learning rate and epsilon still have their last gain to bring.
            at.levelled, length = True, min(length, int(_LEVELLED_RUN * at.steps))
        if length != at.schedule_length:
            at.schedule_length = length
            self.learner.set_schedule(length)
        at.evaluate_at = self.plan.next_evaluation(at.steps, length)
        if found.reached_target and not at.reached_target:
            at.reached_target = True
            return "reached the target score"
        if may_stop and at.levelled and at.steps >= length:
            return found.verdict or "stopped improving"
        return found.verdict if may_stop else None

    def _foreseen_length(self) -> int | None:
        """Where `episodes` or `seconds` ends the run, the schedules follow the share used."""
        settings, steps = self.settings, self.position.steps
        if not (settings.episodes or settings.seconds):
            return None
        done = max(
            max(self.episode_log.count, 1) / (settings.episodes or math.inf),
            self.seconds / (settings.seconds or math.inf),
        )
        return min(max(1, int(steps / done)), settings.steps or 2**52)
