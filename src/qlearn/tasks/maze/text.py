"""Reading a maze as people type it or a spreadsheet saves it."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qlearn.errors import QlearnError, nearest

MOST_TILES = 4_000_000
LOG_HINT = " If this is a log, name its --action and --reward columns (qlearn.Dataset in Python)."
_MOST_BYTES = 5 * MOST_TILES

# Each way of writing a tile, and the tile that it stands for.
_SPELLINGS = {"": ".", **{tile: tile for tile in "AGFHLC#."}, "S": "A", "B": "G", "E": "G"}
_SPELLINGS |= dict.fromkeys("%XW*\N{FULL BLOCK}", "#")
_SPELLINGS |= {spelling.lower(): tile for spelling, tile in _SPELLINGS.items()}
_KEY = (
    "A or S is the start, G, B or E the gold, # % X W or * a wall, a dot open floor, F food, "
    "H a hurdle, L lost and C a cliff. In rows with spaces between tiles, a number is a reward."
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SETTING = re.compile(
    r'[\s,;"]*([a-z_]{3,20}(?:[ -][a-z]{3,20})?)"?\s*([:=,;\t])(.*)', re.IGNORECASE
)
_NO_COLON = re.compile(r"\s*([a-z_]+) +[-+.]*\d.*", re.IGNORECASE)
_COMMENT = re.compile(r"\s#.*")


class Drawing(NamedTuple):
    grid: np.ndarray  # of tiles: a character each, or a number with its sign
    settings: dict[str, str]  # from lines such as "step: -0.04"

    def text(self) -> str:
        lines = [f"{name}: {value}\n" for name, value in self.settings.items()]
        return "".join(lines) + as_text(self.grid)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise QlearnError(
                f"{path} is too large: a maze has at most {MOST_TILES:,} tiles.{LOG_HINT}"
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise QlearnError(f"{path} isn't UTF-8 text. Save the maze as UTF-8 text or CSV.") from None
    except OSError as error:
        raise QlearnError(f"Can't read the maze {path}: {error.strerror}.") from None


def is_number(tile: str) -> bool:
    return tile[0] in "+-"


def as_text(grid: np.ndarray) -> str:
    rows = grid.tolist()
    if grid.dtype == np.dtype("U1"):
        return "".join("".join(row) + "\n" for row in rows)
    width = int(np.char.str_len(grid).max())
    return "".join(" ".join(tile.rjust(width) for tile in row) + "\n" for row in rows)


def parse(text: str, setting_names: Collection[str]) -> Drawing:
    """In messages, a column counts tiles."""
    try:
        return _parse(text, setting_names)
    except QlearnError:
        _refuse_other_tables(text)
        raise


def _refuse_other_tables(text: str) -> None:
    """Say what a table of numbers with no start seems to be, if it is no maze at all."""
    lines = [re.findall(r'[^\s,;|"\ufeff]+', line) for line in text[:100_000].splitlines()]
    first, *rows = [line for line in lines if line] or [[]]
    cells = [cell for row in rows for cell in row]
    starts = sum(_SPELLINGS.get(cell) == "A" for cell in first + cells)
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in first]
    is_header = not any(numbers) and len({cell.lower() for cell in first} - _SPELLINGS.keys()) > 0
    if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) <= len(cells):
        return
    if {len(row) for row in rows} == {len(rows) + 1} and (starts != 1 or is_header):
        raise QlearnError(
            "This seems to be a square matrix. For rewards or probabilities between states, use "
            "qlearn.MDP, or a table with the columns from, action, to, probability and reward. "
            "For a maze, put an A where the agent starts." + LOG_HINT * is_header
        ) from None
    if is_header and len(first) > 1 and len(first) == len(rows[0]):
        raise QlearnError(f"This is no maze: it has the header {first!r:.80}.{LOG_HINT}") from None
    if all(numbers) and not starts:
        raise QlearnError(
            "This is a table of numbers, with no header and no agent. For a log, name its "
            "columns in its first line. For a maze, put an A where the agent starts."
        ) from None


def _parse(text: str, setting_names: Collection[str]) -> Drawing:
    text = text.lstrip("\ufeff").replace("\xa0", " ").replace("\N{MINUS SIGN}", "-")
    lines, settings = _without_settings(text.splitlines(), setting_names)
    lines = _without_title(lines)
    rows = _spreadsheet(lines) or _typed(lines)
    if not rows:
        raise QlearnError("The maze is empty. Draw it with A, G and . for open floor.")
    if sum(len(row.cells) for row in rows) > MOST_TILES:
        raise QlearnError(f"The maze is too large: the limit is {MOST_TILES:,} tiles.")
    _refuse_wind_as_tiles(rows)
    _refuse_headings(rows)
    tiles = _meanings(rows)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    for line, cells in rows:
        if len(cells) != width:
            raise QlearnError(
                f"The rows are ragged: line {line} has {len(cells)} tiles where others have "
                f"{width} (see column {min(len(cells), width) + 1}). Make all rows one length."
            )
    grid = np.array([[tiles[cell] for cell in row.cells] for row in rows])
    agents = np.argwhere(grid == "A")
    if len(agents) == 0:
        raise QlearnError(f"The maze has no agent. Put an A where it starts. {_KEY}")
    if len(agents) > 1:
        row, column = agents[1]
        raise QlearnError(
            f"The maze has a second agent at line {rows[row].line}, column {column + 1}. "
            "Keep one A or S."
        )
    if not any(tile == "G" or is_number(tile) for tile in tiles.values()):
        raise QlearnError(f"The maze has no gold. Put a G where it should end. {_KEY}")
    return Drawing(grid, settings)


def _without_settings(
    lines: list[str], names: Collection[str]
) -> tuple[dict[int, str], dict[str, str]]:
    """The other lines by their numbers, and the settings."""
    others, settings = {}, {}
    for number, line in enumerate(lines, 1):
        if line.startswith(("```", "sep=")):  # as Markdown and Excel mark a table
            continue
        found = _SETTING.fullmatch(line)
        name = re.sub("[ -]", "_", found[1].lower()) if found else ""
        rest = _COMMENT.sub("", found[3]) if found else ""
        value = " ".join(rest.replace('"', " ").strip(" \t,;:=").split())
        if name in names and value:
            if name in settings:
                raise QlearnError(f"The maze sets {name} again on line {number}. Keep one.")
            settings[name] = value
        elif found and found[2] in ":=" and name not in names and not _is_title(found[1], value):
            raise QlearnError(
                f"The maze has no setting {name!r} (line {number}).{nearest(name, names)} "
                f"Its settings are {', '.join(names)}."
            )
        elif (bare := _NO_COLON.fullmatch(line)) and bare[1].lower() in names:
            raise QlearnError(
                f"If line {number} sets the maze's {bare[1]}, put a colon after that."
            )
        else:
            others[number] = line
    return others, settings


def _is_title(name: str, value: str) -> bool:
    """Such as "Cliff walking: example 6.6", where "living reward: -0.04" is meant as a setting."""
    return not name.isidentifier() and not _NUMBER.fullmatch(value)


def _without_title(lines: dict[int, str]) -> dict[int, str]:
    """A title is lines of words above an empty line. One wrong tile doesn't make a row a title."""
    first = 0
    for number, line in lines.items():
        if not line.strip(" \t,;"):
            first = number
        elif len({letter for letter in line if letter.isalpha()} - _SPELLINGS.keys()) < 3:
            break
    return {number: line for number, line in lines.items() if number > first}


def _meanings(rows: list[_Row]) -> dict[str, str]:
    """The tile that each of the cells stands for."""
    counts = Counter(cell for row in rows for cell in row.cells)
    used = {cell.upper() for cell in counts}
    if {"S", "F"} <= used <= {"S", "F", "H", "G"}:
        shown = ",".join(repr("".join(row.cells).upper()) for row in rows)
        raise QlearnError(
            "A map of S, F, H and G alone is FrozenLake's, where F is floor. Train FrozenLake-v1 "
            f'with --task-arg "desc=[{shown if len(shown) < 100 else "ROW,ROW,..."}]". '
            "For a maze with food, write its start as A."
        )
    tiles = {cell: _SPELLINGS[cell] for cell in counts if cell in _SPELLINGS}
    if used == {"%", "P", ".", ""} and counts["."] == 1:  # a Pac-Man maze, with one pellet
        tiles |= {"P": "A", ".": "G"}
    if {"+", "-", "|"} <= used:  # walls drawn as lines
        tiles |= dict.fromkeys("+-|", "#")
    numbers = {cell for cell in counts if _NUMBER.fullmatch(cell)}
    zeros = {cell for cell in numbers if not cell.strip("0.,")}
    zero_is_floor = sum(counts[cell] for cell in zeros) > 1 and "." not in tiles.values()
    only_bits = numbers <= {"0", "1"} and sum(counts[cell] for cell in numbers) > 1
    if (only_bits and counts["1"]) or (zero_is_floor and counts["1"] > 1):
        raise QlearnError(
            "The maze's 0s and 1s could be floor and walls, or rewards. Write floor as a dot, "
            "a wall as #, and a reward with its sign, as +1."
        )
    tiles |= {cell: f"{float(cell.replace(',', '.')):+.15g}" for cell in numbers}
    tiles |= dict.fromkeys(zeros if zero_is_floor else (), ".")
    for line, cells in rows if counts.keys() - tiles else ():
        for column, cell in enumerate(cells, 1):
            if cell not in tiles:
                is_header = line == rows[0].line and sum(len(each) > 1 for each in cells) > 1
                raise QlearnError(
                    f"Unknown tile {cell[:20]!r} at line {line}, column {column}. {_KEY}"
                    + (LOG_HINT if is_header else "")
                )
    return tiles


def _refuse_wind_as_tiles(rows: list[_Row]) -> None:
    """Sutton and Barto print the wind as a row of digits under their grid."""
    has_digits = [any(map(str.isdigit, cells)) for _, cells in rows]
    for line, cells in (rows[0], rows[-1]):
        if len(cells) > 2 and all(map(str.isdigit, cells)) and sum(has_digits) == 1:
            raise QlearnError(
                f"The numbers on line {line} could be wind or rewards. Begin that line with "
                "'wind:', or write each reward with its sign, as +1."
            )


def _refuse_headings(rows: list[_Row]) -> None:
    """A printed or exported grid may have its rows or its columns numbered, from 0 or from 1."""
    edges = {"columns": rows[0].cells, "rows": [cell for row in rows for cell in row.cells[:1]]}
    for name, cells in edges.items():
        cells = cells if any(cells[:1]) else cells[1:]  # an empty corner
        counting = [str(number) for number in range(len(cells) + 1)]
        if len(cells) > 2 and cells in (counting[:-1], counting[1:]):
            raise QlearnError(
                f"The numbers at the maze's edge could count its {name}, or be rewards. Delete "
                "them, or write each reward with its sign, as +1."
            )


def _spreadsheet(lines: dict[int, str]) -> list[_Row] | None:
    text = "\n".join(lines.values())
    delimiter = max(";\t,", key=text.count)
    if delimiter not in text:
        return None

    def cells(line: str) -> list[str]:
        read = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(read)]

    try:
        rows = [_Row(n, cells(line)) for n, line in lines.items() if line.strip(" ")]
    except csv.Error:
        return None
    filled = [row for row in rows if any(row.cells)]
    # Typed rows with stray commas, or indented by tabs, have whole rows in single cells.
    whole = [
        row
        for row in filled
        if sum(map(bool, row.cells)) == 1
        and len(cell := max(row.cells, key=len)) > 1
        and not _NUMBER.fullmatch(cell)
    ]
    if 2 * len(whole) >= len(filled):
        return None
    # Wholly empty rows and columns at the edges are the sheet's margin.
    used = [i for row in filled for i, cell in enumerate(row.cells) if cell]
    first, last = min(used), max(used)
    rows = [
        _Row(row.line, row.cells[first : last + 1])
        for row in rows
        if filled[0].line <= row.line <= filled[-1].line
    ]
    # Within the maze an empty row is floor, unless floor is spelled out or walls enclose the rest.
    filled = [row for row in rows if any(row.cells)]
    edges = {_SPELLINGS.get(cell) for row in filled for cell in (row.cells[0], row.cells[-1])}
    return filled if edges == {"#"} or any("." in row.cells for row in rows) else rows


def _typed(lines: dict[int, str]) -> list[_Row]:
    lines = {n: line.rstrip(",;\t").replace('"', "") for n, line in lines.items()}
    lines = {n: line.lstrip(",;") for n, line in lines.items()}
    drawn = [n for n, line in lines.items() if line.strip()]
    if drawn and _gives_size(lines[drawn[0]], len(drawn) - 1):
        drawn.pop(0)
    if not drawn:
        return []
    words = {n: lines[n].split() for n in drawn}
    dotted = any("." in lines[n] for n in drawn)
    has_numbers = any(_NUMBER.fullmatch(word) for row in words.values() for word in row)
    spaced = all(
        len(word) == 1 or _NUMBER.fullmatch(word) for row in words.values() for word in row
    )
    if spaced and (dotted or has_numbers):
        return [_Row(n, row) for n, row in words.items()]
    for n in drawn:
        if digit := re.search(r"\d", lines[n]):
            raise QlearnError(
                f"Unknown tile {digit[0]!r} at line {n}, column {digit.start() + 1}. {_KEY}"
            )
    if dotted and all(len(row) == 1 for row in words.values()):
        return [_Row(n, list(row[0])) for n, row in words.items()]
    # Spaces are floor here. An editor may have trimmed them, from a row's end or a whole row.
    indent = min(len(lines[n]) - len(lines[n].lstrip()) for n in drawn)
    width = max(len(lines[n].rstrip()) for n in drawn)
    padded = not dotted and any(len(row) > 1 for row in words.values())
    enclosed = all(_SPELLINGS.get(lines[n][indent]) == "#" for n in drawn)
    if not (dotted or enclosed):
        drawn = [n for n in lines if drawn[0] <= n <= drawn[-1]]
    kept = {n: (lines[n].ljust(width) if padded else lines[n])[indent:width] for n in drawn}
    rows = [_Row(n, [tile.strip() for tile in line]) for n, line in kept.items()]
    return _without_separators(rows) if spaced else rows


def _gives_size(line: str, rows: int) -> bool:
    """Whether this is a first line such as "20 30", which many programs want."""
    return bool(re.fullmatch(r"\s*\d{1,7}([ x]+\d{1,7})?\s*", line)) and (
        str(rows) in re.findall(r"\d+", line)
    )


def _without_separators(rows: list[_Row]) -> list[_Row]:
    """No two tiles touch and none is a dot: single spaces separate, and between walls, more
    spaces are floor."""
    walled = any(_SPELLINGS.get(cell) == "#" for row in rows for cell in row.cells)
    for line, cells in rows:
        if any(cells[1::2]) or not (walled or all(cells[::2])):
            raise QlearnError(
                f"The spaces on line {line} could be floor or could separate tiles. "
                "Write open floor as a dot."
            )
    return [_Row(line, cells[::2]) for line, cells in rows]
