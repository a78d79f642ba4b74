"""A Parquet file as the table that its data frame would give, by DuckDB."""

import base64
import binascii
import glob
import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading.cells import Cells, clean
from qlearn.logs.reading.tables import Table, require_size

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class _Field(NamedTuple):
    """What a frame knew of a column, and Parquet's own types don't say."""

    is_categorical: bool = False
    ticks: int = 0  # in a second, if it holds durations


@contextmanager
def opened(path: Path) -> Iterator[Table]:
    import duckdb

    with tempfile.TemporaryDirectory() as spill:
        limits = {"memory_limit": "1GB", "temp_directory": spill, "threads": 2}
        try:
            with duckdb.connect(config=_OFFLINE | limits) as database:  # type: ignore[arg-type]
                database.execute("SET enable_progress_bar = false")
                file = [glob.escape(str(path.resolve()))]
                try:
                    database.read_parquet(file[0], hive_partitioning=False).create_view("log")
                except RuntimeError as error:  # a column's name that is no UTF-8
                    raise UnicodeError(error) from None
                tree = database.execute("SELECT name, num_children FROM parquet_schema(?)", file)
                names = _top_level(tree.fetchall())
                extra = database.execute("SELECT key, value FROM parquet_kv_metadata(?)", file)
                fields = _arrow_fields(dict(extra.fetchall()).get(b"ARROW:schema"))
                yield _table(path.name, database, names, fields)
        except (duckdb.Error, struct.error, binascii.Error, UnicodeError) as error:
            cause = str(error).split("\n\n")[0].replace("\n", ". ")
            raise QlearnError(f"Can't read {path.name} ({cause:.200}). Save it again.") from None


def _table(
    title: str, database: "DuckDBPyConnection", names: list[str], fields: list[_Field]
) -> Table:
    table = Table(title, _select(database, "count(*)").fetchall()[0][0])
    require_size(table.rows, len(names))
    for i, (spelled, kind) in enumerate(zip(names, database.sql("FROM log").types, strict=False)):
        # By place, since to DuckDB the names R and r are one.
        name, column, field = clean(spelled), f"#{i + 1}", (*fields[i:], _Field())[0]
        if re.fullmatch(r"__index_level_\d+__", name):
            continue  # where pandas keeps an index that has no name
        if kind.id in ("list", "array", "struct", "map"):
            rows = _select(database, column).fetchall()
            table.add(name, np.fromiter((cell for (cell,) in rows), object))
            continue
        read = _typed
        if kind.id == "date" or kind.id.startswith("timestamp"):
            column = f"make_timestamp(epoch_us({column}))"
        elif kind.id == "interval" or field.ticks:
            column = f"{column} / {field.ticks}" if field.ticks else f"epoch({column})"
        elif kind.id == "decimal" and not str(kind).endswith(",0)"):  # whole ones may be long ids
            column += "::VARCHAR::DOUBLE"
        elif not re.search("int$|integer|float|double|boolean", kind.id):
            read = _text
        table.define(name, partial(read, database, name, column, field))
    return table


def _select(database: "DuckDBPyConnection", column: str) -> "DuckDBPyConnection":
    return database.execute(f"SELECT {column} AS cell FROM log")


def _typed(database: "DuckDBPyConnection", name: str, column: str, field: _Field) -> Cells:
    values = np.asanyarray(_select(database, column).fetchnumpy()["cell"])
    if np.ma.is_masked(values):
        if values.dtype == bool or (values.dtype.kind in "iu" and abs(values).max() >= 2**53):
            return _text(database, name, column, field)
        missing = np.datetime64("NaT", "s") if values.dtype.kind == "M" else np.nan
        values = np.where(np.ma.getmask(values), missing, values)
    return Cells(name, np.asarray(values), declared=field.is_categorical)


def _text(database: "DuckDBPyConnection", name: str, column: str, field: _Field) -> Cells:
    """In blocks, so that the words of a long column are never all held."""
    words = _select(database, f"({column})::VARCHAR")
    blocks = iter(partial(words.fetchmany, 100_000), [])
    each = (word or "" for block in blocks for (word,) in block)
    return Cells.of_words(name, each, declared=field.is_categorical)


def _top_level(tree: list[tuple[str, int | None]]) -> list[str]:
    """The columns' own names. `tree` lists each node of the schema before its children."""
    names, below = [], 0
    for name, children in tree[1:]:
        names += [] if below else [name]
        below += (children or 0) - bool(below)
    return names


def _arrow_fields(encoded: bytes | None) -> list[_Field]:
    """From the schema that pandas and Polars store. It is a FlatBuffer, whose slots are numbered
    in Arrow's Message.fbs and Schema.fbs."""
    data = base64.b64decode((encoded or b"") + b"===")

    def read(form: str, place: int) -> int:
        return struct.unpack_from(form, data, place)[0]

    def slot(table: int, number: int) -> int:
        """Where that slot is, or 0 if it is absent."""
        slots = table - read("<i", table)
        offset = read("<H", slots + 4 + 2 * number) if 4 + 2 * number < read("<H", slots) else 0
        return offset and table + offset

    def follow(place: int) -> int:
        return place + read("<I", place)

    if not data.startswith(b"\xff" * 4):
        return []
    fields, found = follow(slot(follow(slot(follow(8), 2)), 1)), []
    for i in range(read("<I", fields)):
        field, ticks = follow(fields + 4 + 4 * i), 0
        if read("B", slot(field, 2)) == 18:  # a duration, in milliseconds unless it says
            unit = slot(follow(slot(field, 3)), 0)
            ticks = 1000 ** (read("B", unit) % 4 if unit else 1)
        found.append(_Field(bool(slot(field, 4)), ticks))
    return found
