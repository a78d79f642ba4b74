"""Lists of candidates and sets, with default settings.

    python benchmarks/lists.py [TASK ...] [--seeds 3]

Each run prints one line. `job-shop` needs JSSEnv. `tetris` needs OpenCV, and tetris-gymnasium
installed with `--no-deps`, since it pins an older JAX that these wrappers never use.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from environments.lists import Jobs, Lanes, Ring, gap_closed
from harness.seeded import run_tasks

import qlearn


def longer(kind: Callable[..., gym.Env], seed: int) -> str:
    agent = qlearn.train(kind, steps=30_000, seed=seed, quiet=True)
    shares = gap_closed(agent, kind()), gap_closed(agent, kind(40, 40))
    return "closes {:.3f} of the gap on up to 10 rows, and {:.3f} on 40".format(*shares)


def board(seed: int) -> str:
    usual, flat = (
        gap_closed(qlearn.train(Ring, steps=5000, seed=seed, quiet=True, **settings), Ring())
        for settings in ({}, {"read_as": "numbers"})
    )
    return f"closes {usual:.3f} of the gap, and {flat:.3f} read flat"


def tetris_task(longest: int = 1000) -> gym.Env:
    from tetris_gymnasium.envs import Tetris
    from tetris_gymnasium.wrappers.grouped import GroupedActionsObservations
    from tetris_gymnasium.wrappers.observation import FeatureVectorObservation

    game = Tetris(gravity=False)
    grouped = GroupedActionsObservations(game, [FeatureVectorObservation(game)])
    return gym.wrappers.TimeLimit(grouped, longest)


def tetris_rule(boards: np.ndarray, mask: np.ndarray) -> int:
    """A row has 10 heights, their maximum, the holes and the bumpiness."""
    costs = boards.astype(float) @ [*[0.51] * 10, 0, 0.36, 0.18]
    return int(np.where(mask, costs, np.inf).argmin())


def tetris(seed: int) -> str:
    agent = qlearn.train(tetris_task, steps=50_000, seed=seed, quiet=True)
    played = agent.evaluate(10, baseline=tetris_rule)
    return f"scores {played.mean:.0f}, and the rule {played.mean - played.gain:.0f}"


class JobShop(gym.Wrapper):
    """JSSEnv 1.1.0 has Gym's old `reset`, with no seed and no info."""

    def __init__(self, instance: str = "ta01") -> None:
        from JSSEnv import envs

        path = Path(envs.__file__).parent / "instances" / instance
        super().__init__(envs.JssEnv({"instance_path": path}))

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[dict, dict]:
        return self.env.reset(), {}

    def most_work_remaining(self, observation: dict) -> int:
        shop = self.env
        times = shop.instance_matrix[..., 1]
        left = (times * (np.arange(shop.machines) >= shop.todo_time_step_job[:, None])).sum(axis=1)
        return int(np.where(observation["action_mask"], [*left, 0], -1).argmax())

    def makespan(self, act: Callable[[dict], int]) -> int:
        observation, done = self.reset()[0], False
        while not done:
            observation, _, done, _, _ = self.step(act(observation))
        return self.env.last_time_step


def job_shop(seed: int) -> str:
    agent = qlearn.train(JobShop, steps=100_000, seed=seed, quiet=True)
    shops = {name: JobShop(name) for name in ("ta01", "ta02", "ta03", "ta04", "ta11")}
    return ", ".join(
        f"{name} {shop.makespan(agent.act)} (rule {shop.makespan(shop.most_work_remaining)})"
        for name, shop in shops.items()
    )


TASKS = {
    "jobs": partial(longer, Jobs),
    "jobs-by-shape": partial(longer, partial(Jobs, form="array", wait=True)),
    "lanes": partial(longer, Lanes),
    "board": board,
    "job-shop": job_shop,
    "tetris": tetris,
}

if __name__ == "__main__":
    run_tasks(__doc__, TASKS)
