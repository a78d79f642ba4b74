"""Playing out a fixed set of episodes, and what they show."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qlearn.agent import interrupts
from qlearn.agent.seeds import derive
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.stepping import Stepper

CAP = 10_000  # steps in an episode, where the task has no time limit of its own

# The columns of `Evaluation.episodes`.
RETURN, DISCOUNTED, PREDICTED, LENGTH, ENDING = range(5)
TERMINATED, TRUNCATED, CAPPED = range(3)

# Given a lane's number, observation and mask for each lane in play, and whether each has just
# begun an episode, an actor returns their actions and the values that it predicts for them.
Actor = Callable[[list[int], list[Any], list[Any], list[bool]], tuple[Sequence, Sequence]]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    episodes: np.ndarray  # one row for each
    action_counts: np.ndarray
    cap: int
    figures: dict[str, float] = field(default_factory=dict)  # the task's own, such as hit_rate

    @property
    def returns(self) -> np.ndarray:
        return self.episodes[:, RETURN]

    @property
    def lengths(self) -> np.ndarray:
        return self.episodes[:, LENGTH].astype(int)

    @property
    def terminated(self) -> np.ndarray:
        return self.episodes[:, ENDING] == TERMINATED

    @property
    def cut_off(self) -> int:
        """How many episodes were stopped at the cap, and not by the task."""
        return int((self.episodes[:, ENDING] == CAPPED).sum())

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def predicted(self) -> float:
        """The mean value that the agent predicted at the first step."""
        return float(self.episodes[:, PREDICTED].mean())

    @property
    def earned(self) -> float:
        """The mean discounted return, which `predicted` is an estimate of."""
        return float(self.episodes[:, DISCOUNTED].mean())

    @property
    def hit_rate(self) -> float | None:
        """The share of balls returned, in Pong."""
        return self.figures.get("hit_rate")

    @cached_property
    def interval(self) -> tuple[float, float]:
        """A 95% percentile bootstrap interval for the mean.

        Drawing counts of the distinct returns keeps a million episodes quick, and SciPy's
        `stats` takes longer to import than a maze takes to learn.
        """
        values, counts = np.unique(self.returns, return_counts=True)
        total = len(self.returns)
        if len(values) == 1:
            return self.mean, self.mean
        if len(values) > 2000:  # the mean of so many is normal
            margin = 1.96 * float(self.returns.std()) / math.sqrt(total)
            return self.mean - margin, self.mean + margin
        draws = np.random.default_rng(0).multinomial(total, counts / total, size=2000)
        low, high = np.percentile(draws @ values / total, [2.5, 97.5])
        return float(low), float(high)

    def __repr__(self) -> str:
        low, high = self.interval
        text = (
            f"{self.mean:.5g} (95% interval {low:.5g} to {high:.5g}, {len(self.returns):,} episodes"
        )
        if self.cut_off:
            text += f", {self.cut_off:,} cut off at {self.cap:,} steps"
        return text + ")"


def play(
    lanes: list[Stepper], actor: Actor, episodes: int, *, seed: int, gamma: float, cap: int
) -> Evaluation:
    """Lane `i` plays episodes `i`, `i + len(lanes)`, ... to their ends, so none is favoured."""
    rows = [[0.0] * 5 for _ in range(episodes)]
    counts = [0] * lanes[0].actions.count
    playing = list(range(min(len(lanes), episodes)))
    episode = playing.copy()
    seen = [lanes[lane].reset(derive(seed, lane)) for lane in playing]
    while playing:
        interrupts.check()
        try:
            actions, values = actor(
                playing,
                [seen[lane] for lane in playing],
                [lanes[lane].mask for lane in playing],
                [lanes[lane].age == 0 for lane in playing],
            )
            for lane, action, value in zip(playing.copy(), actions, values, strict=True):
                stepper, row = lanes[lane], rows[episode[lane]]
                if stepper.age == 0:
                    row[PREDICTED] = value
                discount = gamma**stepper.age
                seen[lane], reward, terminated, truncated = stepper.step(action)
                counts[action] += 1
                row[RETURN] += reward
                row[DISCOUNTED] += discount * reward
                if terminated or truncated or stepper.age >= cap:
                    row[LENGTH] = stepper.age
                    row[ENDING] = TERMINATED if terminated else TRUNCATED if truncated else CAPPED
                    episode[lane] += len(lanes)
                    if episode[lane] < episodes:
                        seen[lane] = stepper.reset()
                    else:
                        playing.remove(lane)
        except QlearnError as error:
            raise QlearnError(f"In evaluation, at step {lanes[playing[0]].age}: {error}") from None
    return Evaluation(np.array(rows), np.array(counts), cap)


def random_actor(actions: Actions, seed: int) -> Actor:
    rng = np.random.default_rng(seed)

    def act(lanes: list[int], seen: list[Any], masks: list[Any], first: list[bool]) -> Any:
        legal = [range(actions.count) if mask is None else mask.nonzero()[0] for mask in masks]
        return [int(some[int(rng.random() * len(some))]) for some in legal], [0.0] * len(lanes)

    return act


def greedy(values: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """The first best legal action in each row, even where every legal value is minus infinity."""
    if legal is not None:
        values = np.where(legal, np.maximum(values, np.finfo(values.dtype).min), -np.inf)
    return values.argmax(axis=-1)
