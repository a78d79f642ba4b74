"""A study under way: runs trials, wherever they run, and never the same one twice."""

import dataclasses
import itertools
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager

from qlearn.agent import interrupts, progress
from qlearn.agent.settings import Settings, whole_number
from qlearn.pages.paths import relative, without_folders
from qlearn.studies import variants
from qlearn.studies.folder import StudyFolder
from qlearn.studies.subject import Subject
from qlearn.studies.trial import Outcome, Trial
from qlearn.studies.variants import Keywords
from qlearn.studies.workers.cluster import Cluster
from qlearn.studies.workers.job import Job
from qlearn.studies.workers.local import Local
from qlearn.tasks.secrets import redact
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.task import Task

MOST_TRIALS = 100_000


class Study:
    def __init__(self, subject: Subject, folder: StudyFolder, runner: Local | Cluster) -> None:
        self.subject, self.folder, self._runner = subject, folder, runner

    def run(self, trials: list[Trial], title: str) -> list[Outcome]:
        """An outcome for each trial, in their order."""
        runner = self._runner
        known = {t.name: outcome for t in trials if (outcome := self.folder.outcome(t))}
        waiting = deque(trial for trial in trials if trial.name not in known)
        running: dict[Future, Trial] = {}
        attempts: Counter[str] = Counter()
        failed = 0
        with interrupts.deferred(), progress.bar(title, len(trials), "trials") as show:
            show(len(known), "")
            self._learn_vmapped(waiting)
            while waiting or running:
                while waiting and len(running) < runner.capacity:
                    trial = waiting.popleft()
                    attempts[trial.name] += 1
                    running[runner.submit(self._job(trial), self.folder.path / trial.name)] = trial
                for future in _some_done(running):
                    trial, outcome = running.pop(future), _fit_to_share(runner.outcome(future))
                    if outcome.crashed and attempts[trial.name] < runner.attempts:
                        waiting.append(trial)
                        continue
                    known[trial.name] = outcome
                    self.folder.record(trial, outcome)
                    failed += bool(outcome.error)
                    show(len(known), f"{failed:,} failed" if failed else "")
        return [known[trial.name] for trial in trials]

    def _job(self, trial: Trial) -> Job:
        settings = {k: v for k, v in trial.settings.items() if variants.is_setting(k, v)}
        parts = {k: id(v) for k, v in _parts(self.subject, trial.settings).items()}
        if not trial.held_out:
            parts.pop("eval_task", None)
        return Job(settings | {"seed": trial.seed}, parts, trial.until, trial.tabular)

    def _learn_vmapped(self, trials: Iterable[Trial]) -> None:
        """On a GPU, the seeds of a network on a compiled task advance in one call."""
        runner = self._runner
        if not isinstance(runner, Local):
            return
        deep = [trial for trial in trials if not (trial.tabular or trial.until)]
        groups = [list(seeds) for _, seeds in itertools.groupby(deep, lambda t: id(t.settings))]
        groups = [seeds for seeds in groups if len(seeds) > 1 and self._is_compiled(seeds[0])]
        for seeds in groups if groups and runner.has_gpu() else []:
            jobs = {self.folder.path / trial.name: self._job(trial) for trial in seeds}
            (done,) = _some_done([runner.learn_vmapped(jobs)])
            if error := done.exception():
                message = f"Unfinished seeds go on one by one, after: {redact(str(error))}"
                progress.tell(message, always=True)

    def _is_compiled(self, trial: Trial) -> bool:
        task, _ = self.subject.tasks(trial.settings)
        is_taught = callable(trial.settings.get("start_from")) or "demonstrations" in trial.settings
        return isinstance(task, Task) and task.compiled is not None and not is_taught


@contextmanager
def begin(
    subject: Subject,
    every: list[Keywords],
    description: Keywords,
    out: str | os.PathLike | None,
    workers: int | None,
    ray: str | None,
) -> Iterator[Study]:
    """`every` has each task argument and rule that a trial may get. `description` is all else
    that decides the trials' results, but for the seeds."""
    workers = None if workers is None else whole_number("workers", workers, 4096)
    description = description | subject.identity(every)
    payload = Payload.of(part for keywords in every for part in _parts(subject, keywords).values())
    # Connecting comes first, so that a wrong address leaves no folder behind. The runner also
    # closes first, so that workers have saved before the folder is let go.
    runner = Local(payload, workers) if ray is None else Cluster(payload, workers, ray)
    with ExitStack() as stack, closing(runner):
        folder = (
            StudyFolder.under_runs(description) if out is None else StudyFolder(out, description)
        )
        stack.enter_context(folder.claimed())
        try:
            yield Study(subject, folder, runner)
        except KeyboardInterrupt:
            how = f" To carry on in {relative(folder.shown)}, run this again."
            progress.tell("Stopping." + how * (not folder.unknown), always=True)
            raise


def seed_range(first: int, length: int) -> range:
    first = Settings(seed=first).seed
    return range(first, Settings(seed=first + length - 1).seed + 1)


def _parts(subject: Subject, keywords: Keywords) -> Keywords:
    task, second = subject.tasks(keywords)
    return (
        {"task": task}
        | ({} if second is None else {"eval_task": second})
        | subject.own_parts(keywords)
    )


def _fit_to_share(outcome: Outcome) -> Outcome:
    """A study's folder gets passed around, and a traceback may hold anything."""
    error = outcome.error and without_folders(redact(outcome.error))
    return dataclasses.replace(outcome, error=error)


def _some_done(futures: Iterable[Future]) -> set[Future]:
    while True:
        done, _ = wait(futures, timeout=0.1, return_when=FIRST_COMPLETED)
        interrupts.check()
        if done:
            return done
