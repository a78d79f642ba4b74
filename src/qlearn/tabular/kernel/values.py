"""Reading a state's values, and moving one.

With tile coding a state has a row in each tiling, which `tiles[state]` lists, and its value is the
mean of theirs. With `tiles` None, a state is its own row.
"""

import numpy as np

from qlearn.agent.compiling import inlined
from qlearn.tabular.kernel.records import MOST_VISITS, Arrays, Record

_BARRED = np.array([-np.inf, 0.0])  # by whether an action is legal


@inlined
def actions(arrays: Arrays) -> int:
    return len(arrays.unrolled) or len(arrays.values)


@inlined
def tables(arrays: Arrays) -> int:
    return 1 if len(arrays.unrolled) else arrays.cells.shape[1]


@inlined
def tilings(tiles: np.ndarray | None) -> int:
    if tiles is None:
        return 1
    return tiles.shape[1]


@inlined
def row_of(tiles: np.ndarray | None, state: int, tiling: int) -> np.uint64:
    """Unsigned, since an index that can't be negative needs no check."""
    if tiles is None:
        return np.uint64(state)
    return np.uint64(tiles[state, tiling])


@inlined
def value_of(
    cells: np.ndarray, tiles: np.ndarray | None, state: int, table: int, action: int
) -> float:
    total = cells[row_of(tiles, state, 0), table, np.uint64(action)].value
    for tiling in range(1, tilings(tiles)):
        total += cells[row_of(tiles, state, tiling), table, action].value
    return total / tilings(tiles)


@inlined
def read(arrays: Arrays, tiles: np.ndarray | None, state: int, table: int, out: np.ndarray) -> None:
    """One table's values, with minus infinity for illegal actions."""
    for action in range(actions(arrays)):
        barred = _BARRED[np.uint8(arrays.legal[np.uint64(state), action])]
        out[action] = value_of(arrays.cells, tiles, state, table, action) + barred


@inlined
def read_mean(arrays: Arrays, tiles: np.ndarray | None, state: int, out: np.ndarray) -> None:
    """The values that actions go by: with two tables, their mean."""
    read(arrays, tiles, state, 0, out)
    if tables(arrays) > 1:
        for action in range(actions(arrays)):
            out[action] = (out[action] + value_of(arrays.cells, tiles, state, 1, action)) / 2


@inlined
def largest(arrays: Arrays, values: np.ndarray) -> float:
    best = values[0]
    for action in range(1, actions(arrays)):
        best = max(best, values[action])
    return best


@inlined
def first_largest(arrays: Arrays, values: np.ndarray) -> int:
    best = 0
    for action in range(1, actions(arrays)):
        best = action if values[action] > values[best] else best
    return best


@inlined
def step_size(run: Record, cell: Record) -> float:
    if run.step_size > 0:
        return run.step_size
    return run.step_size_decay / (run.step_size_decay * run.slowness + cell.visits)


@inlined
def move(
    cells: np.ndarray,
    tiles: np.ndarray | None,
    run: Record,
    state: int,
    table: int,
    action: int,
    target: float,
    td_error: float,
) -> float:
    """Move a value toward its target and count the visit. Returns the step size."""
    total = 0.0
    for tiling in range(tilings(tiles)):
        cell = cells[row_of(tiles, state, tiling), table, np.uint64(action)]
        alpha = step_size(run, cell)
        if tiles is None:
            cell.value = target - (1 - alpha) * td_error  # so that an alpha of 1 is exact
        else:
            cell.value += alpha * td_error
        cell.visits += cell.visits < MOST_VISITS
        total += alpha
    return total / tilings(tiles)


@inlined
def step_size_decay(run: Record) -> float:
    """The visits after which the falling step size has halved. A value must stay loose for as
    many updates as a reward can take to reach it, which the discount and the length of an episode
    both bound. Any longer only leaves more noise in it, so it shrinks as the planned end nears."""
    if run.averages:
        return 1.0
    visits = 1 + 1 / max(1 - run.gamma, 1e-4)
    if run.terminations:
        visits = min(visits, 5 * run.step / run.terminations, 101.0)
    left = 1 - run.step / run.schedule_length
    return max(1.0, 2 * left * visits) if 0 < left < 0.5 else visits
