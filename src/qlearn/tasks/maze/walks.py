"""Walks through a maze's grid: its moves, the cheapest safe ways, and random mazes."""

import heapq
import math

import numpy as np

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
ENDINGS = {"G": "gold", "H": "hurdle", "L": "lost"}


def neighbours(grid: np.ndarray) -> np.ndarray:
    """For each tile and move, the tile that it reaches, or -1 where there is no such move."""
    rows, columns = grid.shape
    tiles = np.where(grid == "#", -1, np.arange(grid.size).reshape(grid.shape))
    edged = np.pad(tiles, 1, constant_values=-1)
    reached = np.stack(
        [edged[1 + down :][:rows, 1 + right :][:, :columns] for down, right in MOVES.values()], -1
    )
    reached[np.isin(grid, ["#", *ENDINGS])] = -1
    return reached.reshape(-1, len(MOVES))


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
