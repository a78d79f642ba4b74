"""Memory, disks, caches and logs of progress, where they are short or damaged."""

import errno
import subprocess
import sys

import pytest
from numba.core.caching import IndexDataCacheFile

import qlearn
from qlearn.agent import compiling, progress
from qlearn.tasks.naming import load_module

LIMITED = """
import resource, signal, qlearn
from gymnasium.spaces import Box, Discrete

agent = qlearn.TabularQ((Discrete(500), Discrete(6)))
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
try:
    qlearn.TabularQ((Box(0, 1, (1000,)), Discrete(2)), bins=10**6)
except qlearn.QlearnError:
    print(qlearn.errors.free_memory() < 4 << 30, flush=True)

signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # it then dies in mid-write
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
agent.save("run")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
def test_a_limit_on_memory_is_heeded_and_a_killed_save_is_cleared_away(tmp_path):
    done = subprocess.run([sys.executable, "-Bc", LIMITED], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.returncode < 0) == (b"True\n", True)
    qlearn.TabularQ("maze").save(tmp_path / "run")
    assert {path.name for path in (tmp_path / "run").glob(".*")} <= {".lock"}


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_numbas_cache_may_be_damaged_or_full(tmp_path, monkeypatch, damaged):
    def double():
        return compiling.compiled(load_module(tmp_path / "sums.py").double)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "sums.py").write_text("def double(x): return 2 * x")
    double()(1)
    (entry,) = tmp_path.rglob(damaged)
    entry.write_bytes(b"")
    assert double()(2) == 4
    again = double()
    assert (again(3), len(again.stats.cache_hits)) == (6, 1)
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", full)
    assert double()(0.25) == 0.5


def test_without_a_terminal_a_long_run_prints_a_line_now_and_then(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.bar("Taxi", 1000) as show:
        for now in range(1000):
            show(now, "score 7")
    lines = capsys.readouterr().err.splitlines()
    assert lines == [f"Taxi: {n} of 1,000 steps, score 7" for n in (15, 45, 105, 225, 465, 765)]
