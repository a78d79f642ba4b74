"""Trials on this machine: a process for each core, kept for the study so that it compiles once."""

import contextlib
import ctypes
import importlib.metadata
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from multiprocessing.connection import Connection
from pathlib import Path

import loky

from qlearn import processes
from qlearn.agent.recipe import Recipe
from qlearn.studies.trial import Outcome
from qlearn.studies.workers import job as jobs
from qlearn.studies.workers.job import Job
from qlearn.tasks.sending.payload import Payload

DIED = "Its process died: the task crashed it, or memory ran out."
_SAVING_SECONDS = 60  # that a worker has to save in, once its study has been killed
_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or each worker asks for most of a GPU
}


def cores() -> list[int]:
    """The cores that this process may use."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def pin(allowed: list[int], thread: int = 0) -> None:
    if sys.platform == "linux":
        os.sched_setaffinity(thread, allowed)


class Local:
    """Each worker has an executor to itself, so that a crash fails one trial and no other."""

    attempts = 1

    def __init__(self, payload: Payload, workers: int | None) -> None:
        self._payload = payload
        # Compiled code piles up over many variants, and loky then rightly starts a new worker.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        allowed = cores()
        # loky's count also heeds a container's share of the CPU.
        self.capacity = workers or min(len(allowed), loky.cpu_count())
        first = os.getpid()  # so that small studies side by side don't all pick core 0
        pinned = [[allowed[(first + i) % len(allowed)]] for i in range(self.capacity)]
        self._lifeline, self._sending_end = multiprocessing.Pipe(duplex=False)
        self._workers = [_Worker(core, self._lifeline) for core in pinned]
        self._whole = _Worker(allowed, self._lifeline)

    def submit(self, job: Job, folder: Path) -> Future:
        idle = next(worker for worker in self._workers if not worker.busy)
        return idle.submit(jobs.run, self._payload, job, folder)

    def outcome(self, future: Future) -> Outcome:
        try:
            return future.result()
        except loky.BrokenProcessPool:
            return Outcome(error=DIED, crashed=True)

    def pilot(self, task: int, keywords: dict[str, object]) -> Recipe | None:
        """None if the task fails. A trial that meets the same is then listed with its cause."""
        future = self._workers[0].submit(jobs.pilot, self._payload, task, keywords)
        return None if future.exception() else Recipe(future.result())

    def has_gpu(self) -> bool:
        """Only a worker loads JAX to look, and only if JAX has a plug-in for some device."""
        plugins = importlib.metadata.entry_points(group="jax_plugins")
        return bool(plugins) and self._whole.submit(_backend).result() == "gpu"

    def learn_vmapped(self, seeds: dict[Path, Job]) -> Future:
        return self._whole.submit(jobs.learn_vmapped, self._payload, seeds)

    def close(self) -> None:
        """Trials that are still running save first."""
        workers = [*self._workers, self._whole]
        try:
            if running := [worker.job for worker in workers if worker.job and worker.busy]:
                self._sending_end.close()
                wait(running)
        finally:
            for worker in workers:
                worker.end()
            self._sending_end.close()
            self._lifeline.close()


class _Worker:
    """A process, started when it is first needed and again if it has died."""

    def __init__(self, allowed: list[int], lifeline: Connection) -> None:
        self._arguments = allowed, lifeline
        self._executor: loky.ProcessPoolExecutor | None = None
        self.job: Future | None = None

    @property
    def busy(self) -> bool:
        return self.job is not None and not self.job.done()

    def submit(self, function: Callable[..., object], *arguments: object) -> Future:
        while True:
            self._executor = self._executor or loky.ProcessPoolExecutor(
                1, initializer=_begin, initargs=self._arguments, env=_VARIABLES
            )
            try:
                with _deaf_to_ctrl_c():
                    job = self.job = self._executor.submit(function, *arguments)
                return job
            except loky.BrokenProcessPool:
                self.end()

    def end(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started within this never hears the terminal's Ctrl-C. Were it to hear both that
    and the study's own word, it would take them for two, and stop without saving."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _begin(allowed: list[int], lifeline: Connection) -> None:
    # XLA sizes its thread pool from this, and sums may round differently over more threads.
    pin(allowed)
    processes.begin_worker(grace=_SAVING_SECONDS)
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)  # which ignores Ctrl-C
    else:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    os.dup2(2, 1)  # whatever an environment prints must not land among the results

    def watch() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv()  # ends when the study closes the other end, or is killed
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _backend() -> str:
    import jax

    return jax.default_backend()
