"""Tables on hard tasks, with default settings: python benchmarks/tables.py [TASK ...] [--seeds 5]

Each run prints one line. ICU-Sepsis needs the icu-sepsis package, and tic-tac-toe PettingZoo.
"""

import functools
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from harness.seeded import run_tasks

import qlearn

Board = tuple[int, ...]  # 1 for the player who is to move, -1 for the other
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class DeepSea(gym.Env[int, int]):
    """Osband's deep sea, with its cell as one number. The best return is 0.99."""

    def __init__(self, size: int) -> None:
        self.size, self.right = size, np.random.default_rng(0).integers(2, size=(size, size))
        self.observation_space = gym.spaces.Discrete((size + 1) ** 2)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[int, dict]:
        self.row = self.column = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        right = bool(action == self.right[self.row, self.column])
        self.row, self.column = self.row + 1, max(0, self.column + (1 if right else -1))
        reward = (self.column == self.size) - right * 0.01 / self.size
        return self.row * (self.size + 1) + self.column, reward, self.row == self.size, False, {}


def deep_sea(size: int, steps: int, seed: int) -> str:
    agent = qlearn.train(DeepSea, task_args={"size": size}, steps=steps, seed=seed)
    return f"return {agent.evaluate(1).mean:.2f} in {steps:,} steps"


def sepsis(seed: int) -> str:
    import icu_sepsis  # noqa: F401 (it registers the task)

    name = "Sepsis/ICU-Sepsis-v2"
    agent = qlearn.train(name, steps=1_000_000, seed=seed)
    known, states = gym.make(name).get_wrapper_attr("dynamics"), np.arange(713)  # not yet ended
    moves, rewards = (known[key][states, agent.act(states)] for key in ("tx_mat", "r_mat"))
    survival = np.linalg.solve(np.eye(713) - moves[:, states], (moves * rewards).sum(axis=1))
    return f"exact survival {known['d_0'][states] @ survival:.4f}"


def slippery_maze(seed: int) -> str:
    agent = qlearn.train(qlearn.Maze.random(100, 100, slip=0.1), seed=seed)
    return f"{agent.stopped} at {agent.steps:,} steps"


def tic_tac_toe(seed: int, algo: str = "q") -> str:
    """The worst result over every line of play, so no minimax player can do better against it."""
    from pettingzoo.classic import tictactoe_v3

    agent = qlearn.train(tictactoe_v3.env, algo, seed=seed)

    @functools.cache
    def worst(board: Board, agents_turn: bool) -> int:
        if any(all(board[square] == -1 for square in line) for line in LINES):
            return -1 if agents_turn else 1
        free = [square for square in range(9) if not board[square]]
        if free and agents_turn:
            grid = np.reshape(board, (3, 3))
            planes = np.stack([grid == 1, grid == -1], axis=2).astype(np.int8)
            free = [agent.act({"observation": planes, "action_mask": np.int8(grid.ravel() == 0)})]
        after = [tuple(-1 if i == move else -x for i, x in enumerate(board)) for move in free]
        return min((worst(each, not agents_turn) for each in after), default=0)

    first, second = (["draws", "wins", "LOSES"][worst((0,) * 9, turn)] for turn in (True, False))
    return f"at worst {first} going first and {second} going second; {agent.steps:,} steps"


TASKS: dict[str, Callable[[int], str]] = {
    "deep-sea-14": functools.partial(deep_sea, 14, 50_000),
    "deep-sea-30": functools.partial(deep_sea, 30, 1_000_000),
    "sepsis": sepsis,
    "slippery-maze": slippery_maze,
    "tic-tac-toe": tic_tac_toe,
}

if __name__ == "__main__":
    run_tasks(__doc__, TASKS)
