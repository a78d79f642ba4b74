"""Trials on a Ray cluster. Ray schedules them, and run folders travel as bytes."""

import contextlib
import os
import sys
import tempfile
from concurrent.futures import Future
from pathlib import Path

from qlearn.studies.trial import Outcome
from qlearn.studies.workers import job as jobs
from qlearn.studies.workers import local
from qlearn.studies.workers.job import Job
from qlearn.studies.workers.saved import SavedRun
from qlearn.tasks.sending.connection import connect
from qlearn.tasks.sending.payload import Payload

_MOST_QUEUED = 2000


class Cluster:
    attempts = 4  # at a trial whose process or node dies

    def __init__(self, payload: Payload, workers: int | None, address: str) -> None:
        self.capacity = workers or _MOST_QUEUED
        ray, self._connects = connect(address)
        self._ray = ray
        self._payload = ray.put(payload)
        # Allowed any retries at all, Ray retries a task that runs out of memory for ever.
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_run)
        self._running: dict[Future, tuple[object, Path]] = {}

    def submit(self, job: Job, folder: Path) -> Future:
        reference = self._remote.remote(self._payload, job, SavedRun.read(folder))
        future = reference.future()
        self._running[future] = reference, folder
        return future

    def outcome(self, future: Future) -> Outcome:
        _, folder = self._running.pop(future)
        errors = self._ray.exceptions
        try:
            outcome, saved = future.result()
        except errors.OutOfMemoryError:
            return Outcome(error="Its node ran out of memory. Lower --workers.", crashed=True)
        except errors.RayError as error:
            return Outcome.failure(error, crashed=not isinstance(error, errors.RayTaskError))
        saved.write(folder)
        return outcome

    def close(self) -> None:
        if self._connects:
            self._ray.shutdown()  # which ends this study's tasks, and leaves the cluster running
            return
        for reference, _ in self._running.values():
            self._ray.cancel(reference, force=True)


def _run(payload: Payload, job: Job, saved: SavedRun) -> tuple[Outcome, SavedRun]:
    if not job.tabular and "jax" not in sys.modules:
        _start_jax_on_one_core()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "run")
        saved.write(folder)
        return jobs.run(payload, job, folder), SavedRun.read(folder)


def _start_jax_on_one_core() -> None:
    """XLA then has one thread, as in a local worker, so results are the same. Ray doesn't say
    which core is this worker's, so afterwards it may move again."""
    import psutil

    allowed = local.cores()
    local.pin(allowed[:1])
    os.environ["JAX_PLATFORMS"] = "cpu"
    from qlearn.deep import runtime

    runtime.start()
    for thread in psutil.Process().threads():
        with contextlib.suppress(ProcessLookupError):
            local.pin(allowed, thread.id)
