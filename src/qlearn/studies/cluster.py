"""Trials on a Ray cluster. Ray schedules and retries them, and run folders travel as bytes."""

import contextlib
import logging
import os
import socket
import sys
import tempfile
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qlearn.agent import run
from qlearn.errors import QlearnError, import_extra
from qlearn.studies import folder as folders
from qlearn.studies import local
from qlearn.studies import trial as trials
from qlearn.studies.payload import Payload
from qlearn.studies.trial import Outcome, Trial

RETRIES = 3  # of a trial whose process or node died
_MOST_QUEUED = 2000
# In an order that is safe to stop anywhere in, as when a run saves.
_FILES = (run.METRICS, run.SNAPSHOTS, run.CHECKPOINT, run.POLICY, run.DESCRIPTION)


class Cluster:
    def __init__(self, payload: Payload, workers: int | None, address: str) -> None:
        self.capacity = workers or _MOST_QUEUED
        self._ray = ray = import_extra("ray", "ray")
        self._connects = not ray.is_initialized()
        if self._connects:
            _require_reachable(address)
            try:
                ray.init(address, logging_level=logging.WARNING)
            except ray.exceptions.RayError as error:  # such as a missing token
                raise QlearnError(f"Ray refused: {' '.join(str(error).split())}") from None
            except (ConnectionError, ValueError) as error:
                raise _unreachable(address, error) from None
        self._payload = ray.put(payload)
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_run)
        self._running: dict[Future, tuple[Any, Path]] = {}

    def submit(self, trial: Trial, folder: Path) -> Future:
        reference = self._remote.remote(self._payload, trial, _read(folder))
        future = reference.future()
        self._running[future] = reference, folder
        return future

    def outcome(self, future: Future) -> Outcome:
        _, folder = self._running.pop(future)
        try:
            outcome, files = future.result()
        except self._ray.exceptions.RayError as error:
            return Outcome.failure(error)
        _write(folder, files)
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


def _run(
    payload: Payload, trial: Trial, files: dict[str, bytes]
) -> tuple[Outcome, dict[str, bytes]]:
    if trial.settings["algo"] != "q" and "jax" not in sys.modules:
        _start_jax_on_one_core()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "run")
        _write(folder, files)
        return trials.run(payload, trial, folder), _read(folder)


def _start_jax_on_one_core() -> None:
    """XLA then has one thread, as in a local worker, so results are the same. Ray doesn't say
    which core is this worker's, so afterwards it may move again."""
    import psutil

    allowed = local.cores()
    local.pin(allowed[:1])
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    from qlearn.deep import runtime

    runtime.configure()
    jax.devices()
    for thread in psutil.Process().threads():
        with contextlib.suppress(ProcessLookupError):
            local.pin(allowed, thread.id)


def _read(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).exists()}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name in _FILES:
        if name in files:
            folders.write(folder / name, files[name])
