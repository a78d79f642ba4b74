"""Data frames, dicts and Minari datasets, each as named columns of one length."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from qlearn.errors import QlearnError, nearest, require_memory
from qlearn.logs.reading.cells import Cells, clean, folded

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
        """An array with more than one axis gives a column for each entry: name_0, name_1, ..."""
        if array.dtype == object and array.ndim == 1:
            array = _stacked(name, array)
        if array.ndim == 0 or len(array) != self.rows:
            raise QlearnError(
                f"Column {name!r} has {len(array) if array.ndim else 1:,} rows, and the first "
                f"column has {self.rows:,}. Give columns of one length."
            )
        if array.ndim == 1:
            return self.define(name, partial(Cells.of, name, array, declared))
        flat = array.reshape(self.rows, np.prod(array.shape[1:]))
        require_size(self.rows, len(self.fetchers) + flat.shape[1])
        self.arrays[name] = [f"{name}_{i}" for i in range(flat.shape[1])]
        for part, column in zip(self.arrays[name], flat.T, strict=True):
            self.define(part, partial(Cells.of, part, column))

    def define(self, name: str, fetch: Callable[[], Cells]) -> None:
        if name in self.fetchers:
            raise QlearnError(f"{self.name} has two columns named {name!r}. Rename one.")
        self.fetchers[name] = fetch


def from_memory(source: Any) -> Table:  # a frame of any library, known by what it can do
    if hasattr(type(source), "collect"):  # a lazy frame
        source = source.collect()
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, Mapping):
        columns = {name: _array(name, values) for name, values in source.items()}
        declared = set()
    elif hasattr(source, "columns") and hasattr(source, "dtypes"):
        if len(set(source.columns)) < len(source.columns):
            raise QlearnError("The data frame has two columns of one name. Rename one.")
        columns = {name: np.asarray(source[name].to_numpy()) for name in source.columns}
        kinds = {name: str(source[name].dtype).lower() for name in columns}
        declared = {name for name, kind in kinds.items() if kind.startswith(("categ", "enum"))}
        for name in getattr(getattr(source, "index", None), "names", ()):
            if name is not None and name not in columns:  # pandas keeps these apart
                columns[name] = source.index.get_level_values(name).to_numpy()
    elif isinstance(source, np.ndarray) and source.dtype.names:
        columns, declared = {name: source[name] for name in source.dtype.names}, set()
    else:
        raise QlearnError(
            f"{source!r:.60} is not a log. Give a CSV or Parquet file, a data frame, a dict of "
            "arrays, or a Minari dataset."
        )
    table = Table("the log", len(np.atleast_1d(next(iter(columns.values()), []))))
    require_size(table.rows, len(columns))
    for name, array in columns.items():
        table.add(clean(str(name)), array, name in declared)
    return table


def from_minari(dataset: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The columns of a Minari dataset, and their roles."""
    pieces: dict[str, list[np.ndarray]] = {}
    names: list[str] = []
    for number, episode in enumerate(dataset.iterate_episodes()):
        observations = dict(named_arrays("observation", episode.observations))
        if isinstance(episode.observations, Mapping):  # so that `act` takes the same dict
            keyed = {name.removeprefix("observation_"): x for name, x in observations.items()}
            observations = observations if keyed.keys() & _MINARI_ROLES else keyed
        names = list(observations)
        columns = {
            "episode": np.full(len(episode.rewards), number),
            "step": np.arange(len(episode.rewards)),
            "action": episode.actions,
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
        for name, array in observations.items():
            columns |= {name: array[:-1], f"next_{name}": array[1:]}
        for name, array in columns.items():
            pieces.setdefault(name, []).append(np.asarray(array))
    roles = {"time" if name == "step" else name: name for name in _MINARI_ROLES}
    inputs = {"observation": names, "next_observation": [f"next_{name}" for name in names]}
    return {name: np.concatenate(each) for name, each in pieces.items()}, roles | inputs


def named_arrays(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays inside an environment's observation, in the order of a task's leaves."""
    if isinstance(value, Mapping | tuple):
        keys = sorted(value, key=str) if isinstance(value, Mapping) else range(len(value))
        for key in keys:
            yield from named_arrays(f"{name}_{key}", value[key])
    else:
        yield name, np.asarray(value)


def _array(name: str, values: object) -> np.ndarray:
    try:
        array = np.asarray(values)
        # NumPy would turn a missing value among words into the word "nan".
        is_text = array.dtype.kind == "U" and not isinstance(values, np.ndarray)
        return np.array(values, object) if is_text else array
    except ValueError:
        if isinstance(values, list) and any(cell is None for cell in values):
            return np.fromiter(values, object)  # `_stacked` fills these in
        raise QlearnError(
            f"The rows of column {name!r} differ in shape. Make them alike."
        ) from None


def _stacked(name: str, cells: np.ndarray) -> np.ndarray:
    """A column of lists as an array, in which a missing list is a row of missing values."""
    first = next((cell for cell in cells if cell is not None and cell is not np.ma.masked), None)
    if not isinstance(first, list | np.ndarray):
        return cells
    missing = np.full(np.shape(first), np.nan)
    rows = (cell if np.ndim(cell) else missing for cell in cells.tolist())
    return _array(name, [_unmasked(row) if np.ma.is_masked(row) else row for row in rows])


def _unmasked(row: np.ndarray) -> np.ndarray:
    return np.where(np.ma.getmask(row), np.nan, row)


def require_size(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise QlearnError(
            f"The log has about {rows:,.0f} rows of {columns:,} columns, and the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Keep fewer episodes or columns."
        )
    require_memory(8.0 * rows * columns, "This log", "Keep fewer episodes or columns.")
