"""Trials on a Ray cluster. Ray schedules them, and run folders travel as bytes."""

import contextlib
import logging
import os
import socket
import sys
import tempfile
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import urlsplit

from qlearn.errors import QlearnError, import_extra
from qlearn.studies.trial import Outcome
from qlearn.studies.workers import job as jobs
from qlearn.studies.workers import local
from qlearn.studies.workers.job import Job
from qlearn.studies.workers.payload import Payload
from qlearn.studies.workers.saved import SavedRun

_MOST_QUEUED = 2000


class Cluster:
    attempts = 4  # at a trial whose process or node dies

    def __init__(self, payload: Payload, workers: int | None, address: str) -> None:
        self.capacity = workers or _MOST_QUEUED
        self._ray = ray = import_extra("ray", "ray")
        self._connects = not ray.is_initialized()
        if self._connects:
            self._connect(address)
        self._payload = ray.put(payload)
        # Allowed any retries at all, Ray retries a task that runs out of memory for ever.
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_run)
        self._running: dict[Future, tuple[object, Path]] = {}

    def _connect(self, address: str) -> None:
        _require_reachable(address)
        try:
            self._ray.init(address, logging_level=logging.WARNING)
        except (ConnectionError, ValueError) as error:
            raise _unreachable(address, error) from None
        except (self._ray.exceptions.RayError, RuntimeError) as error:
            self._ray.shutdown()
            cause = " ".join(str(error).split())
            fix = "\nInstall the same Python and Ray on every machine." * ("mismatch" in cause)
            raise QlearnError(f"Ray refused: {cause}{fix}") from None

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


def _require_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if address != "auto":
            if not (parts.hostname and parts.port):
                raise ValueError("it has no port")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None


def _unreachable(address: str, error: Exception) -> QlearnError:
    return QlearnError(
        f"Can't reach a Ray cluster at {address}: {str(error).splitlines()[0].rstrip('.')}.\n"
        "Give the HOST:PORT that `ray start --head` printed."
    )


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
