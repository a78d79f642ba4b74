"""The columns that a policy reads: what a run keeps of each, and their values as numbers."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading import tables
from qlearn.logs.reading.cells import MISSING, Cells, Kind, folded, is_number
from qlearn.logs.reading.tables import Table

Label = str | int | float | bool
MOST_ACTIONS = 1000
MOST_CATEGORIES = 10_000
UNKNOWN = -1  # the code of a category that the log never had
# Actions such as 007, 10%, 3+ and 5 mg, and whole numbers that a float would round.
_SPELLED = re.compile(r"^none$|^0\d|^\d{16}|%|\d\+$|\d ?[^\W\d_e]")


@dataclass(frozen=True)
class Column:
    """Values are float32: a number (NaN if missing), a date's days, or a category's index."""

    name: str
    kind: Kind
    categories: Sequence[str] = ()  # sorted; "" is a missing value
    array: str | None = None  # the name of the array column that this is an entry of

    def read(self, cells: Cells) -> np.ndarray:
        if self.kind == "category":
            codes, words = cells.categories()
            return self.codes_of(words)[codes]
        if self.kind == "flag":
            return cells.flags()
        return cells.days() if self.kind == "date" else cells.numbers()

    def codes_of(self, words: Sequence[str]) -> np.ndarray:
        return np.array([self._codes.get(folded(word), UNKNOWN) for word in words], np.float32)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {folded(word): code for code, word in enumerate(self.categories)}

    def shown(self, values: np.ndarray) -> list[Label | None]:
        """The values as a user would write them, with None for a missing one."""
        if self.kind == "category":
            words = [word or None for word in (*self.categories, "")]
            return [words[code] for code in values.astype(int).tolist()]
        if self.kind == "date":
            moments = (values.astype(float) * 86_400).astype("datetime64[s]")
            return [None if text == "NaT" else text for text in moments.astype(str).tolist()]
        exact = values.astype(str).astype(float).tolist()  # 0.1, and not float32's 0.10000000149
        whole = bool if self.kind == "flag" else int
        return [None if x != x else whole(x) if x.is_integer() else x for x in exact]


def describe(cells: Cells, array: str | None = None) -> tuple[Column, np.ndarray]:
    """What a column of a log is, and its values."""
    if cells.kind != "category":
        column = Column(cells.name, cells.kind, array=array)
        return column, column.read(cells)
    codes, words = cells.categories()
    if len(words) > MOST_CATEGORIES:
        raise QlearnError(
            f"Column {cells.name!r} has {len(words):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group them, or name the other columns with --observation."
        )
    return Column(cells.name, "category", tuple(words), array), codes


def actions_of(cells: Cells) -> tuple[list[Label], np.ndarray]:
    """The sorted labels of the actions, and each row's index among them."""
    labels: list[Label]
    cells = replace(cells, declared=False)
    if _are_words(cells):
        codes, labels = cells.categories()  # type: ignore[assignment]
        cells.complete(np.where(np.array(labels) == "", np.nan, 0)[codes], "an action")
    elif cells.words is None and cells.values.dtype.kind in "iu":  # a float would round large ones
        distinct, codes = np.unique(cells.values, return_inverse=True)
        labels = distinct.tolist()
    else:
        values = cells.flags() if cells.kind == "flag" else cells.numbers()
        distinct, codes = np.unique(cells.complete(values, "an action"), return_inverse=True)
        if cells.values.dtype == np.float32:
            distinct = distinct.astype(np.float32).astype(str).astype(float)
        whole = bool if cells.kind == "flag" else int if (distinct % 1 == 0).all() else float
        labels = list(map(whole, distinct))
    if len(labels) > MOST_ACTIONS:
        raise QlearnError(
            f"Column {cells.name!r} has {len(labels):,} different actions, and the limit is "
            f"{MOST_ACTIONS:,}. Round or group them into a few levels."
        )
    if isinstance(labels[0], float) and len(labels) > max(20, len(codes) / 2):
        raise QlearnError(
            f"Column {cells.name!r} has {len(labels):,} different actions in {len(codes):,} rows, "
            "so it is continuous. Round or group them into a few levels."
        )
    return labels, codes.astype(np.int32)


def _are_words(cells: Cells) -> bool:
    """Whether actions keep their spelling, since as numbers they would be other labels."""
    words = [folded(word) for word in cells.words or ()]
    if set(words) <= {"true", "false"}:
        return False
    if cells.kind != "number" or any(map(_SPELLED.search, words)):
        return True
    # A word among numbers is an action if it is common, and otherwise a slip to point out.
    named = [word[:1].isalpha() and word not in MISSING and not is_number(word) for word in words]
    return bool(np.array(named)[cells.values].sum() >= max(5, len(cells.values) / 200))


def read_table(columns: Sequence[Column], table: Table) -> np.ndarray:
    values = np.empty((table.rows, len(columns)), np.float32)
    for i, column in enumerate(columns):
        values[:, i] = column.read(table[table.find(column.name, "the policy to read")[0]])
    return values


def read_observations(columns: Sequence[Column], given: object) -> tuple[np.ndarray, bool]:
    """The values of a dict, a list of dicts, a data frame, or arrays in the columns' order. Also
    says whether that was a batch."""
    names = [column.name for column in columns]
    if not names:  # the policy reads nothing, so only the number of rows matters
        batched = isinstance(given, list) or hasattr(given, "columns")
        return np.empty((len(given) if batched else 1, 0), np.float32), batched  # type: ignore[arg-type]
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        given = {key: [row.get(key) for row in given] for key in given[0]}
    elif hasattr(given, "_asdict"):
        given = given._asdict()
    elif hasattr(given, "to_dict") and not hasattr(given, "columns"):
        given = given.to_dict()  # one row of a data frame
    if hasattr(given, "columns"):
        return read_table(columns, tables.from_memory(given)), True
    if isinstance(given, Mapping):
        arrays = {folded(column.array) for column in columns if column.array}
        wanted = arrays | set(map(folded, names))
        cells = {key: value for key, value in given.items() if folded(str(key)) in wanted} or given
        batched = any(np.ndim(value) > (folded(str(key)) in arrays) for key, value in cells.items())
        table = tables.from_memory(cells if batched else {k: [v] for k, v in cells.items()})
        table.name = "The observation"
        return read_table(columns, table), batched
    values = np.asarray(given, object if any(c.kind != "number" for c in columns) else None)
    batched = values.size != len(names) or (values.ndim > 1 and len(values) == 1)
    if values.size % len(names) or (batched and values.size != len(values) * len(names)):
        raise QlearnError(
            f"Give an observation as a dict or data frame of {', '.join(names):.300}."
        )
    table = tables.from_memory(dict(zip(names, values.reshape(-1, len(names)).T, strict=True)))
    return read_table(columns, table), batched


def read_mask(names: Sequence[str], given: object, batched: bool) -> np.ndarray:
    """From the same rows as the observation, in the columns that the log had it in."""
    flags = [Column(name, "flag", array=name.rpartition("_")[0]) for name in names]
    with suppress(QlearnError):
        first = given[0] if isinstance(given, list) else given
        if hasattr(first, "keys") or hasattr(first, "columns"):
            found = read_observations(flags, given)[0] == 1
            return found if batched else found[0]
    raise QlearnError(
        f"This agent learned with a mask. Give the columns {', '.join(names):.200} too, or call "
        "agent.act(obs, mask)."
    )


def translate(values: np.ndarray, source: Sequence[Column], target: Sequence[Column]) -> np.ndarray:
    """One log's values, in the columns and category codes of another."""
    if list(source) == list(target):
        return values
    places = {folded(column.name): i for i, column in enumerate(source)}
    found = np.empty((len(values), len(target)), np.float32)
    for i, column in enumerate(target):
        if (place := places.get(folded(column.name))) is None:
            raise QlearnError(
                f"The policy reads {column.name!r}, and that is not among this log's observation "
                f"columns: {', '.join(each.name for each in source):.300}."
            )
        distinct, codes = np.unique(values[:, place], return_inverse=True)
        cells = Cells.of(column.name, np.array(source[place].shown(distinct), object))
        numeric = column.kind == source[place].kind != "category"
        found[:, i] = values[:, place] if numeric else column.read(cells)[codes]
    return found
