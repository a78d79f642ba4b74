"""A table as CSV, with states and actions that a person can read."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.runs.cells import inert
from qlearn.errors import QlearnError
from qlearn.logs.task import Logged
from qlearn.tabular.policy import TablePolicy
from qlearn.tabular.table import Table
from qlearn.tasks.maze import Maze

_BEST = "best action"


def render(agent: AnyAgent) -> tuple[Iterable[bytes], Mapping[str, object]]:
    policy, names = agent.policy, agent.task.action_names
    if not isinstance(policy, TablePolicy) or policy.table.tiles:
        kind = "has tiles in place of states" if agent.tabular else f"is a {agent.title} network"
        raise QlearnError(
            f"Only a table can be written as CSV, and this {kind}. End the name in .onnx."
        )
    indices, q = policy.table.indices, policy.table.values()
    columns = _state_columns(policy.table, indices)
    best = _inert_cells(names)[policy.actions()]
    if maze := _maze(agent):
        rows, places = np.divmod(indices[:, 0], maze.grid.shape[1])
        tiles = _inert_cells(maze.grid.ravel().tolist())
        columns += [("row", rows), ("column", places), ("tile", tiles)]
        acts = maze.model.legal.any(axis=1)
        columns, q, best = [(name, cells[acts]) for name, cells in columns], q[acts], best[acts]
    if isinstance(agent.task, Logged):
        logged = policy.table.tried().any(axis=1)
        shown = agent.task.record.encoding.shown(indices[logged])
        columns = [(f"observation.{name}", _inert_cells(cells)) for name, cells in shown.items()]
        q, best = q[logged], best[logged]
        if prices := agent.task.prices:  # that keep a budget
            best = _inert_cells(names)[(q - prices).argmax(axis=1)]
    columns.append((_BEST, best))
    header = [name for name, _ in columns] + [f"Q({name})" for name in names]
    body = (
        [*state, *("" if value == -math.inf else value for value in values.tolist())]
        for *state, values in zip(*(cells for _, cells in columns), q, strict=True)
    )
    return _lines(itertools.chain([header], body)), {"rows": len(q), "columns": header}


def is_export(path: Path) -> bool:
    """By its header, so that a copy to which someone has added a column is safe too."""
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            header = next(csv.reader(file), [])
        except csv.Error:
            return False
    if _BEST not in header:
        return False
    place = header.index(_BEST)
    states = all(re.match(r"observation|(row|column|tile)$", name) for name in header[:place])
    return states and all(name.startswith("Q(") for name in header[place + 1 :])


def _state_columns(table: Table, indices: np.ndarray) -> list[tuple[str, np.ndarray]]:
    states, columns, first = table.states, [], 0
    with_text = [leaf for leaf in states.leaves if leaf.text]
    for leaf in states.leaves:
        own, first = indices[:, first : first + leaf.size], first + leaf.size
        if leaf.text:
            texts = np.full(len(indices), "", object)
            for row, parts in table.texts.items():
                texts[row] = inert(parts[with_text.index(leaf)])
            columns.append((leaf.name, texts))
            continue
        for number, index in enumerate(np.ndindex(leaf.shape)):
            cells = own[:, number]
            if leaf in states.edges:
                cells = _ranges(states.edges[leaf][number])[cells]
            columns.append((leaf.name + "".join(f"[{i}]" for i in index), cells))
    return columns


def _inert_cells(cells: Iterable[object]) -> np.ndarray:
    return np.array([inert(cell) for cell in cells], object)


def _ranges(edges: np.ndarray) -> np.ndarray:
    """Each bin's range, to a thousandth of a bin's width."""
    ends = edges.tolist()
    if len(ends) > 1 and ends[1] > ends[0]:
        decimals = 3 - math.floor(math.log10(ends[1] - ends[0]))
        ends = [round(end, decimals) + 0.0 for end in ends]  # adding 0 turns -0 into 0
    pairs = itertools.pairwise([-math.inf, *ends, math.inf])
    return np.array([f"[{low}, {high})" for low, high in pairs], object)


def _maze(agent: AnyAgent) -> Maze | None:
    try:
        return agent.task.maze
    except QlearnError:  # the user's own task, not named again
        return None


def _lines(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(row)
        yield line.getvalue().encode(errors="replace")
