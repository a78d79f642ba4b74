"""The progress bar: on stderr, and only on a terminal or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

quiet = False  # set by callers that show their own progress


def is_watched() -> bool:
    return not quiet and ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty()))


@contextmanager
def bar(title: str, total: int | None, unit: str = "steps") -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the count so far and a note to show beside it."""
    if not is_watched():
        yield lambda count, note: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TextColumn(f"{{task.completed:,}} {unit}"),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as shown:
        row = shown.add_task(title, total=total, note="")
        yield lambda count, note: shown.update(row, completed=count, note=note)
