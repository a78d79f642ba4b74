"""The pieces of a page. Each has a macro of its name in templates/parts.html."""

from typing import NamedTuple


class Stat(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    note: str = ""


class Finding(NamedTuple):
    """Something that the reader should be warned of."""

    title: str
    text: str


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: tuple[int, ...] = ()  # the columns that are aligned to the right

    def as_text(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'>' if i in self.numeric else '<'}{width}" for i, width in enumerate(widths)]
        return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
