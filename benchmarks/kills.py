"""Kill training at random moments, and check what is left each time.

    python benchmarks/kills.py [--kills 100] [--seed 0]

Each learner has one run, which `qlearn resume` takes up again after every kill. The killed run
must open, and its checkpoint and its metrics must equal those of a run that was never stopped.
"""

import argparse
import csv
import itertools
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import qlearn
from qlearn.agent.runs import saving

DEEP = {"prioritized": True, "hidden": (8,), "batch_size": 4, "envs": 4, "replay_size": 200}
MEMORY = {"memory_size": 4, "sequence_length": 3, "burn_in": 1}
LEARNERS = {
    "TabularQ": ("FrozenLake-v1", {}),
    "DQN": ("pong", DEEP),
    "DRQN": ("pong-blind", DEEP | MEMORY),
}
TURNS = ("TabularQ", "DQN", "TabularQ", "DRQN")  # a table starts in half the time

# The real command, saving far more often than it would, and marking each save's start and end.
RESUME = """
import os, sys
from qlearn.agent.training import driver
from qlearn.agent.runs.run import RunFolder
from qlearn.cli.main import main

def marked(folder, contents, write=RunFolder.write):
    os.write(1, b"[")
    write(folder, contents)
    os.write(1, b"]")

RunFolder.write = marked
driver._CHUNK_SECONDS, driver._SHORTEST_SAVE_GAP, driver._SAVE_SHARE = 0.003, 0, 1
sys.exit(main(["resume", sys.argv[1]]))
"""


def kill(run: Path, delay: float) -> bool:
    """Kill a resumed run this long after it first saves. Returns whether that was in a save."""
    with subprocess.Popen([sys.executable, "-c", RESUME, run], stdout=subprocess.PIPE) as child:
        try:
            marks = child.stdout.read(1)
            time.sleep(delay)
        finally:
            child.kill()
        marks += child.stdout.read()
    if child.returncode != -signal.SIGKILL or not marks:
        raise RuntimeError(f"The run ended by itself, with code {child.returncode}.")
    return marks.endswith(b"[")


def check(run: Path, unbroken: qlearn.Agent) -> None:
    agent = qlearn.load(run)
    agent.prepare()
    unbroken.learn(agent.steps - unbroken.steps)
    np.testing.assert_equal(dict(agent.policy.arrays()), dict(unbroken.policy.arrays()))
    np.testing.assert_equal(
        *(dict(saving.checkpoint(each.prepare())) for each in (agent, unbroken))
    )
    with (run / "metrics.csv").open(newline="") as file:
        rows = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
    for found in (agent.metrics, [row for row in rows if row["steps"] <= agent.steps]):
        np.testing.assert_equal(untimed(found), untimed(unbroken.metrics))


def untimed(rows: list[dict]) -> list[dict]:
    return [row | {"seconds": 0} for row in rows]


def campaign(folder: Path, turns: list[str], seed: int) -> dict[str, Counter]:
    """One kill for each learner named in `turns`. Any fault raises."""
    rng, unbroken, counts = random.Random(seed), {}, {}
    for name in turns:
        if name not in unbroken:
            task, settings = LEARNERS[name]
            unbroken[name] = getattr(qlearn, name)(task, steps=10**12, **settings).learn(400)
            unbroken[name].save(folder / name)
            counts[name] = Counter()
        in_save = kill(folder / name, rng.uniform(0, 0.25))
        check(folder / name, unbroken[name])
        counts[name].update(kills=1, in_saves=int(in_save))
        counts[name]["steps"] = unbroken[name].steps
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    turns = list(itertools.islice(itertools.cycle(TURNS), given.kills))
    with tempfile.TemporaryDirectory() as folder:
        counts = campaign(Path(folder), turns, given.seed)
    for name, count in counts.items():
        print(
            f"{name}: {count['kills']} kills, {count['in_saves']} of them during a save; "
            f"equal to the unbroken run after each, up to step {count['steps']:,}"
        )


if __name__ == "__main__":
    main()
