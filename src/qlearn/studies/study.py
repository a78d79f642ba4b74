"""A study under way: runs trials, wherever they run, and never the same one twice."""

import itertools
import numbers
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from qlearn import learners
from qlearn.agent import interrupts, progress
from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError
from qlearn.studies import payload as payloads
from qlearn.studies.cluster import Cluster
from qlearn.studies.folder import StudyFolder
from qlearn.studies.local import Local
from qlearn.studies.trial import Outcome, Trial
from qlearn.tasks.task import Task

MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Subject:
    """What is studied: a task, and the user's own parts that every trial gets."""

    task: Task
    eval_task: Task | None
    encoder: Any
    by_name: bool  # so that the same words mean the same task

    @classmethod
    def of(cls, task: Any, task_args: Any, eval_task: Any, encoder: Any) -> "Subject":
        opened = Task.open(task, task_args)
        second = None if eval_task is None else Task.open(eval_task)
        opened.require_same_spaces((second or opened).description)
        by_name = isinstance(task, str | os.PathLike) and encoder is None
        return cls(opened, second, encoder, by_name)

    def choose(self, names: Iterable[str]) -> str:
        """The learner, given the names of the settings in play."""
        extra = [] if self.encoder is None else ["encoder"]
        return learners.choose(self.task, dict.fromkeys([*names, *extra]))[0]

    def identity(self) -> dict[str, Any]:
        return {
            "task": payloads.identity(self.task),
            "eval_task": self.eval_task and payloads.identity(self.eval_task),
            "encoder": self.encoder and type(self.encoder).__name__,
        }


class Study:
    def __init__(self, subject: Subject, folder: StudyFolder, runner: Local | Cluster) -> None:
        self.subject, self.folder, self._runner = subject, folder, runner

    def run(self, trials: list[Trial], title: str) -> list[Outcome]:
        """An outcome for each trial, in their order."""
        runner = self._runner
        known = {t.name: outcome for t in trials if (outcome := self.folder.outcome(t))}
        left = [trial for trial in trials if trial.name not in known]
        running: dict[Future, Trial] = {}
        failed = 0
        with interrupts.deferred(), progress.bar(title, len(trials), "trials") as show:
            show(len(known), "")
            self._learn_together(left)
            waiting = iter(left)
            while len(known) < len(trials):
                for trial in itertools.islice(waiting, runner.capacity - len(running)):
                    running[runner.submit(trial, self.folder.path / trial.name)] = trial
                for future in _some_done(running):
                    trial = running.pop(future)
                    outcome = known[trial.name] = runner.outcome(future)
                    self.folder.record(trial, outcome)
                    failed += bool(outcome.error)
                    show(len(known), f"{failed:,} failed" if failed else "")
        return [known[trial.name] for trial in trials]

    def _learn_together(self, trials: list[Trial]) -> None:
        runner = self._runner
        deep = [trial for trial in trials if trial.settings["algo"] != "q" and not trial.until]
        variants = [list(seeds) for _, seeds in itertools.groupby(deep, lambda t: t.settings)]
        variants = [seeds for seeds in variants if len(seeds) > 1]
        if isinstance(runner, Local) and variants and self.subject.task.compiled:
            for seeds in variants if runner.has_gpu() else []:
                (done,) = _some_done([runner.learn_together(seeds, self.folder.path)])
                if error := done.exception():
                    learners.tell(f"Unfinished seeds go on one by one, after: {error}", always=True)


@contextmanager
def begin(
    subject: Subject,
    description: dict[str, Any],
    out: str | os.PathLike | None,
    workers: int | None,
    ray: str | None,
) -> Iterator[Study]:
    """`description` is all that decides the trials' results, beside the subject and the seeds."""
    workers = None if workers is None else count("workers", workers, 4096)
    payload = payloads.Payload.of(subject.task, subject.eval_task, subject.encoder)
    description = description | subject.identity()
    # Connecting comes first, so that a wrong address leaves no folder behind. The runner also
    # closes first, so that workers have saved before the folder is let go.
    runner = Local(payload, workers) if ray is None else Cluster(payload, workers, ray)
    with ExitStack() as stack, closing(runner):
        if out is None:
            folder = StudyFolder.under_runs(description, resume=subject.by_name)
        else:
            folder = StudyFolder(out, description)
        stack.enter_context(folder.held())
        try:
            yield Study(subject, folder, runner)
        except KeyboardInterrupt:
            how = "again" if out or subject.by_name else f"again with out={str(folder.shown)!r}"
            learners.tell(f"Stopping. To carry on in {folder.shown}, run this {how}.", always=True)
            raise


def count(name: str, value: Any, most: int) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and 0 < value <= most):
        raise QlearnError(f"{name} must be a whole number from 1 to {most:,}, not {value!r:.60}.")
    return int(value)


def seed_range(first: Any, length: int) -> range:
    first = Settings(seed=first).seed
    return range(first, Settings(seed=first + length - 1).seed + 1)


def _some_done(futures: Iterable[Future]) -> set[Future]:
    while True:
        done, _ = wait(futures, timeout=0.1, return_when=FIRST_COMPLETED)
        interrupts.check()
        if done:
            return done
