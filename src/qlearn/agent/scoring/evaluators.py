"""Evaluators that play episodes: one keeps the best policy, and one watches for a target score."""

import math
from collections.abc import Callable, Generator
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from qlearn.agent import statistics
from qlearn.agent.arrays import Arrays
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Assessment, Evaluator, Learner, Play, Policy, Rollouts
from qlearn.agent.position import Position
from qlearn.agent.seeds import Stream, derive

FEWEST, MOST, THOROUGH = 3, 2000, 100  # episodes
_MOST_STARTS = 2000
_EARLIEST_PLATEAU = 0.2  # of the schedules


class Arena(NamedTuple):
    """Where policies are scored during training."""

    rollouts: Rollouts
    cap: int  # on an episode's steps
    threshold: float | None  # the mean return at which the task counts as solved
    share: float  # steps of evaluation for each step of training
    slow: bool = False  # whether even the fewest episodes must wait until they fit that share


@dataclass(frozen=True)
class Score:
    episodes: float = 0
    mean: float = 0
    variance: float = 0

    def plus(self, returns: np.ndarray) -> "Score":
        share = len(returns) / (self.episodes + len(returns))
        gap = float(returns.mean()) - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * float(returns.var())
        return Score(self.episodes + len(returns), self.mean + share * gap, variance)

    def contradicts(self, other: "Score") -> bool:
        """Whether the two are too far apart to be of one policy on one task."""
        variance = max(self.variance, other.variance) * (1 / self.episodes + 1 / other.episodes)
        return abs(self.mean - other.mean) > 4 * math.sqrt(variance) + 1e-6 * abs(self.mean)


def confirm(
    play: Callable[[int, int], Play], score: Score, threshold: float
) -> Generator[Play, Evaluation, tuple[Score, bool]]:
    """Play on, to see if a policy has surely reached a mean return. The margin is three times the
    noise of a fresh test of 100 episodes. Rare failures show only in many episodes, but a first
    miss ends the test."""
    reached = score.mean >= threshold
    for attempt in range(1, 5) if reached else ():
        score = score.plus((yield play(THOROUGH * (attempt + 1) // 4, attempt)).returns)
        reached = score.mean - 0.3 * math.sqrt(score.variance) >= threshold
        if not reached or (attempt > 1 and score.variance == 0):
            break
    return score, reached


class EpisodeEvaluator:
    """Keeps the best policy so far, which guards against a network's late collapse.

    A later policy has learned from more, so it takes over unless it is clearly worse. The kept one
    plays the same episodes whenever it is challenged, so neither luck nor a task that has since
    changed keeps it in place.

    A reported score must play no part in that choice. So `held_out`, the task that is reported on,
    chooses only until one of its episodes begins as another did, which shows that it has no fresh
    ones to give. From then on `training` does or, with none, the latest policy acts.

    `saved` is the policy that the run was loaded with, to which a restored score belongs.
    """

    def __init__(
        self,
        learner: Learner,
        position: Position,
        metrics: list[Row],
        saved: Policy,
        seed: int,
        training: Arena | None,
        held_out: Arena | None = None,
        keeps_best: bool = True,
    ) -> None:
        self._learner, self._position, self._metrics, self._seed = learner, position, metrics, seed
        self._training, self._held_out, self._keeps_best = training, held_out, keeps_best
        self.best: Policy | None = None
        self._saved = saved
        self._score = Score()
        self._episode_length = 0.0  # until one has been played
        self._steps_played = 0.0
        self._random_score = math.nan  # until it is needed
        self._starts: frozenset[float] = frozenset()  # of the held-out episodes
        self._repeats = False

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        before = dict(vars(self))
        try:
            return (yield from self._assess(may_stop))
        except BaseException:  # an interrupted evaluation is done again, and must give the same
            vars(self).update(before)
            raise

    def _assess(self, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        shown, step = self._held_out or self._training, self._position.steps
        if shown is None:
            return Assessment({})
        since = step - (self._metrics[-1]["steps"] if self._metrics else 0)
        last = step - since < self._position.schedule_length <= step
        if (
            shown.slow
            and not last
            and self._score.episodes
            and self._steps_played > shown.share * step
        ):
            return Assessment({})
        # More episodes at the end, where the choice matters most.
        budget = since * shown.share * (4 if last else 1)
        latest = self._learner.policy.copy()
        episodes = int(np.clip(budget / (self._episode_length or budget or 1), FEWEST, MOST))
        played = yield from self._play(shown, latest, episodes)
        if not self._episode_length and played.lengths.sum() < budget / 4:
            episodes = int(min(budget / played.lengths.mean(), MOST))
            played = yield from self._play(shown, latest, episodes)
        self._episode_length = float(played.lengths.mean())
        found = {
            "score": played.mean,
            "predicted": played.predicted,
            "earned": played.discounted_return,
        }

        arena: Arena | None = shown
        if self._held_out and self._is_exhausted(played):
            arena = self._training
            if arena is None:
                return Assessment(found)
            played = yield from self._play(arena, latest, episodes)
        assert arena is not None
        solved = yield from self._choose(arena, latest, played, may_stop)
        if solved:
            return Assessment(found, "solved")
        levelled = may_stop and shown.threshold is None and self._has_levelled(shown, found)
        return Assessment(found, levelled=levelled)

    def forget_scores(self) -> None:
        self._score, self._random_score = Score(), math.nan

    def arrays(self) -> Arrays:
        return {
            "score": np.array(astuple(self._score), float),
            "episode_length": np.array(self._episode_length),
            "steps_played": np.array(self._steps_played),
            "random_score": np.array(
                [] if math.isnan(self._random_score) else [self._random_score]
            ),
            "starts": np.array(sorted(self._starts), float),
            "repeats": np.array(self._repeats),
            "has_best": np.array(self.best is not None),
        }

    def restore(self, arrays: Arrays) -> None:
        self._score = Score(*arrays["score"].tolist())
        self._episode_length = float(arrays["episode_length"])
        self._steps_played = float(arrays["steps_played"])
        self._random_score = next(iter(arrays["random_score"].tolist()), math.nan)
        self._starts, self._repeats = frozenset(arrays["starts"].tolist()), bool(arrays["repeats"])
        self.best = self._saved if arrays["has_best"] else None

    def _request(self, arena: Arena, policy: Policy, episodes: int, attempt: int = 0) -> Play:
        seed = derive(self._seed, Stream.SELECTION, self._position.steps, attempt)
        return Play(arena.rollouts, policy, episodes, seed, arena.cap)

    def _play(
        self, arena: Arena, policy: Policy, episodes: int
    ) -> Generator[Play, Evaluation, Evaluation]:
        played = yield self._request(arena, policy, episodes)
        self._steps_played += float(played.lengths.sum())
        return played

    def _is_exhausted(self, played: Evaluation) -> bool:
        if not self._repeats and len(self._starts) < _MOST_STARTS:
            before = len(self._starts)
            self._starts |= set(played.starts.astype(float).tolist())
            if len(self._starts) < before + len(played.starts):
                self._repeats, self.best = True, None
                self._starts = frozenset()
                self.forget_scores()
        return self._repeats

    def _choose(
        self, arena: Arena, latest: Policy, played: Evaluation, may_stop: bool
    ) -> Generator[Play, Evaluation, bool]:
        """Returns whether the task is solved."""
        score, solved = Score().plus(played.returns), False
        if may_stop and arena.threshold is not None:
            score, solved = yield from confirm(
                lambda *how: self._request(arena, latest, *how), score, arena.threshold
            )
        unmeasured = not self._score.episodes
        if self.best is not None and not solved and (unmeasured or self._is_worse(score)):
            # A score that rests on many episodes needs only a few more, to show that it holds.
            episodes = len(played.returns)
            settled = self._score.episodes >= 4 * max(episodes, THOROUGH)
            again = yield from self._play(arena, self.best, FEWEST if settled else episodes)
            fresh = Score().plus(again.returns)
            changed = unmeasured or self._score.contradicts(fresh)
            self._score = fresh if changed else self._score.plus(again.returns)
        if self._keeps_best and (self.best is None or solved or not self._is_worse(score)):
            self.best, self._score = latest, score
        return solved

    def _is_worse(self, score: Score) -> bool:
        noise = math.sqrt(min(self._score.variance, score.variance) / score.episodes)
        return score.mean < self._score.mean - noise

    def _has_levelled(self, arena: Arena, found: Row) -> bool:
        """Whether the last quarter of the run is no better than the second, beyond the noise, and
        clearly better than random play. A run that has learned nothing yet may still do so."""
        step = self._position.steps
        if step < _EARLIEST_PLATEAU * self._position.schedule_length:
            return False
        rows = [row for row in [*self._metrics, found | {"steps": step}] if "score" in row]
        earlier, later = (
            np.array([row["score"] for row in rows if low < row["steps"] / step <= high])
            for low, high in ((0.25, 0.5), (0.75, 1))
        )
        if min(len(earlier), len(later)) < 3:
            return False
        if math.isnan(self._random_score):
            episodes = int(np.clip(0.02 * step / self._episode_length, FEWEST, MOST))
            seed = derive(self._seed, Stream.SELECTION)
            self._random_score = arena.rollouts.play(None, episodes, seed, arena.cap).mean
        noise = math.hypot(*map(statistics.standard_error, (earlier, later)))
        learned = float(later.mean()) - self._random_score
        gain = float(later.mean() - earlier.mean())
        return learned > 5 * noise and gain <= max(noise, 0.002 * learned)


class TargetScore:
    """Adds to another evaluator the test of whether its policy has reached a mean return."""

    def __init__(
        self, inner: Evaluator, learner: Learner, arena: Arena, target: float, seed: int
    ) -> None:
        self._inner, self._learner, self._arena = inner, learner, arena
        self._target, self._seed = target, seed

    @property
    def best(self) -> Policy | None:
        return self._inner.best

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        found = yield from self._inner.assess(row, False)
        policy, arena = self.best or self._learner.policy, self._arena

        def play(episodes: int, attempt: int) -> Play:
            seed = derive(self._seed, Stream.SELECTION, int(row["steps"]), attempt, 0)
            return Play(arena.rollouts, policy, episodes, seed, arena.cap)

        if found.row.get("score", math.inf) < self._target:
            return found
        score = Score().plus((yield play(FEWEST, 0)).returns)
        _, reached = yield from confirm(play, score, self._target)
        return found._replace(row={"score": score.mean} | found.row, reached_target=reached)

    def forget_scores(self) -> None:
        self._inner.forget_scores()

    def arrays(self) -> Arrays:
        return self._inner.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._inner.restore(arrays)
