"""qlearn's side of the measurements that are made inside a process."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

import qlearn
from harness.marks import Watch
from harness.timing import Work, seconds_per_call, serve, steps_per_second

# These only set the length of the schedules. The timing decides how many steps are taken.
TABLE_STEPS = 20_000_000
NETWORK_STEPS = 1_000_000


class Ring(gym.Env[int, int]):
    """An environment with no model, whose step is so cheap that subtracting it adds no noise."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Discrete(64)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.steps = 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.state = (self.state + action) % 64
        self.steps += 1
        return self.state, 1.0 if self.state == 63 else 0.0, False, self.steps == 100, {}


def table_rate(task: Any) -> float:
    # The warm-up goes past the first plan, which compiles the planner.
    return steps_per_second(qlearn.TabularQ(task, steps=TABLE_STEPS).learn, 1_000, 20_000)


def bare_rate(env: gym.Env[int, int]) -> float:
    """Steps a second with no learner."""

    def advance(steps: int) -> None:
        for _ in range(steps):
            # Up never leaves FrozenLake's top row, so resets are too rare to weigh on the figure.
            _, _, terminated, truncated, _ = env.step(3)
            if terminated or truncated:
                env.reset()

    env.reset(seed=0)
    return steps_per_second(advance, 1_000)


def step_microseconds() -> dict[str, float]:
    return {
        "learning": 1e6 / table_rate(Ring) - 1e6 / bare_rate(Ring()),
        "frozen_lake": 1e6 / bare_rate(gym.make("FrozenLake-v1")),
    }


def maze_text(size: int) -> str:
    return qlearn.Maze.random(size, size, seed=0).text


def textbook(task: Any, work: Work, **switches: bool) -> "qlearn.DQN":
    return qlearn.DQN(task, preset="textbook", steps=NETWORK_STEPS, **asdict(work), **switches)


def rate(task: str, work: Work, in_python: bool = False, **switches: bool) -> float:
    # Given a callable, qlearn cannot put the task's JAX port in its place.
    agent = textbook((lambda: gym.make(task)) if in_python else task, work, **switches)
    return steps_per_second(agent.learn, work.round, work.warmup)


def act_seconds(task: str, work: Work) -> float:
    obs, _ = gym.make(task).reset(seed=0)
    return seconds_per_call(partial(textbook(task, work).act, obs))


def study_scores(folder: str) -> list[float]:
    """Score each trial that a study saved, on fresh episodes."""
    runs = sorted(file.parent for file in Path(folder).rglob("policy.safetensors"))
    return [float(qlearn.load(run).evaluate(episodes=100).mean) for run in runs]


def to_mark(task: str, seed: int) -> dict[str, float]:
    """A function hides the task's name, so that no JAX port stands in for it."""
    watch = Watch(task)
    agent = qlearn.DQN(lambda: gym.make(task), seed=seed)
    agent.learn(callback=lambda _: watch.has_reached(agent.act))
    return watch.result(agent.steps)


if __name__ == "__main__":
    serve(to_mark, table_rate, step_microseconds, maze_text, rate, act_seconds, study_scores)
