"""Columns as a CSV or Parquet file."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from qlearn import files
from qlearn.agent.runs.cells import inert
from qlearn.errors import QlearnError

_BLOCK = 20_000  # rows


def require_new(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise QlearnError(f"Can't tell a format from {path}. End the name in .csv or .parquet.")
    if os.path.lexists(path):
        raise QlearnError(f"{path} exists already. Choose another name, or delete it.")


def write(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    require_new(path)
    if path.suffix.lower() == ".csv":
        return files.write(path, (text.encode() for text in as_csv(columns)))
    import duckdb

    try:
        with files.replacing(path) as partial, duckdb.connect() as database:
            database.register("columns", _flat(columns))
            database.sql("FROM columns").write_parquet(str(partial))
    except (OSError, duckdb.Error) as error:
        raise QlearnError(f"Can't write {path}: {error}. Choose another place.") from None


def as_csv(columns: Mapping[str, np.ndarray]) -> Iterator[str]:
    """An array with more than one axis gives a column for each entry: name_0, name_1, ..."""
    flat = _flat(columns)
    yield _lines([[inert(name) for name in flat]])
    for first in range(0, len(next(iter(flat.values()))), _BLOCK):
        cells = (_cells(column[first : first + _BLOCK]) for column in flat.values())
        yield _lines(zip(*cells, strict=True))


def _flat(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    flat: dict[str, np.ndarray] = {}
    for name, array in columns.items():
        entries = np.ascontiguousarray(
            array.reshape(len(array), np.prod(array.shape[1:], dtype=int)).T
        )
        flat |= {f"{name}_{i}" if array.ndim > 1 else name: x for i, x in enumerate(entries)}
    return flat


def _cells(column: np.ndarray) -> list[str]:
    if column.dtype.kind in "UO":
        return [str(inert(str(cell))) for cell in column]
    if column.dtype.kind == "f":
        return np.where(np.isfinite(column), column.astype(str), "").tolist()
    return (
        np.where(column, "true", "false").tolist()
        if column.dtype == bool
        else column.astype(str).tolist()
    )


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
