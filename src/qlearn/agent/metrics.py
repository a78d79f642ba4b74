"""The table of measurements that a run takes as it learns: one row for each review."""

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

COLUMNS = {
    "steps": "Environment steps so far",
    "seconds": "Time spent learning so far",
    "epsilon": "The share of steps that explore",
    "episodes": "Training episodes that ended since the row before",
    "train_return": "Their mean return, exploration included",
    "error": "The mean size of the error (target minus prediction) since the row before",
    "largest_reward": "The size of the largest reward seen so far",
    "score": "The mean return of the latest policy in evaluation",
    "predicted": "The value that the latest policy predicts at the start of an episode",
    "earned": "The discounted return that it really earns from there",
    "policy_value": "The same, computed exactly from a known model",
}


def to_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def from_csv(data: bytes) -> list[Row]:
    return [
        {name: _number(name, row[name]) for name in COLUMNS if row[name] or name == "steps"}
        for row in csv.DictReader(data.decode("utf-8-sig").splitlines())
    ]


def _number(name: str, text: str) -> float:
    return int(text) if name in ("steps", "episodes") else float(text)


def tensorboard_logger(folder: Path, after: int) -> Callable[[Row], None]:
    """Logs rows to TensorBoard. Rows that a killed run logged beyond `after` are hidden."""
    # SummaryWriter writes from a thread, and a full disk leaves its caller waiting for ever.
    files = import_extra("tensorboardX.event_file_writer", "tensorboard")
    scalar = import_extra("tensorboardX.summary", "tensorboard").scalar
    events = import_extra("tensorboardX.proto.event_pb2", "tensorboard")
    writer: Any = None

    def write(step: int, **content: Any) -> None:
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


def _close(writer: Any) -> None:
    with contextlib.suppress(OSError):  # each row was flushed, and any failure told then
        writer.close()
