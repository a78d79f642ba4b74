"""Files, data frames, dicts and Minari datasets, each as named columns of one length."""

import csv
import glob
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlearn.errors import QlearnError, nearest, require_memory
from qlearn.logs.reading.cells import Cells, DecimalMark, clean, decimal_mark, folded

MOST_COLUMNS = 2000
MOST_CELLS = 1_000_000_000
_HEAD = 1000  # lines of a text file that show its layout
_HEADER = re.compile(r"[^\W\d_]{3}.*[,;\t|].*[^\W\d_]{3}(?s:.*)\n.*\d")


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
        if array.dtype == object and array.size and isinstance(array.flat[0], list | np.ndarray):
            array = _array(name, array.tolist())
        if array.ndim == 0 or len(array) != self.rows:
            raise QlearnError(
                f"Column {name!r} has {len(array) if array.ndim else 1:,} rows, and the first "
                f"column has {self.rows:,}. Give columns of one length."
            )
        if array.ndim == 1:
            return self.define(name, lambda: replace(Cells.of(name, array), declared=declared))
        flat = array.reshape(self.rows, np.prod(array.shape[1:]))
        _require_size(self.rows, len(self.fetchers) + flat.shape[1])
        self.arrays[name] = [f"{name}_{i}" for i in range(flat.shape[1])]
        for part, column in zip(self.arrays[name], flat.T, strict=True):
            self.define(part, partial(Cells.of, part, column))

    def define(self, name: str, fetch: Callable[[], Cells]) -> None:
        if name in self.fetchers:
            raise QlearnError(f"{self.name} has two columns named {name!r}. Rename one.")
        self.fetchers[name] = fetch


@contextmanager
def opened(
    source: object, expected: Sequence[str] = (), exact: Sequence[str] = ()
) -> Iterator[Table]:
    """`expected` names help to find a file's header. `exact` columns keep their spelling."""
    if not isinstance(source, str | os.PathLike):
        yield from_memory(source)
        return
    import duckdb

    path = Path(source).expanduser()
    if not path.is_file():
        raise QlearnError(f"There is no file {path}. Check the path.")
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as spill:
        limits = {"memory_limit": "1GB", "temp_directory": spill, "threads": 2}
        try:
            with duckdb.connect(config=offline | limits) as database:  # type: ignore[arg-type]
                database.execute("SET enable_progress_bar = false")
                with path.open("rb") as file:
                    is_parquet = file.read(4) == b"PAR1"
                yield (
                    _parquet(database, path)
                    if is_parquet
                    else _csv(database, path, expected, exact)
                )
        except (duckdb.Error, csv.Error, UnicodeError, OSError) as error:
            cause = str(error).split("\n\n")[0].replace("\n", ". ")
            raise QlearnError(
                f"Can't read {path.name} ({cause:.200}). Save it as CSV in UTF-8, or as Parquet."
            ) from None


def looks_like_log(name: str) -> bool:
    """Whether a file is Parquet, or has a header of words, which no maze has."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet") or not path.is_file():
        return False
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(4000)
        return head.startswith("PAR1") or bool(_HEADER.search(head))
    return False


def from_memory(source: Any) -> Table:  # a frame of any library, known by what it can do
    if isinstance(source, Mapping):
        columns = {name: _array(name, values) for name, values in source.items()}
        declared = set()
    elif hasattr(source, "columns") and hasattr(source, "dtypes"):
        if len(set(source.columns)) < len(source.columns):
            raise QlearnError("The data frame has two columns of one name. Rename one.")
        columns = {name: np.asarray(source[name].to_numpy()) for name in source.columns}
        kinds = {name: str(source[name].dtype).lower() for name in columns}
        declared = {name for name, kind in kinds.items() if kind.startswith(("categ", "enum"))}
    elif isinstance(source, np.ndarray) and source.dtype.names:
        columns, declared = {name: source[name] for name in source.dtype.names}, set()
    else:
        raise QlearnError(
            f"{source!r:.60} is not a log. Give a CSV or Parquet file, a data frame, a dict of "
            "arrays, or a Minari dataset."
        )
    table = Table("the log", len(np.atleast_1d(next(iter(columns.values()), []))))
    _require_size(table.rows, len(columns))
    for name, array in columns.items():
        table.add(clean(str(name)), array, name in declared)
    return table


def from_minari(dataset: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The columns of a Minari dataset, and their roles."""
    pieces: dict[str, list[np.ndarray]] = {}
    names: list[str] = []
    for number, episode in enumerate(dataset.iterate_episodes()):
        observations = dict(named_arrays("observation", episode.observations))
        names = list(observations)
        columns = {
            "episode": np.full(len(episode.rewards), number),
            "action": episode.actions,
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
        for name, array in observations.items():
            columns |= {name: array[:-1], f"next_{name}": array[1:]}
        for name, array in columns.items():
            pieces.setdefault(name, []).append(np.asarray(array))
    roles = {role: role for role in ("episode", "action", "reward", "terminated", "truncated")}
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
        raise QlearnError(
            f"The rows of column {name!r} differ in shape. Make them alike."
        ) from None


def _require_size(rows: float, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise QlearnError(
            f"The log has about {rows:,.0f} rows of {columns:,} columns, and the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Keep fewer episodes or columns."
        )
    require_memory(8.0 * rows * columns, "This log", "Keep fewer episodes or columns.")


def _parquet(database: Any, path: Path) -> Table:
    relation = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
    relation.create_view("log")
    table = Table(path.name, _value(database, "count(*)"))
    _require_size(table.rows, len(relation.columns))
    for name, kind in zip(relation.columns, relation.types, strict=True):
        column = '"' + name.replace('"', '""') + '"'
        if kind.id in ("list", "array"):
            table.add(clean(name), _fetch(database, column))
        elif kind.id == "date" or kind.id.startswith("timestamp"):
            moments = f"make_timestamp(epoch_us({column}))"
            table.define(clean(name), partial(_typed, database, clean(name), moments))
        elif re.search("int$|float|double|decimal|boolean", kind.id):
            column += "::DOUBLE" if kind.id == "decimal" else ""
            table.define(clean(name), partial(_typed, database, clean(name), column))
        else:
            table.define(
                clean(name), partial(_text, database, clean(name), f"{column}::VARCHAR", ".")
            )
    return table


def _csv(database: Any, path: Path, expected: Sequence[str], exact: Sequence[str]) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, _HEAD))
    separator, skipped = _layout(lines, expected)
    header, *head = list(csv.reader(lines[skipped:], delimiter=separator)) or [[]]
    if not any(header):
        raise QlearnError(f"{path.name} is empty. Give a header, and a row for each decision.")
    _require_size(path.stat().st_size * len(lines) / len("".join(lines).encode()), len(header))
    samples = [[row[i] for row in head if len(row) > i] for i in range(len(header))]
    # 1.234 means what the other columns show, and between commas a point is a decimal one.
    marks = {decimal_mark(sample) for sample in samples} - {None}
    mark = marks.pop() if len(marks) == 1 else None if separator == ";" else "."
    as_text = {folded(name) for name in exact}
    plain = re.compile(
        rf"(-?\d{{1,15}}({re.escape(mark) if mark else '(?!)'}\d+)?([eE][+-]?\d+)?)?"
    )
    quick = {
        i
        for i, sample in enumerate(samples)
        if folded(header[i]) not in as_text and all(map(plain.fullmatch, sample))
    }
    # Plain numbers are converted as they are read. Any other cell among them is kept as text.
    value = (
        "TRY_CAST(c{0} AS DOUBLE)"
        if mark == "."
        else "TRY_CAST(translate(c{0}, ',.', '.x') AS DOUBLE)"
    )
    value = value if mark else "TRY_CAST(translate(c{0}, ',.', 'xx') AS DOUBLE)"
    stored = [
        f"{value} AS n{{0}}, CASE WHEN n{{0}} IS NULL THEN c{{0}} END AS t{{0}}".format(i)
        if i in quick
        else f"c{i} AS t{i}"
        for i in range(len(header) + 1)  # the last shows a row that is too long
    ]
    columns = {f"c{i}": "VARCHAR" for i in range(len(header) + 1)}
    filled = " OR ".join(f"trim({column}) <> ''" for column in columns)
    database.execute(
        f"CREATE TABLE log AS SELECT {', '.join(stored)} FROM read_csv(?, columns = ?, delim = ?, "
        "skip = ?, header = false, auto_detect = false, quote = '\"', escape = '\"', "
        f"null_padding = true, strict_mode = false, parallel = false) WHERE {filled}",
        [glob.escape(str(path.resolve())), columns, separator, skipped + 1],
    )
    table = Table(path.name, _value(database, "count(*)"))
    if long := _value(database, f"min(rowid + 1) FILTER (trim(t{len(header)}) <> '')"):
        raise QlearnError(
            f"Data row {long:,} of {path.name} has more cells than the header. Put quotes "
            f"around cells that hold {separator!r}."
        )
    if skipped:
        table.notes.append(f"The header is line {skipped + 1}; what stands above it was skipped.")
    for i, name in enumerate(clean(name).strip('"') for name in header):
        name = name or f"Unnamed: {i}"
        read = (
            partial(_plain, database, name, i)
            if i in quick
            else partial(_text, database, name, f"t{i}")
        )
        table.define(name, partial(read, mark))
    return table


def _layout(lines: list[str], expected: Iterable[str]) -> tuple[str, int]:
    """The separator, and the lines above the header: the first with the most expected names, and
    then with the most words. DuckDB's own guess takes a padded title for the header."""
    wanted = {folded(name) for names in expected for name in names.split(",")}

    def likeness(layout: tuple[str, int]) -> tuple[int, int]:
        names = set(map(folded, next(csv.reader([lines[layout[1]]], delimiter=layout[0]), [])))
        return len(names & wanted), sum(name[:1].isalpha() for name in names)

    layouts = [(separator, line) for line in range(min(len(lines), 30)) for separator in ",;\t|"]
    return max(layouts, key=likeness, default=(",", 0))


def _value(database: Any, aggregate: str) -> int:
    return database.sql(f"SELECT {aggregate} FROM log").fetchall()[0][0]


def _fetch(database: Any, column: str) -> np.ndarray:
    return database.sql(f"SELECT {column} AS cell FROM log").fetchnumpy()["cell"]


def _typed(database: Any, name: str, column: str) -> Cells:
    values = _fetch(database, column)
    if np.ma.is_masked(values):
        dates = values.dtype.kind == "M"
        values = np.ma.filled(values if dates else values.astype(float), "NaT" if dates else np.nan)  # type: ignore[arg-type]
    return Cells(name, np.asarray(values))


def _plain(database: Any, name: str, i: int, mark: DecimalMark | None) -> Cells:
    if not _value(database, f"count(t{i})"):
        return _typed(database, name, f"n{i}")
    spelled = f"replace(regexp_replace(n{i}::VARCHAR, '[.]0$', ''), '.', '{mark or '.'}')"
    return _text(database, name, f"coalesce(t{i}, {spelled})", mark)


def _text(database: Any, name: str, column: str, mark: DecimalMark | None) -> Cells:
    database.execute(
        "CREATE OR REPLACE TABLE words AS SELECT word, (row_number() OVER (ORDER BY word) - 1)::INT "
        f"AS code FROM (SELECT DISTINCT coalesce({column}, '') AS word FROM log)"
    )
    words = [word for (word,) in database.sql("SELECT word FROM words ORDER BY code").fetchall()]
    codes = database.sql(
        f"SELECT code FROM (SELECT row_number() OVER () AS place, coalesce({column}, '') AS word "
        "FROM log) JOIN words USING (word) ORDER BY place"
    ).fetchnumpy()["code"]
    return Cells(name, np.asarray(codes), words, mark)
