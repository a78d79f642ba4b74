"""Reading a maze as people type it or a spreadsheet saves it."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qlearn.errors import QlearnError

TILES = "AHLFG#."
MOST_TILES = 4_000_000
_MOST_BYTES = 5 * MOST_TILES


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise QlearnError(f"{path} is too large: a maze has at most {MOST_TILES:,} tiles.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise QlearnError(f"{path} isn't UTF-8 text. Save the maze as UTF-8 text or CSV.") from None
    except OSError as error:
        raise QlearnError(f"Can't read the maze {path}: {error.strerror}.") from None


def parse(text: str) -> np.ndarray:
    """The tiles as a grid of single characters. In messages, a column counts tiles."""
    lines = text.lstrip("\ufeff").replace("\xa0", " ").splitlines()
    rows = _spreadsheet(lines) or _typed(lines)
    if not rows:
        raise QlearnError("The maze is empty. Draw it with A, G and . for open floor.")
    if sum(len(row.cells) for row in rows) > MOST_TILES:
        raise QlearnError(f"The maze is too large: the limit is {MOST_TILES:,} tiles.")
    _check_tiles(rows)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    for line, cells in rows:
        if len(cells) != width:
            raise QlearnError(
                f"The rows are ragged: line {line} has {len(cells)} tiles where others have "
                f"{width} (see column {min(len(cells), width) + 1}). Make all rows one length."
            )
    grid = np.array([[cell.upper() or "." for cell in row.cells] for row in rows])
    agents = np.argwhere(grid == "A")
    if len(agents) == 0:
        raise QlearnError("The maze has no agent. Put an A where it starts.")
    if len(agents) > 1:
        row, column = agents[1]
        raise QlearnError(
            f"The maze has a second agent at line {rows[row].line}, column {column + 1}. "
            "Keep one A."
        )
    if not (grid == "G").any():
        raise QlearnError("The maze has no gold. Put a G where it should end.")
    return grid


def _check_tiles(rows: list[_Row]) -> None:
    known = {"", *TILES, *TILES.lower()}
    for line, cells in rows:
        if not known.issuperset(cells):
            column = next(i for i, cell in enumerate(cells) if cell not in known)
            raise QlearnError(
                f"Unknown tile {cells[column][:20]!r} at line {line}, column {column + 1}. "
                f"The tiles are {' '.join(TILES)}"
            )


def _spreadsheet(lines: list[str]) -> list[_Row] | None:
    text = "\n".join(lines)
    delimiter = max(",;\t", key=text.count)
    if delimiter not in text:
        return None

    def cells(line: str) -> list[str]:
        read = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(read)]

    try:
        rows = [
            _Row(number, cells(line))
            for number, line in enumerate(lines, 1)
            if line.strip() or delimiter in line
        ]
    except csv.Error:
        return None
    if sum(len(cell) > 1 for row in rows for cell in row.cells) * 2 >= len(rows):
        return None  # typed rows with a stray comma, or indented by tabs
    if any("." in row.cells for row in rows):
        # Floor is spelled out here, so wholly empty rows and edge columns are the sheet's margin.
        rows = [row for row in rows if any(row.cells)]
        used = [i for row in rows for i, cell in enumerate(row.cells) if cell]
        first, last = min(used), max(used)
        rows = [_Row(row.line, row.cells[first : last + 1]) for row in rows]
    return rows


def _typed(lines: list[str]) -> list[_Row]:
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    if not numbers:
        return []
    dotted = any("." in line for line in lines)
    if not dotted:  # where spaces are floor, a blank line within the maze may be a row
        numbers = list(range(numbers[0], numbers[-1] + 1))
    kept = [lines[number - 1] for number in numbers]
    indents = [len(line) - len(line.lstrip()) for line in kept if line.strip()]
    kept = [line[min(indents) :] for line in kept]
    spaced = not any(re.search(r"\S\S", line) for line in kept)
    if spaced and dotted:
        cells = [line.split() for line in kept]
    elif dotted and not any(" " in line.strip() for line in kept):
        cells = [list(line.strip()) for line in kept]
    else:
        width = max(len(line.rstrip()) for line in kept)
        cells = [[tile.strip() for tile in line[:width]] for line in kept]
        if spaced:
            cells = _without_separators(cells, numbers)
    return [_Row(number, row) for number, row in zip(numbers, cells, strict=True)]


def _without_separators(cells: list[list[str]], numbers: list[int]) -> list[list[str]]:
    """No two tiles touch and none is a dot: single spaces separate, and between walls, more
    spaces are floor."""
    walled = any("#" in row for row in cells)
    for number, row in zip(numbers, cells, strict=True):
        if any(row[1::2]) or not (walled or all(row[::2])):
            raise QlearnError(
                f"The spaces on line {number} could be floor or could separate tiles. "
                "Write open floor as a dot."
            )
    return [row[::2] for row in cells]
