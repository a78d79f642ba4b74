"""The one way that every side is timed. It runs in the peers' environments too."""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

REPEATS = 3
SECONDS = 0.7  # The least that one repeat should last.
ROUND = 128  # Steps between bouts of updates. In Python, qlearn's grow from this to 512.


@dataclass(frozen=True)
class Work:
    """The settings that decide how much work a DQN step is, under qlearn's names."""

    hidden: tuple[int, ...]
    batch_size: int
    envs: int
    steps_per_update: int
    replay_size: int = 100_000
    warmup: int = 1_000
    target_period: int = 1_000
    learning_rate: float = 2.5e-4
    # Constant, since some libraries skip the network on a random step.
    epsilon_start: float = 0.1
    epsilon_end: float = 0.1

    @property
    def round(self) -> int:
        """A round's steps, made up to whole updates and whole steps of all the environments."""
        return round_up(ROUND, math.lcm(self.envs, self.steps_per_update))


def round_up(number: float, unit: int) -> int:
    return unit * math.ceil(number / unit)


def seconds_of(function: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def steps_per_second(advance: Callable[[int], object], unit: int, warmup: int = 0) -> float:
    """The median rate of `advance(steps)`, which is always given a multiple of `unit`.

    The first call is not timed. It gets past `warmup` steps, and so compiles the updates too.
    """
    advance(round_up(warmup, unit) + unit)
    steps = unit
    while (seconds := seconds_of(advance, steps)) < SECONDS / 4:
        steps *= 4
    steps = round_up(steps * SECONDS / seconds, unit)
    return steps / statistics.median(seconds_of(advance, steps) for _ in range(REPEATS))


def seconds_per_call(function: Callable[[], object]) -> float:
    def repeat(calls: int) -> None:
        for _ in range(calls):
            function()

    return 1 / steps_per_second(repeat, 100)


def serve(*functions: Callable[..., Any]) -> None:
    """Call the function that the command line names, and print its result as a line of JSON."""
    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    if "work" in arguments:
        work = arguments["work"]
        arguments["work"] = Work(**work | {"hidden": tuple(work["hidden"])})
    by_name = {function.__name__: function for function in functions}
    print(json.dumps(by_name[name](**arguments)))
