"""What a fixed set of greedy episodes shows, alone and beside a baseline's."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from qlearn.agent import statistics
from qlearn.pages.numbers import number

CAP = 10_000  # steps in an episode, where the task has no time limit of its own
RANDOM_PLAY = "random play"
# Six wins in a row are the fewest that luck gives less than one time in twenty, either way round.
FOR_A_VERDICT, _FOR_A_TIE = 6, 30  # pairs of episodes
_UNSEEN = 4  # times the largest reward in an evaluation, beyond which one is of another kind

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "no different", "too few episodes"]


class Ending(enum.IntEnum):
    TERMINATED = 0
    TRUNCATED = 1  # by the task
    CUT_OFF = 2  # by the evaluation


class Mean(NamedTuple):
    value: float
    interval: Interval | None  # of 95%; None for a single sample
    episodes: int  # that it rests on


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
    # The numbers in each episode's last `info`, with NaN for an episode that lacked the key.
    infos: dict[str, np.ndarray] = field(default_factory=dict)
    held_out: bool = False  # whether the episodes are another task's than the one learned
    other_steps: int = 0  # that the environments took beside these episodes
    largest_reward: float = math.inf  # in size; infinite where that wasn't measured
    stochastic: bool = True  # whether steps were seen to draw random numbers, or may have
    largest_known_reward: float = 0.0  # in size, from training
    baseline_name: str = RANDOM_PLAY
    play_baseline: Callable[[], "Evaluation"] | None = None

    @property
    def steps(self) -> int:
        return int(self.lengths.sum()) + self.other_steps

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

    @property
    def is_one_sample(self) -> bool:
        """A task that repeats one episode has an exact score. But a held-out task stands for
        others like it, so its one episode is one sample. So is a single episode of any task."""
        return self.identical and (self.held_out or len(self.returns) == 1)

    @cached_property
    def interval(self) -> Interval | None:
        """A 95% interval for the mean."""
        return None if self.is_one_sample else statistics.mean_interval(self.returns)

    @cached_property
    def baseline(self) -> "Evaluation":
        """The baseline's play on the same seeds. Random play is put off until this is read."""
        if self.play_baseline is None:
            raise AttributeError("These episodes have no baseline beside them.")
        return self.play_baseline()

    @cached_property
    def paired(self) -> Mean:
        """The policy's return minus the baseline's, over the seeds that both played."""
        theirs = self.baseline
        largest = max(self.largest_reward, theirs.largest_reward)
        # A rare disaster that training met may have spared all of these episodes.
        is_missed = self.largest_known_reward > _UNSEEN * largest
        unseen = self.largest_known_reward * (is_missed and (self.stochastic or theirs.stochastic))
        return self._difference(self.returns, theirs.returns, unseen)

    @property
    def gain(self) -> float:
        return self.paired.value

    @property
    def gain_interval(self) -> Interval | None:
        return self.paired.interval

    @property
    def verdict(self) -> Verdict:
        """How the policy compares with the baseline, beyond the noise."""
        _, interval, pairs = self.paired
        is_exact = self._is_exact and self.baseline._is_exact
        if interval is None or (pairs < FOR_A_VERDICT and not is_exact):
            return "too few episodes"
        rounding = 1e-9 * abs(self.mean)
        if interval[0] > rounding or interval[1] < -rounding:
            return "better" if self.gain > 0 else "worse"
        return "no different" if is_exact or pairs >= _FOR_A_TIE else "too few episodes"

    @property
    def info(self) -> dict[str, float]:
        """The mean of each number in the episodes' last `info`."""
        return {name: float(np.nanmean(self._column(name))) for name in self.infos}

    def info_mean(self, name: str) -> Mean:
        """With the count of the episodes that had the key."""
        values = self._column(name, vars(self).get("baseline"))  # if that has played
        values, had = values[~np.isnan(values)], int(np.isfinite(self.infos.get(name, ())).sum())
        if not len(values):
            return Mean(math.nan, None, 0)
        bounds = (0, 1) if _is_flag(values) and not self._is_exact else ()
        is_single = self.is_one_sample or len(values) == 1
        interval = None if is_single else statistics.mean_interval(values, *bounds)
        return Mean(float(values.mean()), interval, had)

    @cached_property
    def info_gains(self) -> dict[str, Mean]:
        """As `paired`, for each number that both have for some seed."""
        theirs, found = self.baseline, {}
        is_exact = self._is_exact and theirs._is_exact
        for name in self.infos | theirs.infos:
            columns = self._column(name, theirs), theirs._column(name, self)
            unseen = float(_is_flag(np.concatenate(columns)) and not is_exact)
            if (gain := self._difference(*columns, unseen)).episodes:
                found[name] = gain
        return found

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

    @property
    def comparison(self) -> str:
        """The verdict in a sentence."""
        name, verdict, (gain, interval, pairs) = self.baseline_name, self.verdict, self.paired
        if interval is None:
            basis = "in one episode"
        elif interval[0] == interval[1]:
            basis = f"on each of the same {pairs:,} seeds"
        else:
            low, high = interval if verdict != "worse" else (-interval[1], -interval[0])
            basis = f"(95% interval {number(low)} to {number(high)}, on the same {pairs:,} seeds)"
        if verdict == "better":
            return f"The policy beats {name} by {number(gain)} {basis}."
        if verdict == "worse":
            return f"The policy loses to {name} by {number(-gain)} {basis}."
        if verdict == "no different":
            return f"The policy is no better than {name}: its gain is {number(gain)} {basis}."
        return (
            f"There are too few episodes to tell: the policy played {len(self.returns):,} and "
            f"{name} {len(self.baseline.returns):,}. The gain so far is {number(gain)} {basis}."
        )

    def __repr__(self) -> str:
        beside = "" if self.baseline_name == RANDOM_PLAY else f". {self.comparison}"
        return f"{self.mean:.5g} ({self.basis}){beside}"

    def __getstate__(self) -> dict[str, object]:
        """A copy keeps a baseline that has been played, and leaves the environments behind."""
        return vars(self) | {"play_baseline": None}

    @property
    def _is_exact(self) -> bool:
        return self.identical and not self.stochastic

    def _column(self, name: str, other: "Evaluation | None" = None) -> np.ndarray:
        """A key that is true wherever it is there, such as "crashed", is false where it isn't."""
        missing = np.full(len(self.returns), np.nan)
        values = self.infos.get(name, missing)
        known = np.append(values, other.infos.get(name, ()) if other else ())
        return np.nan_to_num(values) if (known[~np.isnan(known)] == 1).all() else values

    def _difference(self, ours: np.ndarray, theirs: np.ndarray, unseen: float) -> Mean:
        gains = ours[: len(theirs)] - theirs[: len(ours)]
        gains = gains[~np.isnan(gains)]
        if self.is_one_sample or len(gains) < 2:
            return Mean(float(gains.mean()) if len(gains) else math.nan, None, min(len(gains), 1))
        return Mean(float(gains.mean()), statistics.gain_interval(gains, unseen), len(gains))


def _is_flag(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def greedy(values: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """The first best legal action in each row, even where every legal value is minus infinity."""
    if legal is not None:
        values = np.where(legal, np.maximum(values, np.finfo(values.dtype).min), -np.inf)
    return values.argmax(axis=-1)
