"""Measure qlearn's speed beside its peers, on the CPU, and print Markdown tables.

The first run installs the peers under benchmarks/.venvs (several GB). Each side then runs alone in
a process of its own, so keep the machine otherwise idle. The exit code is 1 if a suite could not be
measured; a missed target is a result, and is shown as MISSED.
"""

import argparse
import sys
import time
import traceback

from harness import report
from harness.sides import PEERS
from suites import act, atari, commands, cores, deep, solved, tabular

SUITES = {
    suite.__name__.rpartition(".")[2]: suite
    for suite in (tabular, commands, deep, solved, cores, atari, act)
}


def run_suite(name: str) -> bool:
    """Print a suite's table, with as many rows as it got to. Return whether it finished."""
    print(f"Measuring {name}...", file=sys.stderr)
    rows, failure = [], None
    try:
        for row in SUITES[name].measure():
            rows.append(row)  # The rows before a failure are kept.
    except Exception as error:  # The other suites must go on.
        traceback.print_exc()
        failure = error
    print(report.section(name, SUITES[name].__doc__ or "", rows, failure), flush=True)
    return failure is None


def main() -> int:
    if sys.version_info < (3, 12):
        sys.exit("The benchmark needs Python 3.12 or newer, as the current JAX does.")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", choices=SUITES, metavar="SUITE", help="%(choices)s (default: all)"
    )
    names = parser.parse_args().suites or SUITES
    start = time.perf_counter()
    finished = [run_suite(name) for name in names]
    print(report.setting([peer for peer in PEERS if peer.used], time.perf_counter() - start))
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
