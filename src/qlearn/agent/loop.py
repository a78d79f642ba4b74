"""The one training loop. A learner advances by a bounded chunk; all else happens between."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qlearn.agent import interrupts, progress
from qlearn.agent.metrics import Row
from qlearn.errors import DivergedError

if TYPE_CHECKING:
    from qlearn.agent.agent import Agent

Callback = Callable[[Row], Any]

_CHUNK_SECONDS = 0.15
_SHORTEST_SAVE_GAP = 2.0
_SAVE_SHARE = 0.02  # which leaves room under 5% for the save at the end
_USUAL_DISK = 5e8  # bytes a second; assumed until a save has been timed


@dataclass(frozen=True)
class Plan:
    """What a learner asks of the loop. All in environment steps."""

    stride: int  # steps come in multiples of this
    usual_span: int  # of the schedules, in a run with no length
    cap: int  # where such a run ends at the latest
    first_review: int


@dataclass
class Position:
    """Where a run stands."""

    steps: int = 0
    span: int = 0  # of the schedules; 0 until learning begins
    goal: int = 0  # of the latest request for a number of steps
    review_at: int = 0
    stopped: str | None = None  # why a run with no length ended


def round_up(steps: int, stride: int) -> int:
    return -(-steps // stride) * stride


def next_review(step: int, span: int, plan: Plan) -> int:
    """Reviews are dense at first and thin out. They depend on the step alone, so results don't
    depend on where chunks, saves or stops fall."""
    widest = span // 40 if step < span else step // 16
    gap = max(min(step // 4, widest), min(plan.first_review, max(span // 4, 1)))
    return round_up(min(step + gap, span) if step < span else step + gap, plan.stride)


def learn(agent: "Agent", goal: int | None, callback: Callback | None) -> None:
    """Advance to step `goal`, or with none until the learner says that it is done."""
    folder = agent.folder
    title = f"{type(agent).__name__} on {agent.task.name}"
    with (
        interrupts.deferred(),
        folder.held() if folder else nullcontext(),
        progress.bar(title, goal) as show,
    ):
        saver = _Saver(agent, show)
        try:
            _advance(agent, goal, callback, show, saver)
        except (interrupts.Interrupted, Exception) as error:
            # An environment's failure leaves the learner sound, so its work is kept.
            if not isinstance(error, DivergedError) and not saver.failed:
                saver.save()
            raise
        saver.save()


def _advance(
    agent: "Agent",
    goal: int | None,
    callback: Callback | None,
    show: Callable[[int, str], None],
    saver: "_Saver",
) -> None:
    at, plan = agent.position, agent.plan
    chunk = plan.stride
    began = time.perf_counter() - (agent.metrics[-1].get("seconds", 0) if agent.metrics else 0)
    note = ""
    while True:
        if at.steps >= at.review_at:
            row, verdict = agent._review(may_stop=goal is None)
            seconds = round(time.perf_counter() - began, 3)
            row = {"steps": at.steps, "seconds": seconds} | row
            agent.metrics.append(row)
            at.review_at = next_review(at.steps, at.span, plan)
            if goal is None:
                at.stopped = verdict or ("reached the cap" if at.steps >= plan.cap else None)
            shown = [name for name in ("score", "policy_value", "train_return") if name in row]
            note = f"{shown[0].replace('_', ' ')} {row[shown[0]]:.4g}" if shown else note
            answer = callback(dict(row)) if callback else None
            if answer is True or answer is np.True_:  # and not, say, what `file.write` returns
                return
        if at.stopped or (goal is not None and at.steps >= goal):
            return
        interrupts.check()
        saver.save_if_due()
        count = min(chunk, at.review_at - at.steps, (goal or at.review_at) - at.steps)
        start = time.perf_counter()
        agent._advance(count)
        fitting = count * _CHUNK_SECONDS / max(time.perf_counter() - start, 1e-6)
        chunk = round_up(max(1, int(min(fitting, 4 * chunk, 2**30))), plan.stride)
        show(at.steps, note)


class _Saver:
    """Saves as often as it can while saving stays a small share of the run's time.

    Each save is paid for by the wait after it. Waiting until the next one is affordable would
    never end while replay grows faster than that share of the disk's speed.
    """

    def __init__(self, agent: "Agent", show: Callable[[int, str], None]) -> None:
        self._agent, self._show = agent, show
        self.failed = False
        self._wait_after(agent._checkpoint_size() / _USUAL_DISK if agent.folder else 0)

    def save_if_due(self) -> None:
        if time.perf_counter() >= self._due:
            self.save()

    def save(self) -> None:
        agent = self._agent
        agent._require_sound()
        if agent.folder is None:
            return
        self._show(agent.steps, f"saving {agent._checkpoint_size() / 1e6:,.1f} MB")
        start, self.failed = time.perf_counter(), True
        agent.save(agent.folder.path)
        self.failed = False
        self._wait_after(time.perf_counter() - start)

    def _wait_after(self, cost: float) -> None:
        self._due = time.perf_counter() + max(_SHORTEST_SAVE_GAP, cost / _SAVE_SHARE)
