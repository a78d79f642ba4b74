"""An agent's action and values for each row of a file."""

from typing import NamedTuple

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.errors import QlearnError
from qlearn.logs.reading import columns, files, rows
from qlearn.logs.reading.cells import Cells
from qlearn.logs.task import Logged

_BATCH = 16_384


class Recommendations(NamedTuple):
    keys: dict[str, np.ndarray]  # those of the run's episode and time columns that the file has
    actions: np.ndarray
    values: np.ndarray  # minus infinity for an action with no evidence, or one that is not allowed
    notes: list[str]


def recommend(agent: AnyAgent, source: object) -> Recommendations:
    task = agent.task
    if not isinstance(task, Logged):
        raise QlearnError(f"This run learned {task.name}, which has no columns. Use agent.act.")
    encoding, roles = task.record.encoding, task.record.roles
    names, keyed = (
        [encoding.columns[i].name for i in encoding.read],
        [*roles["episode"], *roles["time"]],
    )
    with files.opened(source, names, exact=keyed) as table:
        if not table.rows:
            raise QlearnError(f"{table.name} has no rows. Give one for each decision to make.")
        values, legal = rows.read(encoding.columns, encoding.read, table, roles), None
        keys = {name: _as_given(table[name]) for each in keyed for name in table.lookup(each)}
        if roles["mask"]:
            masks = [table[table.find(name, "the mask")[0]] for name in roles["mask"]]
            legal = np.stack([cells.complete(cells.flags(), "its mask") == 1 for cells in masks], 1)
            if (none := legal.sum(axis=1) == 0).any():
                masks[0].refuse(none, "and that row's mask allows no action. Allow at least one.")
    chosen, q = [], []
    for first in range(0, len(values), _BATCH):
        leaves = encoding.leaves(values[first : first + _BATCH])
        allowed = None if legal is None else legal[first : first + _BATCH]
        chosen.append(task.decide(agent.policy, leaves, allowed))
        q.append(agent.policy.q_values(leaves))
    notes = [
        f"{count:,} rows have a {column.name!r} that the log never had, and get a guess."
        for column, cells in zip(encoding.columns, values.T, strict=True)
        if column.kind == "category" and (count := int((cells == columns.UNKNOWN).sum()))
    ]
    allowed = np.where(True if legal is None else legal, np.concatenate(q), -np.inf)
    return Recommendations(keys, task.labels[np.concatenate(chosen)], allowed, notes)


def _as_given(cells: Cells) -> np.ndarray:
    return cells.values if cells.words is None else np.array(cells.words, object)[cells.values]
