"""The table of measurements that a run takes as it learns: one row for each review."""

import csv
from collections.abc import Callable
from pathlib import Path

from qlearn.errors import import_extra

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


def write_csv(rows: list[Row], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)


def read_csv(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            {name: _number(name, row[name]) for name in COLUMNS if row[name] or name == "steps"}
            for row in csv.DictReader(file)
        ]


def _number(name: str, text: str) -> float:
    return int(text) if name in ("steps", "episodes") else float(text)


def tensorboard_logger(folder: Path, after: int) -> Callable[[Row], None]:
    """Logs rows to TensorBoard. Rows that a killed run logged beyond `after` are hidden."""
    writer = import_extra("tensorboardX", "tensorboard").SummaryWriter
    purge: int | None = after + 1

    def log(row: Row) -> None:
        nonlocal purge
        # A file for each row, closed at once, leaves nothing unwritten however the run ends.
        with writer(str(folder), purge_step=purge, filename_suffix=f".{row['steps']}") as events:
            for name, value in row.items():
                events.add_scalar(name, value, row["steps"])
        purge = None

    return log
