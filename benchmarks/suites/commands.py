"""Whole `qlearn train` commands on mazes, after a first one has compiled. Each must be solved."""

import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.processes import Finished, run
from harness.report import Row, cost, limit
from harness.sides import QLEARN, qlearn_command
from harness.timing import REPEATS


def solve(maze: Path | str) -> Finished:
    finished = qlearn_command("train", maze)
    ends_on, value, optimum = (
        finished.result[key] for key in ("ends_on", "policy_value", "optimal_value")
    )
    if ends_on != "gold" or not math.isclose(value, optimum, rel_tol=1e-6, abs_tol=1e-6):
        raise RuntimeError(f"A route ends on {ends_on} and is worth {value}, against {optimum}.")
    return finished


def random_maze(folder: str, size: int) -> Path:
    path = Path(folder, f"{size}.txt")
    path.write_text(QLEARN.call("maze_text", size=size))
    return path


def median_seconds(command: Callable[[], Finished]) -> float:
    command()  # Fills Numba's cache and the system's.
    return statistics.median(command().seconds for _ in range(REPEATS))


def measure() -> Iterator[Row]:
    numba = {"import numba": median_seconds(partial(run, sys.executable, "-c", "import numba"))}
    yield cost("Built-in maze", "s", median_seconds(partial(solve, "maze")), numba, most=5)
    with tempfile.TemporaryDirectory() as folder:
        seconds = median_seconds(partial(solve, random_maze(folder, 100)))
        yield cost("100x100 maze", "s", seconds, numba, most=15)
        large = solve(random_maze(folder, 300))
    label = f"300x300 maze, peak memory (solved in {large.seconds:.1f} s)"
    yield limit(label, "MB", large.peak_megabytes, most=500)
