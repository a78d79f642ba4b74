"""The record of a run's training episodes."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.metrics import Row

# `episode` counts from 1, and `steps` is the run's count when it ended.
ROW = np.dtype(
    [("episode", "i8"), ("steps", "i8"), ("return", "f8"), ("length", "i8"), ("terminated", "?")]
)
NAMES = tuple(ROW.names or ())
MOST_ROWS = 2**18

Episode = dict[str, object]
EpisodeCallback = Callable[[Episode], object]


def asks_to_stop(answer: object) -> bool:
    """Only True does, and not, say, what `file.write` returns."""
    return answer is True or answer is np.True_


class EpisodeLog:
    """Holds every episode while there are few. Whenever it fills, it drops every second row, and
    from then on keeps only episodes whose number is a multiple of twice as much."""

    def __init__(self) -> None:
        self.count = 0  # of all episodes, kept or not
        self.limit: float = math.inf  # the count at which sources stop
        self.callback: EpisodeCallback | None = None
        self.exploring_starts = False  # then returns say nothing of the task's score
        self._every, self._size = 1, 0
        self._rows = np.zeros(256, ROW)
        self._recent_count, self._recent_total = 0, 0.0
        self._listed: list[Episode] = []

    @property
    def stride(self) -> int:
        """A source need report only the episodes whose number is a multiple of this."""
        return 1 if self.callback else self._every

    @property
    def is_full(self) -> bool:
        return self.count >= self.limit

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._size]

    def add(
        self, steps: int, total: float, length: int, terminated: bool, info: Mapping[str, object]
    ) -> None:
        """One episode of a Python environment."""
        self.count += 1
        self._recent_count += 1
        self._recent_total += total
        row = self.count, steps, total, length, bool(terminated)
        if not self.count % self._every:
            if self._size == len(self._rows):
                self._keep(np.array([row], ROW))
            else:
                self._rows[self._size] = row
                self._size += 1
        if self.callback:
            self._tell(row, info)

    def extend(self, rows: np.ndarray, ended: int, total: float) -> None:
        """`ended` more episodes, whose returns sum to `total`. Their numbers go on from `count`,
        and `rows` has at least those that `stride` asks for."""
        self.count += ended
        self._recent_count += ended
        self._recent_total += total
        self._keep(rows)
        for row in rows.tolist() if self.callback else ():
            self._tell(row, {})

    def metrics(self) -> Row:
        """Of the episodes since the last call."""
        count, total = self._recent_count, self._recent_total
        self._recent_count, self._recent_total = 0, 0.0
        # Sums that were split at other places differ in their last bits, which must not show.
        mean = {"train_return": float(f"{total / count:.9g}")} if count else {}
        return {"episodes": count} | ({} if self.exploring_starts else mean)

    def as_dicts(self) -> list[Episode]:
        fresh = self.rows[len(self._listed) :].tolist()
        self._listed += [dict(zip(NAMES, row, strict=True)) for row in fresh]
        return self._listed

    def arrays(self) -> Arrays:
        counts = np.array([self.count, self._every, self._recent_count])
        columns = {name: self.rows[name] for name in NAMES}
        return columns | {"counts": counts, "recent_total": np.array(self._recent_total)}

    def restore(self, arrays: Arrays) -> None:
        self.count, self._every, self._recent_count = arrays["counts"].tolist()
        self._recent_total = float(arrays["recent_total"])
        self._size, self._listed = len(arrays["episode"]), []
        self._rows = np.zeros(self._size, ROW)
        for name in NAMES:
            self._rows[name] = arrays[name]

    def _keep(self, rows: np.ndarray) -> None:
        rows = rows[rows["episode"] % self._every == 0]
        if self._size + len(rows) > len(self._rows):
            rows = np.concatenate([self.rows, rows])
            while len(rows) > MOST_ROWS:
                self._every, self._listed = 2 * self._every, []
                rows = rows[rows["episode"] % self._every == 0]
            self._rows, self._size = np.zeros(min(2 * len(rows) + 1, MOST_ROWS), ROW), 0
        self._rows[self._size : self._size + len(rows)] = rows
        self._size += len(rows)

    def _tell(self, row: tuple[object, ...], info: Mapping[str, object]) -> None:
        episode = dict(zip(NAMES, row, strict=True)) | {"info": info}
        if self.callback and asks_to_stop(self.callback(episode)):
            self.limit = self.count
