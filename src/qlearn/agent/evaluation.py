"""What a fixed set of greedy episodes shows."""

import enum
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from qlearn.agent import statistics

CAP = 10_000  # steps in an episode, where the task has no time limit of its own


class Ending(enum.IntEnum):
    TERMINATED = 0
    TRUNCATED = 1  # by the task
    CUT_OFF = 2  # by the evaluation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """The first six arrays have an entry for each episode."""

    returns: np.ndarray
    discounted_returns: np.ndarray
    predicted_values: np.ndarray  # at the first step
    lengths: np.ndarray  # whole numbers
    endings: np.ndarray
    starts: np.ndarray  # any number that tells one first observation from another
    action_counts: np.ndarray  # for each action value
    cap: int
    unvisited_steps: int = 0  # in states that the policy has no value for
    figures: dict[str, float] = field(default_factory=dict)  # the task's own, such as hit_rate
    info: dict[str, float] = field(default_factory=dict)  # means over the episodes' last `info`
    held_out: bool = False  # whether the episodes are another task's than the one learned

    @property
    def terminated(self) -> np.ndarray:
        return self.endings == Ending.TERMINATED

    @property
    def cut_off(self) -> int:
        """How many episodes were stopped by the evaluation, and not by the task."""
        return int((self.endings == Ending.CUT_OFF).sum())

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        return statistics.standard_error(self.returns)

    @property
    def predicted(self) -> float:
        """The mean value that the agent predicted at the first step."""
        return float(self.predicted_values.mean())

    @property
    def discounted_return(self) -> float:
        """The mean, which `predicted` is an estimate of."""
        return float(self.discounted_returns.mean())

    @property
    def hit_rate(self) -> float | None:
        """The share of balls returned, in Pong."""
        return self.figures.get("hit_rate")

    @property
    def unvisited_share(self) -> float:
        return self.unvisited_steps / max(int(self.lengths.sum()), 1)

    @cached_property
    def identical(self) -> bool:
        """Whether one episode was played over and over, so that all count as one."""
        columns = self.starts, self.returns, self.discounted_returns, self.lengths
        return all((column == column[0]).all() for column in columns)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """A 95% percentile bootstrap interval for the mean.

        A task that repeats one episode has an exact score, which is then both ends. But a held-out
        task stands for others like it, and its one episode is one sample, which gives no interval.
        Nor does a single episode of any task.
        """
        if self.identical and (self.held_out or len(self.returns) == 1):
            return None
        return statistics.mean_interval(self.returns)

    @property
    def basis(self) -> str:
        """What the mean rests on, in words."""
        count = len(self.returns)
        if self.identical or self.interval is None:
            text = "one episode" + f", repeated in all {count:,} plays" * (count > 1)
        else:
            low, high = self.interval
            text = f"95% interval {low:.5g} to {high:.5g}, {count:,} episodes"
        if self.cut_off:
            stalled = (self.lengths[self.endings == Ending.CUT_OFF] < self.cap).any()
            where = "when nothing new happened" if stalled else f"at {self.cap:,} steps"
            text += f", {self.cut_off:,} cut off {where}"
        return text

    def __repr__(self) -> str:
        return f"{self.mean:.5g} ({self.basis})"


def greedy(values: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """The first best legal action in each row, even where every legal value is minus infinity."""
    if legal is not None:
        values = np.where(legal, np.maximum(values, np.finfo(values.dtype).min), -np.inf)
    return values.argmax(axis=-1)
