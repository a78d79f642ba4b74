"""The table of measurements that a run takes as it learns: one row for each evaluation."""

import contextlib
import csv
import io
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qlearn.errors import QlearnError, import_extra

Row = dict[str, float]  # a measurement that wasn't taken is absent

_FIRST_COLUMNS = (
    *("steps", "seconds", "epsilon", "episodes", "train_return", "error", "largest_reward"),
    *("score", "predicted", "earned", "policy_value"),
)


def to_csv(rows: list[Row]) -> bytes:
    """A part may add any column, which then follows the usual ones."""
    others = sorted({name for row in rows for name in row}.difference(_FIRST_COLUMNS))
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_FIRST_COLUMNS, *others])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def from_csv(data: bytes) -> list[Row]:
    return [
        {name: _number(name, row[name]) for name in ["steps", *row] if row[name] or name == "steps"}
        for row in csv.DictReader(data.decode("utf-8-sig").splitlines())
    ]


def _number(name: str, text: str) -> float:
    return int(text) if name == "steps" or text.isdigit() else float(text)


def tensorboard_logger(folder: Path, after: int) -> Callable[[Row], None]:
    """Logs rows to TensorBoard. Rows that a killed run logged beyond `after` are hidden."""
    # SummaryWriter writes from a thread, and a full disk leaves its caller waiting for ever.
    files = import_extra("tensorboardX.event_file_writer", "tensorboard")
    scalar = import_extra("tensorboardX.summary", "tensorboard").scalar
    events = import_extra("tensorboardX.proto.event_pb2", "tensorboard")
    writer: Any = None  # tensorboardX has no types

    def write(step: int, **content: object) -> None:
        writer.write_event(events.Event(wall_time=time.time(), step=step, **content))

    def log(row: Row) -> None:
        nonlocal writer
        try:
            if writer is None:
                folder.mkdir(exist_ok=True)
                # TensorBoard reads files in the order of their names.
                writer = files.EventsWriter(str(folder / "events"), f".{after:016}")
                weakref.finalize(log, _close, writer)
                start = events.SessionLog(status=events.SessionLog.START)
                write(min(after + 1, int(row["steps"])), session_log=start)
            for name, value in row.items():
                write(int(row["steps"]), summary=scalar(name, value))
            writer.flush()
        except OSError as error:
            raise QlearnError(
                f"Can't log to {folder} at step {row['steps']:,}: {error.strerror}. "
                "Free some space, or carry on without TensorBoard."
            ) from None

    return log


def _close(writer: io.IOBase) -> None:
    with contextlib.suppress(OSError):  # each row was flushed, and any failure told then
        writer.close()
