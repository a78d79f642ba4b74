"""The command line of the benchmarks that print a line for each task and seed."""

import argparse
import time
from collections.abc import Callable, Mapping


def run_tasks(about: str | None, tasks: Mapping[str, Callable[[int], str]]) -> None:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("tasks", nargs="*", help=", ".join(tasks))
    parser.add_argument("--seeds", type=int, default=5, help="How many.")
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    given = parser.parse_args()
    for task in given.tasks or tasks:
        for seed in range(given.first, given.first + given.seeds):
            began = time.process_time()
            result = tasks[task](seed)
            print(
                f"{task}, seed {seed}: {result} ({time.process_time() - began:.1f} s)", flush=True
            )
