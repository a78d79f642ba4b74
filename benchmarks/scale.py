"""Time and peak memory on unusual inputs: python benchmarks/scale.py [CASE ...]

Each case runs in a process of its own. There are no peers here; this finds what is slow.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from scipy import sparse

import qlearn


class Noise(gym.Env[Any, int]):
    """Shows a few made-up observations in turn, and pays for action 0."""

    def __init__(self, space: gym.Space[Any], actions: int = 4, pause: float = 0) -> None:
        self.observation_space, self.action_space = space, gym.spaces.Discrete(actions)
        space.seed(0)
        self.shown, self.pause, self.age = [space.sample() for _ in range(7)], pause, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.age = 0
        return self.shown[0], {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.pause:
            time.sleep(self.pause)
        self.age += 1
        return self.shown[self.age % 7], float(action == 0), self.age == 50, False, {}


def box(*shape: int) -> gym.Space[Any]:
    return gym.spaces.Box(0, 1, shape)


def rate(task: Any, steps: int, **settings: Any) -> str:
    """After compiling, with the schedules and the reviews of a run of a million steps."""
    agent = qlearn.DQN(task, steps=1_000_000, **settings).learn(4096)
    start = time.perf_counter()
    agent.learn(steps)
    return f"{steps / (time.perf_counter() - start):,.0f} steps/s"


def solved(make: Callable[[], Any]) -> str:
    start = time.perf_counter()
    agent = qlearn.train(make())
    return f"{agent.stopped} after {agent.steps:,} steps, {time.perf_counter() - start:.1f} s"


def corridor(side: int) -> qlearn.Maze:
    rows = ["." * side, "#" * (side - 1) + ".", "." * side, "." + "#" * (side - 1)] * (side // 4)
    return qlearn.Maze("A" + "\n".join(rows)[1:-side] + "G" + "#" * (side - 1))


def random_model(states: int) -> qlearn.MDP:
    rng, rows = np.random.default_rng(0), np.arange(states).repeat(3)
    entries = [
        (np.full(len(rows), 1 / 3), (rows, rng.integers(states, size=len(rows)))) for _ in range(4)
    ]
    matrices = [sparse.csr_array(each, shape=(states, states)) for each in entries]
    return qlearn.MDP(matrices, rng.random((states, 4)))


def exact(task: Any) -> str:
    start = time.perf_counter()
    qlearn.solve(task)
    return f"solve takes {time.perf_counter() - start:.1f} s"


def flat_memory() -> str:
    """Resident memory once replay is full, and at ten times the usual length."""
    sizes: list[tuple[float, float]] = []

    def note(row: dict[str, float]) -> None:
        sizes.append((row["steps"], psutil.Process().memory_info().rss / 1e6))

    with tempfile.TemporaryDirectory() as out:
        qlearn.train("pong", steps=10_000_000, out=out, callback=note)
    full = next(size for steps, size in sizes if steps > 1_000_000)
    return f"{full:,.0f} MB at 1 M steps, {sizes[-1][1]:,.0f} MB at 10 M"


def full_replay() -> str:
    """A million Atari-sized frames, with few updates, so that saves weigh as much as they can."""
    frame, saves = gym.spaces.Box(0, 255, (84, 84), np.uint8), []
    agent = qlearn.DQN(lambda: Noise(frame), replay_size=10**6, envs=32, steps_per_update=1024)
    save = agent.save

    def timed_save(path: Any) -> None:
        start = time.perf_counter()
        save(path)
        saves.append(time.perf_counter() - start)

    agent.save = timed_save
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        agent.checkpoint_to(out)
        agent.learn(1_100_000)
        share = sum(saves[:-1]) / (time.perf_counter() - start - saves[-1])
    return f"checkpoints took {share:.1%} of the run, and the closing save {saves[-1]:.1f} s"


CASES: dict[str, Callable[[], str]] = {
    "usual": lambda: rate(lambda: Noise(box(8)), 50_000),
    "1000-actions": lambda: rate(lambda: Noise(box(8), 1000), 20_000),
    "5000-inputs": lambda: rate(lambda: Noise(box(5000)), 8000),
    "replay-1e3": lambda: rate("CartPole-v1", 200_000, replay_size=1000),
    "replay-1e7": lambda: rate("CartPole-v1", 200_000, replay_size=10**7),
    "replay-1e7-prioritized": lambda: rate(
        "CartPole-v1", 200_000, replay_size=10**7, prioritized=True
    ),
    "slow-env": lambda: rate(lambda: Noise(box(8), pause=0.001), 4096),
    "slow-env-threads": lambda: rate(lambda: Noise(box(8), pause=0.001), 4096, parallel="threads"),
    "wide-network": lambda: rate("CartPole-v1", 4096, hidden=(1024, 1024)),
    "corridor-100": lambda: solved(lambda: corridor(100)),
    "slippery-100": lambda: solved(lambda: qlearn.Maze.random(100, 100, slip=0.1)),
    "maze-1000": lambda: exact(qlearn.Maze.random(1000, 1000)),
    "model-1e5": lambda: exact(random_model(100_000)),
    "model-1e4": lambda: solved(lambda: random_model(10_000)),
    "flat-memory": flat_memory,
    "full-replay": full_replay,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        found = CASES[sys.argv[2]]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(f"{sys.argv[2]}: {found}; peak {peak:,.0f} MB", flush=True)
    else:
        for name in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, "--here", name], check=True)
