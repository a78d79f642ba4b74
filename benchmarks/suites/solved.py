"""From typing the command to a solved CartPole, against one whole run with RL Zoo's settings.

A peer's run is 50,000 steps and counts whether or not it solves the task. qlearn's time counts only
if it scores 475. The study starts with a cold compile cache.
"""

import math
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.report import Row, speedup
from harness.sides import QLEARN, SB3, SBX, compile_cache, qlearn_command

TASK = "CartPole-v1"
SOLVED = 475
SEEDS = 5
STUDY_SEEDS = 10


def seconds_to_solve(caches: Sequence[Path]) -> list[float]:
    """One run for each compile cache, on seeds from 0. An unsolved run never arrives."""
    runs = [
        qlearn_command("train", TASK, "--seed", seed, variables=compile_cache(cache))
        for seed, cache in enumerate(caches)
    ]
    return [run.seconds if run.result["mean_return"] >= SOLVED else math.inf for run in runs]


def sbx_seconds(cache: Path) -> float:
    # By default JAX keeps only what took a second to compile, which would leave the cache cold.
    keep_all = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    return SBX.run("zoo_run", variables=compile_cache(cache) | keep_all).seconds


def study(folder: Path, sb3: float) -> Row:
    out, cache = folder / "study", compile_cache(folder / "study-cache")
    finished = qlearn_command("compare", TASK, "--seeds", STUDY_SEEDS, out=out, variables=cache)
    solved = sum(score >= SOLVED for score in QLEARN.call("study_scores", folder=str(out)))
    label = f"A study of {STUDY_SEEDS} seeds ({solved} solved in {finished.seconds:.1f} s)"
    seconds = finished.seconds if solved == STUDY_SEEDS else math.inf
    return speedup(label, "s", seconds, {"SB3": sb3}, least=1)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        caches = [folder / f"cache-{seed}" for seed in range(SEEDS)]
        cold = seconds_to_solve(caches)
        warm = seconds_to_solve(caches[1:] + caches[:1])  # Each was filled by another seed.
        sb3 = SB3.run("zoo_run", threads=SB3.call("zoo_threads")).seconds
        for state, times, least in (("Cold", cold, 3), ("Warm", warm, 8)):
            solved = sum(map(math.isfinite, times))
            label = f"{state} compile cache, median of {SEEDS} seeds ({solved} solved)"
            peers = {"SB3": sb3, "SBX": sbx_seconds(folder / "sbx-cache")}
            yield speedup(label, "s", statistics.median(times), peers, least)
        yield study(folder, sb3)
