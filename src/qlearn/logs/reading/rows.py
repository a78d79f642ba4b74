"""The rows that a policy is asked about: a dict, a list of dicts, a data frame or arrays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading import episodes, tables
from qlearn.logs.reading.cells import folded
from qlearn.logs.reading.columns import Column, joined
from qlearn.logs.reading.tables import Table

RoleNames = Mapping[str, Sequence[str]]
HISTORY = "episode", "time", "action", "reward"  # the roles that the past is worked out from


def as_table(
    columns: Sequence[Column], given: object, more: Sequence[str] = ()
) -> tuple[Table, bool]:
    """Also says whether that was a batch. Arrays have the log's columns in order. Of a dict, only
    those and the keys in `more` are read."""
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        given = {key: [row.get(key) for row in given] for key in given[0]} or [[]] * len(given)
    elif hasattr(given, "_asdict"):
        given = given._asdict()
    elif hasattr(given, "to_dict") and not hasattr(given, "columns"):
        given = given.to_dict()  # one row of a data frame
    if hasattr(given, "columns"):
        return tables.from_memory(given), True
    if isinstance(given, Mapping):
        arrays = {folded(column.array) for column in columns if column.array}
        wanted = arrays | {folded(name) for name in (*(column.name for column in columns), *more)}
        cells = {key: value for key, value in given.items() if folded(str(key)) in wanted} or given
        batched = any(np.ndim(value) > (folded(str(key)) in arrays) for key, value in cells.items())
        table = tables.from_memory(cells if batched else {k: [v] for k, v in cells.items()})
        table.name, table.rows = "The observation", table.rows if batched else 1
        return table, batched
    names = [column.name for column in columns if not column.past]
    if not names:  # only the number of rows matters
        return Table("The observation", len(given) if isinstance(given, list) else 1), isinstance(
            given, list
        )
    values = np.asarray(given, object if any(c.kind != "number" for c in columns) else None)
    batched = values.size != len(names) or (values.ndim > 1 and len(values) == 1)
    if values.size % len(names) or (batched and values.size != len(values) * len(names)):
        raise QlearnError(
            f"Give an observation as a dict or data frame of {', '.join(names):.300}."
        )
    return tables.from_memory(
        dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    ), batched


def read(
    columns: Sequence[Column], needed: Sequence[int], table: Table, roles: RoleNames
) -> np.ndarray:
    """The values of the `needed` columns. A past that the table doesn't give is unknown."""
    values = np.zeros((table.rows, len(columns)), np.float32)
    for i, column in ((i, columns[i]) for i in needed):
        if not column.past:
            values[:, i] = column.read(table[table.find(column.name, "the policy to read")[0]])
            continue
        values[:, i] = _from_earlier_rows(column, table, roles)
        # A log's own column of that name may count from 1, or in days.
        if (named := table.lookup(column.name)) and not (
            column.name == "step" and _has_history(table, roles)
        ):
            values[:, i] = column.read(table[named[0]])
    return values


def _has_history(table: Table, roles: RoleNames) -> bool:
    names = [name for role in ("episode", "time", "action") for name in roles[role]]
    given = table.lookup("previous_action") or table.lookup("previous_reward")
    return bool(roles["episode"]) and all(map(table.lookup, names)) and not given


def _from_earlier_rows(column: Column, table: Table, roles: RoleNames) -> np.ndarray:
    found = np.full(table.rows, 0 if column.kind == "category" else np.nan, np.float32)
    if not _has_history(table, roles):
        return found
    whose, when = ([table[table.lookup(name)[0]] for name in roles[role]] for role in HISTORY[:2])
    order, first, _ = episodes.ordered(whose, when, table.rows)
    places = np.arange(table.rows)
    if column.name == "step":
        found[order] = places - np.maximum.accumulate(places * first)
    elif column.kind == "category":
        parts = [table[table.lookup(name)[0]].categories() for name in roles["action"]]
        words = map(joined, zip(*(np.array(words)[codes] for codes, words in parts), strict=True))
        found[order[~first]] = column.codes_of(list(words)).clip(min=0)[order[places[~first] - 1]]
    elif named := table.lookup(roles["reward"][0]):
        cells = table[named[0]]
        rewards = cells.flags() if cells.kind == "flag" else cells.numbers()
        found[order[~first]] = rewards[order[places[~first] - 1]]
    return found


def read_mask(names: Sequence[str], given: object, batched: bool) -> np.ndarray:
    """From the same rows as the observation, in the columns that the log had it in."""
    flags = [Column(name, "flag", array=name.rpartition("_")[0]) for name in names]
    with suppress(QlearnError):
        first = given[0] if isinstance(given, list) else given
        if hasattr(first, "keys") or hasattr(first, "columns"):
            found = read(flags, range(len(flags)), as_table(flags, given)[0], {}) == 1
            return found if batched else found[0]
    raise QlearnError(
        f"This agent learned with a mask. Give the columns {', '.join(names):.200} too, or call "
        "agent.act(obs, mask)."
    )
