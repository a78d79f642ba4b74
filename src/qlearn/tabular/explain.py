"""A few steps of the kernel on a copy of a table, with every number that they use."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from qlearn.tabular import kernel
from qlearn.tabular.agent import TabularQ
from qlearn.tabular.table import Table
from qlearn.tasks.stepping import Stepper


def walk(agent: TabularQ, stepper: Stepper, count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Steps from the start of an episode. Values are minus infinity where illegal."""
    if agent.steps:
        agent.prepare()  # a saved run's visits and second table are in its checkpoint
    table = copy.deepcopy(agent.table)
    clock = agent.clock.copy() if agent.steps else agent.new_clock()
    action = -1
    for number in range(count):
        if action < 0:
            seen = copy.deepcopy(stepper.reset(None if number else seed))
            state = _enter(table, seen, stepper.mask)
            action = kernel.choose(table.cells, table.legal, clock, state)
        step = {
            "state": seen,
            "values": _legal_only(table, state, table.values(np.array([state]))[0]),
            "epsilon": kernel.epsilon(clock),
            "explored": kernel.explores(clock),
            "action": action,
        }
        seen, reward, terminated, truncated = stepper.step(action)
        seen, terminated, truncated = copy.deepcopy(seen), bool(terminated), bool(truncated)
        after = _enter(table, seen, None if terminated else stepper.mask)

        # `learn` keeps its numbers to itself, so the same update is first made on two spare rows.
        rows = [state, after]
        spare = table.cells[rows]
        target, error, rate, plane = kernel.update(
            spare, table.legal[rows], clock, 0, action, reward, 1, terminated
        )
        next_values = _legal_only(table, after, table.cells[after, plane])
        step |= {
            "predicted": table.cells[state, plane, action],
            "rewards": [reward],
            "next_state": seen,
            "terminated": terminated,
            "truncated": truncated,
            "next_values": None if terminated else next_values,
            "next_action": None if terminated else next_values.argmax(),
            "target": target,
            "error": error,
            "learning_rate": rate,
            "new_value": spare[0, plane, action],
        }
        if agent.settings.double:
            judged = _legal_only(table, after, table.cells[after, 2 - plane])
            step |= {"table": "AB"[plane // 2], "judged_values": None if terminated else judged}
        yield step
        action = kernel.learn(table.cells, table.legal, clock, reward, after, terminated, truncated)
        state = after


def _enter(table: Table, seen: Any, mask: np.ndarray | None) -> int:
    row = table.add(table.states.digits([part.read(seen)[None] for part in table.states.leaves])[0])
    if mask is not None:
        table.legal[row] = mask
    return row


def _legal_only(table: Table, row: int, values: np.ndarray) -> np.ndarray:
    return np.where(table.legal[row], values, -np.inf)
