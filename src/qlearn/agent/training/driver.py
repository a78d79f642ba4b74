"""Driving one run's loop: chunks of steps, and between them progress, checkpoints and Ctrl-C."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

from qlearn.agent import interrupts, progress
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.parts import Play
from qlearn.agent.training.loop import Advance, Loop, Training
from qlearn.errors import DivergedError

_CHUNK_SECONDS = 0.15
_SHORTEST_SAVE_GAP = 2.0
_SAVE_SHARE = 0.02  # which leaves room under 5% for the save at the end
_USUAL_DISK = 5e8  # bytes a second; assumed until a save has been timed

Result = TypeVar("Result")


class Saver:
    """Saves as often as it can while saving stays a small share of the run's time.

    Each save is paid for by the wait after it. Waiting until the next one is affordable would
    never end while replay grows faster than that share of the disk's speed.
    """

    def __init__(self, save: Callable[[], None] | None, size: Callable[[], int]) -> None:
        self._save, self._size = save, size
        self.failed = False
        self._wait_after(size() / _USUAL_DISK if save else 0)

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def save(self) -> None:
        start = time.perf_counter()
        if self._save:
            progress.note(f"saving {self._size() / 1e6:,.1f} MB")
            self.failed = True
            self._save()
            self.failed = False
        self._wait_after(time.perf_counter() - start)

    def _wait_after(self, cost: float) -> None:
        self._due = time.perf_counter() + max(_SHORTEST_SAVE_GAP, cost / _SAVE_SHARE)


def drive(training: Training, loop: Loop, saver: Saver, show: Callable[[int, str], None]) -> None:
    """Answer the loop's requests until it ends, and save."""
    chunk, rate = training.plan.stride, 0.0  # steps, and steps a second

    def save() -> None:
        training.learner.require_finite()
        saver.save()

    def advance(request: Advance) -> None:
        nonlocal chunk, rate
        interrupts.check()
        if saver.is_due:
            save()
        seconds = min(_CHUNK_SECONDS, training.budget.seconds_left / 2)
        chunk = training.plan.round_up(max(1, int(min(rate * seconds, 4 * chunk, 2**30))))
        count, start = min(chunk, request.steps), time.perf_counter()
        training.source.advance(count)
        rate = count / max(time.perf_counter() - start, 1e-6)
        show(training.position.steps, _latest_score(training))

    try:
        answer(loop, advance)
    except (interrupts.Interrupted, Exception) as error:
        # An environment's failure leaves the learner sound, so its work is kept.
        if not isinstance(error, DivergedError) and not saver.failed:
            save()
        raise
    save()


def answer(
    requests: Generator[Advance | Play, Evaluation | None, Result],
    advance: Callable[[Advance], None] = lambda request: None,
) -> Result:
    reply: Evaluation | None = None
    with closing(requests):
        while True:
            try:
                request = requests.send(reply)
            except StopIteration as end:
                return end.value
            if isinstance(request, Play):
                reply = request.rollouts.play(
                    request.policy, request.episodes, request.seed, request.cap
                )
            else:
                reply = None
                advance(request)


def _latest_score(training: Training) -> str:
    row = training.metrics[-1] if training.metrics else {}
    for name in ("score", "policy_value", "train_return"):
        if name in row:
            return f"{name.replace('_', ' ')} {row[name]:.4g}"
    return ""
