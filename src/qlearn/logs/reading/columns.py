"""The columns that a policy reads: what a run keeps of each, and their values as numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from qlearn.errors import QlearnError, nearest
from qlearn.logs.reading.cells import MISSING, Cells, Kind, folded, is_number

Label = str | int | float | bool
MOST_ACTIONS = 1000
MOST_CATEGORIES = 10_000
NOT_LOGGED = -1  # the index of an action that a log never took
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
    past: bool = False  # whether it is worked out from the episode's earlier rows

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


def past_columns(actions: Sequence[Label]) -> list[Column]:
    """A row's place in its episode, and the action and the reward of the row before."""
    words = ("", *(joined([label]) for label in actions))
    return [
        Column("step", "number", past=True),
        Column("previous_action", "category", words, past=True),
        Column("previous_reward", "number", past=True),
    ]


def describe(cells: Cells, array: str | None = None) -> tuple[Column, np.ndarray]:
    """What a column of a log is, and its values."""
    if cells.kind != "category":
        column = Column(cells.name, cells.kind, array=array)
        return column, column.read(cells)
    codes, words = cells.categories()
    if len(words) > MOST_CATEGORIES:
        raise QlearnError(
            f"Column {cells.name!r} has {len(words):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group them, or leave the column out with --ignore."
        )
    return Column(cells.name, "category", tuple(words), array), codes


def joined(parts: Iterable[object]) -> str:
    """The label of an action of several columns."""
    return " + ".join(str(int(x) if isinstance(x, float) and x % 1 == 0 else x) for x in parts)


def indices(labels: Sequence[object], among: Sequence[Label]) -> np.ndarray:
    """Where each label stands among others, or NOT_LOGGED. 5, 5.0 and "5" are one label."""

    def key(label: object) -> str:
        if isinstance(label, tuple | list):
            return folded(joined(label))
        whole = isinstance(label, float | np.floating | bool | np.bool_) and label % 1 == 0
        return folded(str(int(label) if whole else label))  # type: ignore[call-overload]

    places = {k: i for i, label in enumerate(among) for k in (folded(str(label)), key(label))}
    return np.array([places.get(key(label), NOT_LOGGED) for label in labels], np.int32)


def by_action(
    given: Mapping[Any, Any], actions: Sequence[Label], what: str, most: float = np.inf
) -> dict[Label, float]:
    """A user's number for each of some actions, under the log's own labels."""
    if not isinstance(given, Mapping):
        raise QlearnError(f"{what} is a dict from actions to numbers, not {given!r:.60}.")
    found: dict[Label, float] = {}
    for (label, value), place in zip(given.items(), indices(list(given), actions), strict=True):
        if place == NOT_LOGGED:
            raise QlearnError(
                f"{what} names {label!r}, which the log never took."
                f"{nearest(str(label), map(str, actions))} Its actions: {actions!r:.200}."
            )
        bounded = most < np.inf
        amount = float(value) if isinstance(value, Real) else np.nan
        if not np.isfinite(amount) or (bounded and not 0 <= amount <= most):
            wanted = f"a share from 0 to {most:g}" if bounded else "a number"
            raise QlearnError(f"The {what} of {label!r} must be {wanted}, not {value!r:.60}.")
        found[actions[place]] = float(value)
    return found


def actions_of(parts: Sequence[Cells]) -> tuple[list[Label], np.ndarray, list[list[Label]]]:
    """The sorted labels of the actions, each row's index among them, and each label's value in
    each column."""
    each = [_actions_in(cells) for cells in parts]
    if len(each) == 1:
        return *each[0], [[label] for label in each[0][0]]
    taken, codes = np.unique(np.stack([codes for _, codes in each], 1), axis=0, return_inverse=True)
    values = [[labels[i] for (labels, _), i in zip(each, row, strict=True)] for row in taken]
    return [joined(row) for row in values], codes.astype(np.int32), values


def require_few(actions: Sequence[Label], rows: int, names: Sequence[str]) -> None:
    found = f"Column {' + '.join(names)!r} has {len(actions):,} different actions"
    fix = "Round or group them into a few levels."
    if len(actions) > MOST_ACTIONS:
        raise QlearnError(f"{found}, and the limit is {MOST_ACTIONS:,}. {fix}")
    if isinstance(actions[0], float) and len(actions) > max(20, rows / 2):
        raise QlearnError(f"{found} in {rows:,} rows, so it is continuous. {fix}")


def _actions_in(cells: Cells) -> tuple[list[Label], np.ndarray]:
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
        found[:, i] = values[:, place]
        if column != source[place] and not column.kind == source[place].kind != "category":
            distinct, codes = np.unique(values[:, place], return_inverse=True)
            cells = Cells.of(column.name, np.array(source[place].shown(distinct), object))
            found[:, i] = column.read(cells)[codes]
    return found
