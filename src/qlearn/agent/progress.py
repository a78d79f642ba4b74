"""Progress: a bar in a terminal or a notebook's cell, and elsewhere a plain line now and then."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Show = Callable[[int, str], None]

quiet = False  # set by callers that show their own progress
_NOTEBOOK_SECONDS = 0.5  # before a bar first shows, and between its updates
_LINE_SECONDS = 15.0, 300.0  # before the first line, and the most to which the gap doubles
_notes: list[Callable[[str], None]] = []  # of the open bars
_cell_output: dict[int, object] = {}  # the display that a notebook's running cell has, by cell


def is_watched() -> bool:
    return not quiet and (_in_notebook() or bool(sys.stderr and sys.stderr.isatty()))


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    global quiet
    before, quiet = quiet, quiet or silent
    try:
        yield
    finally:
        quiet = before


def note(text: str) -> None:
    """Say beside the open bar, if there is one, what is taking the time."""
    if _notes:
        _notes[-1](text)


def tell(message: str, always: bool = False) -> None:
    if always or is_watched():
        print(message, file=sys.stderr)


@contextmanager
def bar(title: str, total: int | None, unit: str | None = "steps") -> Iterator[Show]:
    """Yields a function that takes the count so far and a note to show beside it. With no `unit`,
    nothing is counted."""
    if quiet or not sys.stderr:
        yield lambda count, note: None
        return
    latest = 0
    kind = _notebook_bar if _in_notebook() else _terminal_bar if is_watched() else _lines
    with kind(title, total, unit) as draw:

        def show(count: int, note: str) -> None:
            nonlocal latest
            latest = count
            draw(count, note)

        _notes.append(lambda note: draw(latest, note))
        try:
            yield show
        finally:
            _notes.pop()


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None


@contextmanager
def _lines(title: str, total: int | None, unit: str | None) -> Iterator[Show]:
    gap, longest = _LINE_SECONDS
    due = time.monotonic() + gap

    def draw(count: int, note: str) -> None:
        nonlocal due, gap
        if time.monotonic() >= due:
            gap = min(2 * gap, longest)
            due = time.monotonic() + gap
            done = f"{count:,}" + (f" of {total:,}" if total else "") + f" {unit}" if unit else ""
            with suppress(OSError):  # a closed pipe is no reason to lose a run
                print(f"{title}: {', '.join(filter(None, [done, note]))}", file=sys.stderr)

    yield draw


@contextmanager
def _terminal_bar(title: str, total: int | None, unit: str | None) -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TextColumn(f"{{task.completed:,}} {unit}" if unit else ""),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as shown:
        row = shown.add_task(title, total=total, note="")
        yield lambda count, note: shown.update(row, completed=count, note=note)


@contextmanager
def _notebook_bar(title: str, total: int | None, unit: str | None) -> Iterator[Show]:
    """Plain HTML, which needs no widgets. All the bars of one cell share one output, and quick
    work makes none."""
    from IPython import display

    cell = sys.modules["IPython"].get_ipython().execution_count
    due, latest, shown = time.monotonic() + _NOTEBOOK_SECONDS, 0, False

    def put(count: int, note: str, end: int | None) -> None:
        filled = f' value="{count}" max="{end}"' if end else ""
        text = html.escape(" ".join([f"{count:,} {unit}" if unit else "", note]))
        content = display.HTML(f"{html.escape(title)} <progress{filled}></progress> {text}")
        if isinstance(handle := _cell_output.get(cell), display.DisplayHandle):
            handle.update(content)
        else:
            _cell_output.clear()
            _cell_output[cell] = display.display(content, display_id=True)

    def draw(count: int, note: str) -> None:
        nonlocal due, latest, shown
        latest = count
        if time.monotonic() >= due:
            due, shown = time.monotonic() + _NOTEBOOK_SECONDS, True
            put(count, note, total)

    try:
        yield draw
    finally:
        if shown:
            put(latest, "", total or max(latest, 1))
