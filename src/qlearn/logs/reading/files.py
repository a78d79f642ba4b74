"""A file or a folder of files as one table, whatever its format."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote

import numpy as np

from qlearn.errors import QlearnError, require_memory
from qlearn.logs.reading import delimited, parquet
from qlearn.logs.reading.cells import Cells
from qlearn.logs.reading.tables import Table, from_memory, require_size
from qlearn.tasks import model_file
from qlearn.tasks.maze import text as maze_text
from qlearn.tasks.maze.options import NAMES

_HEADER = re.compile(r"(?m)^(?>.*?[^\W\d_]{3})(?>.*?[,;\t|])(?>.*?[^\W\d_]{3}).*\n\D*\d")
_JSON = re.compile(r'\s*(\[\s*)*\{\s*"')
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPACE = re.compile(r"\s*")
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, RecursionError)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"ARROW1": "an Arrow file",
    b"SQLite f": "a database",
    b"\x80": "a pickle",
}


@contextmanager
def opened(
    source: object, expected: Sequence[str] = (), exact: Sequence[str] = ()
) -> Iterator[Table]:
    """`expected` names help to find a file's header. `exact` columns keep their spelling."""
    if not isinstance(source, str | os.PathLike):
        yield from_memory(source)
        return
    path = Path(os.path.expanduser(source))
    with ExitStack() as stack:
        read = partial(_read, expected=expected, exact=exact, stack=stack)
        if os.path.isdir(path):
            yield _joined(path, {file: read(file) for file in _files_in(path)})
        elif os.path.isfile(path):
            yield read(path)
        else:
            raise QlearnError(f"There is no file {path}. Check the path.")


def looks_like_log(name: str) -> bool:
    """Whether a file is Parquet or JSON, or has a header of words and is no model or maze."""
    path, head = Path(os.path.expanduser(name)), ""
    if not os.path.isfile(path):
        return False
    with suppress(*_UNREADABLE), _text(path, errors="replace") as file:
        head = file.read(100_000)
    if model_file.header_of(head) or path.suffix == ".py":
        return False
    if head.startswith("PAR1") or _JSON.match(head):
        return True
    with suppress(QlearnError):
        return bool(_HEADER.search(head[:4000])) and not maze_text.parse(head, NAMES)
    return True


def _read(path: Path, expected: Sequence[str], exact: Sequence[str], stack: ExitStack) -> Table:
    try:
        start = _start(path)
        if start.startswith(b"PAR1"):
            return stack.enter_context(parquet.opened(path))
        for signature, kind in _OTHER_FORMATS.items():
            if start.startswith(signature):
                raise QlearnError(f"{path.name} seems to be {kind}. Save it as CSV or Parquet.")
        with _text(path) as file:
            is_json = _JSON.match(file.read(4000)) or path.suffix.lower() in _JSON_SUFFIXES
            file.seek(0)
            if is_json:
                return _json(file.read(), path.name)
            return delimited.read(file, path, expected, exact)
    except _UNREADABLE as error:
        raise QlearnError(
            f"Can't read {path.name} ({error!s:.200}). Save it as CSV in UTF-8, or as Parquet."
        ) from None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _text(path: Path, errors: str = "strict") -> TextIO:
    if _start(path).startswith(b"\x1f\x8b"):
        return gzip.open(path, "rt", encoding="utf-8-sig", errors=errors, newline="")
    return path.open(encoding="utf-8-sig", errors=errors, newline="")


def _json(text: str, name: str) -> Table:
    """An object for each row, in a list or one to a line, or one object of columns."""
    require_memory(10.0 * len(text), "This JSON file", "Save it as CSV or Parquet.")
    decoder, place, found = json.JSONDecoder(), 0, []
    try:
        while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            value, place = decoder.raw_decode(text, place)
            found += value if isinstance(value, list) else [value]
    except ValueError as error:
        raise QlearnError(f"{name} isn't valid JSON ({error!s:.200}). Correct it.") from None
    if len(found) == 1 and isinstance(whole := found[0], dict):
        lists = [each for each in whole.values() if isinstance(each, list)]
        # Web services and pandas wrap the rows, under "data" or as the one list of objects.
        is_wrapped = len(lists) == 1 and all(isinstance(row, dict) for row in lists[0])
        if not isinstance(rows := lists[0] if is_wrapped else whole.get("data"), list):
            return from_memory(whole, name)
        found = rows
    if not found:
        raise QlearnError(f"{name} is empty. Give an object for each decision.")
    return from_memory(found, name)


def _files_in(folder: Path) -> list[Path]:
    """In the order of their names, where 2.csv comes before 10.csv."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and not any(
            part.startswith((".", "_", "README")) for part in file.relative_to(folder).parts
        )
    ]
    if not files:
        raise QlearnError(f"The folder {folder} has no files. Check the path.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _joined(folder: Path, parts: dict[Path, Table]) -> Table:
    """Below the folder, one named ward=A gives its files that column, as Spark and pandas mean."""
    for file, part in parts.items():
        for name, equals, value in (
            p.partition("=") for p in file.relative_to(folder).parent.parts
        ):
            if equals and name not in part.fetchers:
                cell = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
                part.define(name, partial(Cells, name, np.zeros(part.rows, np.int32), [cell]))
    first, *others = [part for part in parts.values() if part.rows] or parts.values()
    for part in others:
        if odd := first.fetchers.keys() ^ part.fetchers.keys():
            raise QlearnError(
                f"In the folder {folder}, only one of {first.name} and {part.name} has the column "
                f"{min(odd)!r}. Keep only files with the same columns there."
            )
    table = Table(folder.resolve().name, sum(part.rows for part in parts.values()))
    require_size(table.rows, len(first.fetchers))
    table.arrays = first.arrays
    table.notes = [f"The folder's {len(parts):,} files were read in the order of their names."]
    table.notes += dict.fromkeys(note for part in parts.values() for note in part.notes)
    for name in first.fetchers:
        table.define(name, partial(_column, name, [first, *others]))
    return table


def _column(name: str, parts: list[Table]) -> Cells:
    return Cells.joined([part[name] for part in parts])
