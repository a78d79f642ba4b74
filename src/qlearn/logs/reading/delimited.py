"""A CSV file as a table: every row of it, or a refusal that names the row.

Python's reader does the parsing. DuckDB's drops rows in silence, even in its strict mode: all
after a quote that is never closed, and all of a Windows file whose header has a line break.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading.cells import Cells, DecimalMark, clean, decimal_mark, folded, is_number
from qlearn.logs.reading.tables import Table, require_size

_BLOCK = 1000  # rows that are converted at a time; the first block shows the decimal mark
_TITLE = 30  # rows, among which the header is looked for
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+[12]\d")  # as Excel saves a long id, which merges ids


def read(file: TextIO, path: Path, expected: Sequence[str], exact: Sequence[str]) -> Table:
    name, head = path.name, list(itertools.islice(file, _BLOCK))
    separator, skipped = _layout(head, name, expected)
    if separator == " " or " " not in head[skipped][2:]:  # NumPy's "# x,y", and not "# of visits"
        head[skipped] = head[skipped].removeprefix("# ")
    table, lines = Table(name, 0), itertools.chain(head[skipped:], file)
    if skipped:
        table.notes.append(f"The header is line {skipped + 1}; the lines above were skipped.")
    rows = _rows(lines, separator, table, skipped)
    header = [clean(cell) or f"Unnamed: {i}" for i, cell in enumerate(next(rows))]
    require_size(path.stat().st_size * len(head) / len("".join(head).encode()), len(header))
    as_text = {folded(each) for names in exact for each in (names, *names.split(","))}
    blocks: list[list[Cells]] = [[] for _ in header]
    mark: DecimalMark | None = "."
    while columns := list(zip(*itertools.islice(rows, _BLOCK), strict=True)):
        if not blocks[0]:
            # 1.234 means what the other columns show, and between commas a point is a decimal one.
            marks = {decimal_mark(column) for column in columns} - {None}
            mark = marks.pop() if len(marks) == 1 else None if separator == ";" else "."
        for title, cells, parts in zip(header, columns, blocks, strict=True):
            numbers = None if folded(title) in as_text else _plain_numbers(cells, mark)
            parts.append(
                Cells.of_words(title, cells, mark)
                if numbers is None
                else Cells(title, numbers, mark=mark)
            )
        if len(blocks[0]) % 100 == 0:  # a compressed file's size says little
            require_size(table.rows, len(header))
    for title, parts in zip(header, blocks, strict=True):
        table.define(title, partial(Cells.joined, parts or [Cells(title, np.empty(0))]))
    for name in exact:
        if name in table.fetchers and (ids := table[name]).words:
            rounded = np.array([bool(_ROUNDED.fullmatch(word)) for word in ids.words])[ids.values]
            if rounded.any():
                ids.refuse(rounded, "which a spreadsheet has rounded. Export that column as text.")
    # Among words, 007 and 7 are two categories, even where a whole block passed for numbers.
    mixed = [parts[0].name for parts in blocks if len({x.words is None for x in parts}) > 1]
    if again := [title for title in mixed if table[title].kind == "category"]:
        file.seek(0)
        return read(file, path, expected, [*exact, *again])
    return table


def _layout(lines: list[str], name: str, expected: Iterable[str]) -> tuple[str, int]:
    """The separator, and the lines above the header: the first row with the most expected names,
    and then with the most words."""
    wanted = {folded(each) for names in expected for each in (names, *names.split(","))}
    found = []
    for separator in ",;\t| ":
        reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
        with suppress(csv.Error):
            for cells in itertools.islice(reader, _TITLE):
                names = [folded(cell).removeprefix("# ") for cell in cells]
                words = {each for each in names if each[:1].isalpha()}
                if any(names) and not (separator == " " and re.search("[,;\t|]", "".join(cells))):
                    # Any title has spaces, so those separate only where nothing else does.
                    many = len(names) > 1
                    likeness = len(words & wanted), many and separator != " ", many, len(words)
                    found.append((likeness, separator, start, names))
                start = reader.line_num
    if not found:
        raise QlearnError(f"{name} is empty. Give a header, and a row for each decision.")
    (matches, *_), separator, start, names = max(found, key=lambda each: each[0])
    numbers = [each for each in names if is_number(each)]
    if not matches and numbers and numbers != [str(i) for i in range(len(numbers))]:
        raise QlearnError(f"{name} seems to have no header. Name its columns in its first line.")
    return separator, start


def _rows(lines: Iterable[str], separator: str, table: Table, skipped: int) -> Iterator[list[str]]:
    """The header, and then the rows that hold something, which this counts in `table`."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line, swallowed, has_prose = 0, "", False

    def place() -> str:
        return f"Data row {table.rows + 1:,} of {table.name} (line {skipped + line + 1:,})"

    try:
        yield (header := next(reader))
        line, width = reader.line_num, len(header)
        named = max(i for i, cell in enumerate(header, 1) if cell.strip() or i == 1)
        for row in reader:
            if reader.line_num > line + 1:
                # Two stray quotes make valid CSV, in which one cell holds the rows between them.
                parts = separator.join(row).splitlines()
                if all(part.count(separator) == width - 1 for part in parts if part):
                    swallowed = swallowed or place()
                    if _look_alike(parts, separator):  # which no prose elsewhere can excuse
                        raise csv.Error
                else:
                    has_prose = True
            # A header comes again where files were joined end to end.
            if "".join(row).strip() and [row[0].lstrip("\ufeff"), *row[1:]] != header:
                if len(row) != width:
                    if len(row) < named or "".join(row[width:]).strip():
                        raise QlearnError(
                            f"{place()} has {'more' if row[width:] else 'fewer'} cells than the "
                            f"header: {len(row)} for {width}. Give it one for each column, with "
                            f"quotes around any that holds {separator!r} or a line break."
                        )
                    row = (row + [""] * width)[:width]
                table.rows += 1
                yield row
            line = reader.line_num
    except csv.Error:
        swallowed, has_prose = place(), False
    if swallowed and not has_prose:
        raise QlearnError(
            f"{swallowed} opens a quote that isn't closed at the end of its cell. Delete it, or "
            'put the cell in quotes and write each " inside it twice.'
        )


def _look_alike(lines: list[str], separator: str) -> bool:
    """Whether these lines all have a number in some column, as rows do and prose doesn't."""
    columns = zip(*(line.split(separator) for line in lines if line), strict=True)
    return any(all(is_number(folded(cell)) for cell in column) for column in columns)


def _plain_numbers(cells: Sequence[str], mark: DecimalMark | None) -> np.ndarray | None:
    """These take far less room and time than words. None if any cell needs a closer look."""
    text = "".join(cells)
    if "_" in text or (mark != "." and "." in text):  # Python reads 1_2 as 12
        return None
    with suppress(ValueError, OverflowError):
        return np.array(cells, np.int64)
    with suppress(ValueError):
        if mark == "," or "" in cells:
            cells = [(cell.replace(",", ".") if mark == "," else cell) or "nan" for cell in cells]
        numbers = np.array(cells, float)
        return None if (abs(numbers) >= 2**53).any() else numbers  # a long id would be rounded
    return None
