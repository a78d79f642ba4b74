"""Walks through a maze's grid: its moves, the cheapest safe ways, and random mazes."""

import heapq
import math

import numpy as np

from qlearn.tasks.grid import MOVES


def neighbours(grid: np.ndarray) -> np.ndarray:
    """For each tile and move, the tile beside it, or -1 where that is a wall or off the grid."""
    rows, columns = grid.shape
    tiles = np.where(grid == "#", -1, np.arange(grid.size).reshape(grid.shape))
    edged = np.pad(tiles, 1, constant_values=-1)
    beside = [edged[1 + down :][:rows, 1 + right :][:, :columns] for down, right in MOVES.values()]
    return np.stack(beside, -1).reshape(-1, len(MOVES))


def landings(beside: np.ndarray, wind: tuple[int, ...]) -> np.ndarray:
    """Where each move ends. A wall stops it, and the wind of the column that it leaves adds to
    its rise."""
    here = np.arange(len(beside))[:, None]
    stopped = np.where(beside < 0, here, beside)
    if not any(wind):
        return stopped
    downs = np.array([down for down, _ in MOVES.values()])
    rises = np.array(wind)[here % len(wind)] - downs
    landed = np.where(downs == 0, stopped, here)
    up, down = (list(MOVES).index(name) for name in ("up", "down"))
    for done in range(min(int(np.abs(rises).max()), len(beside) // len(wind))):
        landed = np.where(abs(rises) > done, stopped[landed, np.where(rises > 0, up, down)], landed)
    return landed


def cheapest(reached: np.ndarray, costs: np.ndarray, start: int) -> np.ndarray:
    """The least cost of walking from `start` to each tile, given the cost of entering each."""
    best = [math.inf] * len(costs)
    best[start] = 0.0
    entering = costs.tolist()
    queue = [(0.0, start)]
    while queue:
        spent, tile = heapq.heappop(queue)
        for other in reached[tile].tolist():
            if other >= 0 and spent + entering[other] < best[other]:
                best[other] = spent + entering[other]
                heapq.heappush(queue, (best[other], other))
    return np.array(best)


def random_grid(rows: int, columns: int, seed: int) -> np.ndarray:
    """Scattered tiles, with the agent and the gold in opposite corners and a safe way between."""
    rng = np.random.default_rng(seed)
    grid = rng.choice(list(".#FHL"), (rows, columns), p=[0.71, 0.2, 0.04, 0.03, 0.02])
    downs = rng.permutation(np.arange(rows + columns - 2) < rows - 1)
    way = np.cumsum(downs), np.cumsum(~downs)
    grid[way] = np.where(grid[way] == "F", "F", ".")
    grid[0, 0], grid[-1, -1] = "A", "G"
    return grid
