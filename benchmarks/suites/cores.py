"""One whole `qlearn compare` command on two cores and on one, with a warm compile cache."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial

from harness.report import Row, speedup
from harness.sides import compile_cache, qlearn_command

SEEDS = 8
STEPS = 300_000


def measure() -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("This suite needs two cores.")
    with tempfile.TemporaryDirectory() as cache:
        command = ("compare", "CartPole-v1", "--steps", STEPS)
        study = partial(qlearn_command, *command, variables=compile_cache(cache))
        study("--seeds", 2, cores=cores[:2])  # Fills the cache.
        one, two = (study("--seeds", SEEDS, cores=cores[:count]).seconds for count in (1, 2))
    label = f"CartPole, {SEEDS} seeds of {STEPS:,} steps, on two cores"
    yield speedup(label, "s", two, {"qlearn, one core": one}, least=1.7)
