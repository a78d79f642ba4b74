"""CSV and Parquet files as tables, by DuckDB."""

import csv
import glob
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading.cells import Cells, DecimalMark, clean, decimal_mark, folded
from qlearn.logs.reading.tables import Table, from_memory, require_size

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_HEAD = 1000  # lines of a text file that show its layout
_HEADER = re.compile(r"[^\W\d_]{3}.*[,;\t|].*[^\W\d_]{3}(?s:.*)\n.*\d")
# By decimal mark: a plain number, and SQL that spells a cell so that only those convert.
_PLAIN = {
    mark: re.compile(rf"(-?\d{{1,15}}{fraction}([eE][+-]?\d+)?)?")
    for mark, fraction in ((".", r"(\.\d+)?"), (",", r"(,\d+)?"), (None, ""))
}
_SPELLING = {".": "{}", ",": "translate({}, ',.', '.x')", None: "translate({}, ',.', 'xx')"}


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
            with duckdb.connect(config=offline | limits) as database, path.open("rb") as file:  # type: ignore[arg-type]
                database.execute("SET enable_progress_bar = false")
                reader = _Reader(database, path)
                yield reader.parquet() if file.read(4) == b"PAR1" else reader.csv(expected, exact)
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


class _Reader:
    """Puts a file in the database as `log`. A CSV file's column i is stored as `t{i}`, its text,
    but where it holds plain numbers those are in `n{i}`, which takes far less room."""

    def __init__(self, database: "DuckDBPyConnection", path: Path) -> None:
        self._database, self._path = database, path
        self._pattern = glob.escape(str(path.resolve()))
        self._mark: DecimalMark | None = "."

    def parquet(self) -> Table:
        relation = self._database.read_parquet(self._pattern, hive_partitioning=False)
        relation.create_view("log")
        table = Table(self._path.name, self._count("count(*)"))
        require_size(table.rows, len(relation.columns))
        for spelled, kind in zip(relation.columns, relation.types, strict=True):
            name, column = clean(spelled), '"' + spelled.replace('"', '""') + '"'
            if kind.id in ("list", "array"):
                table.add(name, self._fetch(column))
            elif kind.id == "date" or kind.id.startswith("timestamp"):
                table.define(
                    name, partial(self._typed, name, f"make_timestamp(epoch_us({column}))")
                )
            elif re.search("int$|integer|float|double|decimal|boolean", kind.id):
                column += "::DOUBLE" if kind.id == "decimal" else ""
                table.define(name, partial(self._typed, name, column))
            else:
                table.define(name, partial(self._text, name, f"{column}::VARCHAR"))
        return table

    def csv(self, expected: Sequence[str], exact: Sequence[str]) -> Table:
        path = self._path
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(itertools.islice(file, _HEAD))
        separator, skipped = _layout(lines, expected)
        header, *head = list(csv.reader(lines[skipped:], delimiter=separator)) or [[]]
        if not any(header):
            raise QlearnError(f"{path.name} is empty. Give a header, and a row for each decision.")
        require_size(path.stat().st_size * len(lines) / len("".join(lines).encode()), len(header))
        samples = [[row[i] for row in head if len(row) > i] for i in range(len(header))]
        # 1.234 means what the other columns show, and between commas a point is a decimal one.
        marks = {decimal_mark(sample) for sample in samples} - {None}
        self._mark = marks.pop() if len(marks) == 1 else None if separator == ";" else "."
        as_text = {folded(name) for name in exact}
        plain = [
            folded(name) not in as_text and all(map(_PLAIN[self._mark].fullmatch, sample))
            for name, sample in zip(header, samples, strict=True)
        ]
        self._load([*plain, False], separator, skipped + 1)  # the last shows a row that is too long
        if row := self._count(f"min(rowid + 1) FILTER (trim(t{len(header)}) <> '')"):
            raise QlearnError(
                f"Data row {row:,} of {path.name} has more cells than the header. Put quotes "
                f"around cells that hold {separator!r}."
            )
        table = Table(path.name, self._count("count(*)"))
        if skipped:
            table.notes.append(f"The header is line {skipped + 1}; the lines above were skipped.")
        for i, spelled in enumerate(header):
            name = clean(spelled).strip('"') or f"Unnamed: {i}"
            read = (
                partial(self._numbers, name, i) if plain[i] else partial(self._text, name, f"t{i}")
            )
            table.define(name, read)
        return table

    def _load(self, plain: list[bool], separator: str, skipped: int) -> None:
        columns = {f"c{i}": "VARCHAR" for i in range(len(plain))}
        stored = [
            f"TRY_CAST({_SPELLING[self._mark].format(f'c{i}')} AS DOUBLE) AS n{i}, "
            f"CASE WHEN n{i} IS NULL THEN c{i} END AS t{i}"
            if is_plain
            else f"c{i} AS t{i}"
            for i, is_plain in enumerate(plain)
        ]
        filled = " OR ".join(f"trim({column}) <> ''" for column in columns)
        self._database.execute(
            f"CREATE TABLE log AS SELECT {', '.join(stored)} FROM read_csv(?, columns = ?, "
            "delim = ?, skip = ?, header = false, auto_detect = false, quote = '\"', "
            "escape = '\"', null_padding = true, strict_mode = false, parallel = false) "
            f"WHERE {filled}",
            [self._pattern, columns, separator, skipped],
        )

    def _count(self, aggregate: str) -> int:
        return self._database.sql(f"SELECT {aggregate} FROM log").fetchall()[0][0]

    def _fetch(self, column: str, source: str = "log") -> np.ndarray:
        found = self._database.sql(f"SELECT {column} AS cell FROM {source}").fetchnumpy()["cell"]
        return np.asanyarray(found)

    def _typed(self, name: str, column: str) -> Cells:
        values = self._fetch(column)
        if np.ma.is_masked(values) and values.dtype == bool:
            codes = np.where(np.ma.getmask(values), 2, values)
            return Cells(name, codes, ["false", "true", ""])
        if np.ma.is_masked(values):
            missing = np.datetime64("NaT", "s") if values.dtype.kind == "M" else np.nan
            values = np.where(np.ma.getmask(values), missing, values)
        return Cells(name, np.asarray(values))

    def _numbers(self, name: str, i: int) -> Cells:
        if not self._count(f"count(t{i})"):
            return self._typed(name, f"n{i}")
        spelled = f"replace(regexp_replace(n{i}::VARCHAR, '[.]0$', ''), '.', '{self._mark or '.'}')"
        return self._text(name, f"coalesce(t{i}, {spelled})")

    def _text(self, name: str, column: str) -> Cells:
        word = f"coalesce({column}, '') AS word"
        self._database.execute(
            "CREATE OR REPLACE TABLE words AS SELECT word, row_number() OVER (ORDER BY word) - 1 "
            f"AS code FROM (SELECT DISTINCT {word} FROM log)"
        )
        words = self._database.sql("SELECT word FROM words ORDER BY code").fetchall()
        rows = f"(SELECT row_number() OVER () AS place, {word} FROM log)"
        codes = self._fetch("code::INT", f"{rows} JOIN words USING (word) ORDER BY place")
        return Cells(name, np.asarray(codes), [each for (each,) in words], self._mark)


def _layout(lines: list[str], expected: Iterable[str]) -> tuple[str, int]:
    """The separator, and the lines above the header: the first with the most expected names, and
    then with the most words. DuckDB's own guess takes a padded title for the header."""
    wanted = {folded(name) for names in expected for name in names.split(",")}

    def likeness(layout: tuple[str, int]) -> tuple[int, int]:
        names = set(map(folded, next(csv.reader([lines[layout[1]]], delimiter=layout[0]), [])))
        return len(names & wanted), sum(name[:1].isalpha() for name in names)

    layouts = [(separator, line) for line in range(min(len(lines), 30)) for separator in ",;\t|"]
    return max(layouts, key=likeness, default=(",", 0))
