"""Total steps a second of vmapped seeds: python benchmarks/seeds.py [COUNT ...]

Whole runs are timed, evaluations included. Compiling is not, nor is making the agents. The defaults
are for a GPU: on a CPU, give a few seeds and `--steps 4000`.
"""

import argparse
import time

import jax

import qlearn
from qlearn.agent import progress
from qlearn.deep import vmapped


def rate(task: str, count: int, steps: int, replay_size: int) -> float:
    agents = [
        qlearn.DQN(task, seed=seed, steps=steps, replay_size=replay_size) for seed in range(count)
    ]
    for agent in agents:
        agent.prepare()
    start = time.perf_counter()
    errors = vmapped.learn(agents)
    seconds = time.perf_counter() - start
    for error in filter(None, errors):
        raise error
    return sum(agent.steps for agent in agents) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, 64, 1024], metavar="COUNT")
    parser.add_argument("--task", default="CartPole-v1")
    parser.add_argument("--steps", type=int, default=300_000, help="For each seed.")
    given = parser.parse_args()
    progress.quiet = True
    print(f"{given.task}, {given.steps:,} steps a seed, on {jax.devices()[0].device_kind}")
    replay_size = min(given.steps, 100_000)
    for count in given.counts:
        rate(given.task, count, 160, replay_size)  # Compiles.
        found = rate(given.task, count, given.steps, replay_size)
        print(f"{count:>6,} seeds {found:>14,.0f} steps a second", flush=True)


if __name__ == "__main__":
    main()
