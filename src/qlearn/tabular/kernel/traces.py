"""Replacing eligibility traces, kept as a short list so that their cost is not the table's size."""

import math

import numpy as np

from qlearn.agent.compiling import called
from qlearn.tabular.kernel.records import Arrays, Record, record
from qlearn.tabular.kernel.values import row_of, tilings

# `traces[env]` has the oldest first.
TRACE = record(row="i8", action="i4", tiling="i4", eligibility="f8", step_size="f8")
FAINTEST = 1e-3  # eligibility that is kept
MOST_STEPS = 10_000  # that a trace reaches back


def steps_kept(decay: float) -> int:
    """How many steps it takes a trace to fade, at this decay for each."""
    if not 0 < decay < 1:
        return MOST_STEPS if decay else 1
    return min(math.ceil(math.log(FAINTEST) / math.log(decay)) + 1, MOST_STEPS)


@called
def follow(
    arrays: Arrays,
    tiles: np.ndarray | None,
    traces: np.ndarray,
    env: Record,
    table: int,
    state: int,
    action: int,
    td_error: float,
    step_size: float,
    discount: float,
) -> None:
    """Give earlier pairs their share of the present pair's TD error, and add that pair."""
    run, kept = arrays.run[0], 0
    decay = run.gamma * run.trace_decay * discount
    for index in range(max(0, env.traces + tilings(tiles) - len(traces)), env.traces):
        old = traces[index]
        is_present = old.action == action and old.row == np.int64(row_of(tiles, state, old.tiling))
        if abs(old.eligibility) >= FAINTEST and not is_present:
            arrays.cells[old.row, table, old.action].value += (
                old.step_size * old.eligibility * td_error
            )
            old.eligibility *= decay
            traces[kept] = old
            kept += 1
    for tiling in range(tilings(tiles)):
        new = traces[kept + tiling]
        new.row, new.action, new.tiling = row_of(tiles, state, tiling), action, tiling
        new.eligibility, new.step_size = decay, step_size
    env.traces = kept + tilings(tiles)
