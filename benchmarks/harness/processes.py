"""Run a command alone, and measure it from start to exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
CPU_ONLY = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
# Every side keeps its bytecode, as an install by pip does. Without it, imports take far longer.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_megabytes: float
    stdout: str

    @property
    def result(self) -> Any:
        """The JSON that the command printed."""
        return json.loads(self.stdout)


def run(
    *command: object, variables: Mapping[str, str] | None = None, cores: Collection[int] = ()
) -> Finished:
    """Run `command` with extra environment `variables`, on the given `cores` or on all."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        with subprocess.Popen(
            words,
            cwd=BENCHMARKS,
            env={**os.environ, **CPU_ONLY, **WITH_BYTECODE, **(variables or {})},
            stdout=stdout,
            stderr=stderr,
            preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        ) as process:
            # Unlike Popen.wait, this gives the peak memory of this one child.
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if code := os.waitstatus_to_exitcode(status):
            messages = stderr.read().strip()
            print(messages, file=sys.stderr)
            last_line = messages.rpartition("\n")[2]
            raise RuntimeError(f"`{' '.join(words[1:4])}` exited with {code}: {last_line}")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Finished(seconds, peak_bytes / 1e6, stdout.read())
