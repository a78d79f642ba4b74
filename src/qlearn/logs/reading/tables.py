"""Data frames, dicts and Minari datasets, each as named columns of one length."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np

from qlearn.errors import QlearnError, nearest, require_memory
from qlearn.logs.reading.cells import Cells, clean, folded
from qlearn.tasks.observations import MASK_KEY

MOST_COLUMNS = 2000
MOST_CELLS = 1_000_000_000
_MINARI_ROLES = ("episode", "step", "action", "reward", "terminated", "truncated")


@dataclass
class Table:
    """Columns are fetched when asked for, so that a large log is never held twice."""

    name: str
    rows: int
    fetchers: dict[str, Callable[[], Cells]] = field(default_factory=dict)
    arrays: dict[str, list[str]] = field(default_factory=dict)  # the columns of each array column
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> Cells:
        return self.fetchers[name]()

    def lookup(self, name: str) -> list[str]:
        """The column with that name in any letter case, or those of an array with that name."""
        if name in self.fetchers:
            return [name]
        close = [each for each in self.fetchers if folded(each) == folded(name)]
        entry = re.compile(re.escape(folded(name)) + r"_\d+")
        entries = [each for each in self.fetchers if entry.fullmatch(folded(each))]
        return close if len(close) == 1 else self.arrays.get(name, entries)

    def find(self, name: str, purpose: str) -> list[str]:
        if not (found := self.lookup(name)) and "," in name:
            return [each for part in name.split(",") for each in self.find(part.strip(), purpose)]
        if not found:
            raise QlearnError(
                f"{self.name} has no column {name!r} for {purpose}.{nearest(name, self.fetchers)} "
                f"Its columns: {self.listing()}."
            )
        return found

    def listing(self) -> str:
        names = list(self.fetchers)
        return ", ".join(names[:40]) + (f" and {len(names) - 40:,} more" if names[40:] else "")

    def add(self, name: str, array: np.ndarray, declared: bool = False) -> None:
        """An array with more than one axis gives a column for each entry: name_0, name_1, ...
        So do cells that are lists. Cells that are dicts give one for each key."""
        if array.ndim == 0:
            array = np.broadcast_to(array, self.rows)
        if len(array) != self.rows:  # a dict may hold other things, which matter only if used
            return self.define(name, partial(self._refuse_length, name, len(array)))
        if array.dtype == object and array.ndim == 1:
            first = next((cell for cell in array if cell is not None and cell is not np.nan), None)
            if isinstance(first, Mapping):
                return self.add_all(name, _by_key(array.tolist(), f"Column {name!r}"))
            if isinstance(first, list | np.ndarray):
                array = _stacked(name, array, first)
        if array.ndim == 1:
            return self.define(name, partial(Cells.of, name, array, declared))
        flat = array.reshape(self.rows, math.prod(array.shape[1:]))
        require_size(self.rows, len(self.fetchers) + flat.shape[1])
        self.arrays[name] = [f"{name}_{i}" for i in range(flat.shape[1])]
        for part, column in zip(self.arrays[name], flat.T, strict=True):
            self.define(part, partial(Cells.of, part, column))

    def add_all(self, name: str, parts: Mapping[object, object]) -> None:
        """Columns that go together, as name_key."""
        before = len(self.fetchers)
        for key, values in parts.items():
            self.add(f"{name}_{key}", _array(values))
        self.arrays[name] = list(self.fetchers)[before:]

    def define(self, name: str, fetch: Callable[[], Cells]) -> None:
        if name in self.fetchers:
            raise QlearnError(f"{self.name} has two columns named {name!r}. Rename one.")
        self.fetchers[name] = fetch

    def _refuse_length(self, name: str, length: int) -> NoReturn:
        raise QlearnError(
            f"Column {name!r} has {length:,} rows, and most have {self.rows:,}. Give columns of "
            "one length, or leave it out."
        )


def from_memory(source: Any, title: str = "the log") -> Table:
    """`source` may be a frame of any library, which is known by what it can do."""
    if hasattr(type(source), "collect"):  # a lazy frame
        source = source.collect()
    if hasattr(source, "to_pydict"):  # an Arrow table
        source = source.to_pydict()
    if isinstance(source, list) and source:
        source = _by_key(source, title)
    groups, declared = {}, set()
    if isinstance(source, Mapping):
        groups = {name: each for name, each in source.items() if isinstance(each, Mapping)}
        if len(groups) == len(source):  # pandas gives each column as a dict by the rows' labels
            labels = dict.fromkeys(label for each in groups.values() for label in each)
            source = {name: list(map(each.get, labels)) for name, each in groups.items()}
            groups = {}
        columns = {name: _array(each) for name, each in source.items() if name not in groups}
    elif hasattr(source, "columns") and hasattr(source, "dtypes"):
        if len(set(source.columns)) < len(source.columns):
            raise QlearnError("The data frame has two columns of one name. Rename one.")
        kinds = {name: str(source[name].dtype).lower() for name in source.columns}
        columns = {
            name: _array(source[name].to_list())  # as an array, it would lose its keys
            if kind.startswith("struct")
            else np.asarray(source[name].to_numpy())
            for name, kind in kinds.items()
        }
        declared = {name for name, kind in kinds.items() if kind.startswith(("categ", "enum"))}
        for name in getattr(getattr(source, "index", None), "names", ()):
            if name is not None and name not in columns:  # pandas keeps these apart
                columns[name] = source.index.get_level_values(name).to_numpy()
    elif isinstance(source, np.ndarray) and source.dtype.names:
        columns = {name: source[name] for name in source.dtype.names}
    else:
        raise QlearnError(
            f"{source!r:.60} is not a log. Give a file or a folder, a data frame, a dict of "
            "arrays, or a Minari dataset."
        )
    lengths = Counter(len(array) for array in columns.values() if array.ndim)
    table = Table(title, lengths.most_common(1)[0][0] if lengths else len(columns) and 1)
    require_size(table.rows, len(columns))
    for name, array in columns.items():
        table.add(clean(str(name)), array, name in declared)
    for name, parts in groups.items():
        table.add_all(clean(str(name)), parts)
    return table


def from_minari(dataset: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The columns of a Minari dataset, and their roles."""
    pieces: dict[str, list[np.ndarray]] = {}
    roles: dict[str, Any] = {"time" if name == "step" else name: name for name in _MINARI_ROLES}
    for number, episode in enumerate(dataset.iterate_episodes()):
        steps, seen = len(episode.rewards), episode.observations
        mask = (getattr(episode, "infos", None) or {}).get(MASK_KEY)
        if isinstance(seen, Mapping):
            mask = seen.get(MASK_KEY, mask)
            seen = {key: part for key, part in seen.items() if key != MASK_KEY}
        observations = dict(named_arrays("observation", seen))
        if isinstance(seen, Mapping):  # so that `act` takes the same dict
            keyed = {name.removeprefix("observation_"): x for name, x in observations.items()}
            observations = observations if keyed.keys() & {*_MINARI_ROLES, "mask"} else keyed
        actions = dict(named_arrays("action", episode.actions))
        columns = actions | {
            "episode": np.full(steps, number),
            "step": np.arange(steps),
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
        for name, array in observations.items():
            columns |= {name: array[:-1], f"next_{name}": array[1:]}
        roles |= {"action": list(actions), "observation": list(observations)}
        roles["next_observation"] = [f"next_{name}" for name in observations]
        if mask is not None:
            if isinstance(mask, Mapping | tuple) or len(mask) != steps + 1:
                raise QlearnError(
                    f"Episode {number}'s {MASK_KEY} isn't one array with a row for each "
                    "observation. Give the log as a dict of arrays, and name its mask."
                )
            columns["mask"], roles["mask"] = mask[:-1], "mask"
        for name, array in columns.items():
            pieces.setdefault(name, []).append(np.asarray(array))
    return {name: np.concatenate(each) for name, each in pieces.items()}, roles


def named_arrays(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays inside an environment's observation, in the order of a task's leaves."""
    if isinstance(value, Mapping | tuple):
        keys = sorted(value, key=str) if isinstance(value, Mapping) else range(len(value))
        for key in keys:
            yield from named_arrays(f"{name}_{key}", value[key])
    else:
        yield name, np.asarray(value)


def _by_key(rows: list[Any], title: str) -> dict[object, list[object]]:
    """Dicts, one for each row, as a list for each key."""
    rows = [{} if row is None or row is np.nan else row for row in rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise QlearnError(
                f"{title} holds {row!r:.40} in data row {number:,}. Give each row its values by "
                "name, as a dict or a JSON object."
            )
    keys = dict.fromkeys(key for row in rows for key in row)
    require_size(len(rows), len(keys))
    return {key: [row.get(key) for row in rows] for key in keys}


def _array(values: object) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:  # the rows differ in shape, which `_stacked` mends or refuses
        return np.fromiter(values, object)  # type: ignore[call-overload]
    # NumPy would turn a missing value among words into the word "nan", and round a long id.
    kind = "" if hasattr(values, "dtype") else array.dtype.kind
    is_changed = kind == "U" or (kind == "f" and (abs(array) >= 2**53).any())
    return np.array(values, object) if is_changed else array


def _stacked(name: str, cells: np.ndarray, first: list[object] | np.ndarray) -> np.ndarray:
    """A column of lists as an array, in which a missing list is a row of missing values."""
    shape, rows = _array(first).shape, []
    for number, cell in enumerate(cells.tolist(), 1):
        row = np.full(shape, np.nan) if cell is None or cell is np.nan else _array(cell)
        if row.shape != shape:
            raise QlearnError(
                f"Column {name!r} has the shape {row.shape} in data row {number:,}, and {shape} "
                "before. Make the rows alike."
            )
        rows.append(row)
    stacked = np.array(rows)
    if stacked.dtype == object and stacked.size and isinstance(stacked.flat[0], list | np.ndarray):
        return _stacked(name, stacked.ravel(), stacked.flat[0]).reshape(len(cells), -1)
    return stacked


def require_size(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise QlearnError(
            f"The log has about {rows:,.0f} rows of {columns:,} columns, and the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Keep fewer episodes or columns."
        )
    require_memory(8.0 * rows * columns, "This log", "Keep fewer episodes or columns.")
