"""Evaluators that play episodes: one keeps the best policy, and one watches for a target score."""

import math
from collections.abc import Callable, Generator
from dataclasses import astuple, dataclass

import numpy as np

from qlearn.agent import statistics
from qlearn.agent.arrays import Arrays
from qlearn.agent.evaluation import FOR_A_VERDICT, Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Assessment, Evaluator, Learner, Play, Policy
from qlearn.agent.scoring.budget import ROUTINE_SHARE, SHARE, Arena, Budget
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import QlearnError

FEWEST, MOST, THOROUGH = 3, 2000, 100  # episodes
_MOST_STARTS = 2000
_EARLIEST_PLATEAU = 0.2  # of the schedules
_RECENT_SCORES = 8
_MOST_INFO = 8  # keys in the metrics
_MOST_FOR_A_TARGET = 3000  # episodes

Playing = Generator[Play, Evaluation, Evaluation | None]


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

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance / max(self.episodes - 1, 1))

    def contradicts(self, other: "Score") -> bool:
        """Whether the two are too far apart to be of one policy on one task."""
        variance = max(self.variance, other.variance) * (1 / self.episodes + 1 / other.episodes)
        return abs(self.mean - other.mean) > 4 * math.sqrt(variance) + 1e-6 * abs(self.mean)


def confirm(
    play: Callable[[int, int], Playing], score: Score, threshold: float
) -> Generator[Play, Evaluation, tuple[Score, bool]]:
    """Play on, to see if a policy has surely reached a mean return. The margin is three times the
    noise of a fresh test of 100 episodes. Rare failures show only in many episodes, but a first
    miss ends the test."""
    reached = score.mean >= threshold
    for attempt in range(1, 5) if reached else ():
        if not (played := (yield from play(THOROUGH * (attempt + 1) // 4, attempt))):
            return score, False
        score = score.plus(played.returns)
        reached = score.mean - 0.3 * math.sqrt(score.variance) >= threshold
        if not reached or (attempt > 1 and score.variance == 0):
            break
    return score, reached


class EpisodeEvaluator:
    """Keeps the best policy so far, which guards against a network's late collapse.

    A later policy has learned from more, so it takes over unless it is clearly worse. The kept one
    plays the same episodes whenever it is challenged, so neither luck nor a task that has since
    changed keeps it in place. Only the policy that a run started from must be beaten.

    A reported score must play no part in that choice. So `held_out`, the task that is reported on,
    chooses only until one of its episodes begins as another did, which shows that it has no fresh
    ones to give. From then on `training` does or, with none, the latest policy acts.

    `saved` is the policy that the run was loaded with, to which a restored score belongs.
    """

    def __init__(
        self,
        learner: Learner,
        budget: Budget,
        metrics: list[Row],
        saved: Policy,
        training: Arena | None,
        held_out: Arena | None = None,
        keeps_best: bool = True,
    ) -> None:
        self._learner, self._budget, self._metrics = learner, budget, metrics
        self._position, self._seed = budget.position, budget.settings.seed
        self._training, self._held_out, self._keeps_best = training, held_out, keeps_best
        self.best: Policy | None = None
        self._saved = saved
        self._score = Score()
        self._episode_length = 0.0  # until one has been played
        self._kept_step = -1  # at which `best` was the latest policy, where that is known
        self._random_score = math.nan  # until it is needed
        self._starts: frozenset[float] = frozenset()  # of the held-out episodes
        self._repeats = False

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        before, at = dict(vars(self)), self._position
        spent = at.evaluation_steps
        try:
            return (yield from self._assess(may_stop))
        except BaseException:  # an interrupted evaluation is done again, and must give the same
            vars(self).update(before)
            at.other_steps += at.evaluation_steps - spent
            at.evaluation_steps = spent
            raise

    def _assess(self, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        shown, step = self._held_out or self._training, self._position.steps
        if shown is None:
            return Assessment({})
        latest, played = self._learner.policy.copy(), None
        if episodes := self._episodes_due(shown):
            is_first = not self._episode_length
            played = yield from self._play(shown, latest, episodes, must=True)
            if is_first and played and (more := self._episodes_due(shown)) > 4 * episodes:
                played = (yield from self._play(shown, latest, more)) or played
        if played is None:
            scored = [row["steps"] for row in self._metrics if "score" in row]
            if self._is_last and not self._holds_start and max(scored, default=0) < 0.75 * step:
                self.best = None  # time ran out, and the kept policy is from long before
            return Assessment({})
        found = {
            "score": played.mean,
            "predicted": played.predicted,
            "earned": played.discounted_return,
        } | _info_columns(played)

        arena: Arena | None = shown
        if self._held_out and self._is_exhausted(played):
            arena, episodes = self._training, len(played.returns)
            if self._budget.room(SHARE) < self._episode_length and not self._holds_start:
                self.best = None  # the budget allows one episode, and so no contest
                return Assessment(found)
            played = arena and (yield from self._play(arena, latest, episodes, must=True))
            if not played:
                return Assessment(found)
            found["train_score"] = played.mean
        assert arena is not None
        solved = yield from self._choose(arena, latest, played, may_stop)
        if self.best is not None and self._kept_step >= 0:
            found["kept_step"] = self._kept_step
        if solved:
            return Assessment(found, "solved")
        levelled = may_stop and arena.threshold is None and self._has_levelled(arena, found)
        return Assessment(found, levelled=levelled)

    @property
    def _holds_start(self) -> bool:
        """Whether `best` is the policy that the run started from."""
        return self._kept_step == 0

    @property
    def _is_last(self) -> bool:
        at, before = self._position, self._metrics[-1]["steps"] if self._metrics else 0
        return bool(at.stopped) or before < at.schedule_length <= at.steps

    @property
    def _is_needed(self) -> bool:
        """Whether the kept policy depends on this evaluation more than on another."""
        is_unmeasured = self.best is not None and not self._score.episodes
        return self._is_last or is_unmeasured or not self._position.steps

    def _episodes_due(self, arena: Arena) -> int:
        """For the latest policy: one at least, but for a slow task or a run that counts seconds."""
        at, length, whole = self._position, self._episode_length, self._budget.length
        if not length:
            return FEWEST if whole == math.inf else 1
        since = at.steps - (self._metrics[-1]["steps"] if self._metrics else 0)
        # More episodes at the end, where the choice matters most.
        wanted = int(
            np.clip(since * arena.share * (4 if self._is_last else 1) / length, FEWEST, MOST)
        )
        if self._is_needed:
            # The kept policy may have to play as many, and episodes may have grown longer.
            return int(
                np.clip(self._room(True) / (3 * length), 1, wanted if at.steps else THOROUGH // 4)
            )
        share = arena.share if arena.slow else ROUTINE_SHARE
        earned = (share * at.steps - at.evaluation_steps) / length
        if whole == math.inf:
            return 0 if arena.slow and earned < 0 else wanted
        if earned < 1 and (arena.slow or self._budget.deadline < math.inf):
            return 0
        return int(np.clip(earned / 2, 1, wanted))  # the kept policy may need the other half

    def _room(self, is_latest: bool) -> float:
        """The steps that one policy's episodes may take."""
        at, budget = self._position, self._budget
        if not at.steps:
            return min(budget.room(ROUTINE_SHARE) / 2, 0.05 * at.schedule_length)
        if self._is_needed or budget.length == math.inf:
            return budget.room(SHARE)
        return budget.room(ROUTINE_SHARE * (1 if is_latest else at.steps / budget.length))

    def forget_scores(self) -> None:
        self._score, self._random_score = Score(), math.nan

    def arrays(self) -> Arrays:
        return {
            "score": np.array(astuple(self._score), float),
            "episode_length": np.array(self._episode_length),
            "random_score": np.array(
                [] if math.isnan(self._random_score) else [self._random_score]
            ),
            "starts": np.array(sorted(self._starts), float),
            "repeats": np.array(self._repeats),
            "has_best": np.array(self.best is not None),
        } | ({"kept_step": np.array(self._kept_step)} if self._kept_step >= 0 else {})

    def restore(self, arrays: Arrays) -> None:
        self._score = Score(*arrays["score"].tolist())
        self._episode_length = float(arrays["episode_length"])
        self._kept_step = int(arrays.get("kept_step", -1))
        self._random_score = next(iter(arrays["random_score"].tolist()), math.nan)
        self._starts, self._repeats = frozenset(arrays["starts"].tolist()), bool(arrays["repeats"])
        self.best = self._saved if arrays["has_best"] else None

    def _play(
        self, arena: Arena, policy: Policy, episodes: int, attempt: int = 0, must: bool = False
    ) -> Playing:
        """A policy that `must` play gets one episode however long that is, if there is time."""
        at, length, room = self._position, self._episode_length, self._room(must)
        is_hurried = self._budget.deadline < math.inf and not self._is_needed
        if must and episodes == 1 and not is_hurried:
            room = math.inf
        seed, spent = derive(self._seed, Stream.SELECTION, at.steps, attempt), at.evaluation_steps
        request = Play(arena.rollouts, policy, episodes, seed, arena.cap)
        played = yield from self._budget.play(request, room, length)
        if must:
            at_least = max(length, at.evaluation_steps - spent)  # where none came to its end
            self._episode_length = float(played.lengths.mean() if played else at_least)
        return played

    def _is_exhausted(self, played: Evaluation) -> bool:
        if not self._repeats and len(self._starts) < _MOST_STARTS:
            before = len(self._starts)
            self._starts |= set(played.starts.astype(float).tolist())
            if len(self._starts) < before + len(played.starts):
                self._repeats, self.best = True, self.best if self._holds_start else None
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
                lambda *how: self._play(arena, latest, *how), score, arena.threshold
            )
        unmeasured = not self._score.episodes
        if self.best is not None and not solved and (unmeasured or self._is_worse(score)):
            # A score that rests on many episodes needs only a few more, to show that it holds.
            episodes = len(played.returns)
            settled = self._score.episodes >= 4 * max(episodes, THOROUGH)
            again = yield from self._play(arena, self.best, FEWEST if settled else episodes)
            if again:
                fresh = Score().plus(again.returns)
                changed = unmeasured or self._score.contradicts(fresh)
                self._score = fresh if changed else self._score.plus(again.returns)
        if self._keeps_best and (self.best is None or solved or not self._is_worse(score)):
            self.best, self._score, self._kept_step = latest, score, self._position.steps
        return solved

    def _is_worse(self, score: Score) -> bool:
        kept = self._score
        if not kept.episodes:
            return self._holds_start
        if self._holds_start:
            noise = max(kept.variance, score.variance) / score.episodes + kept.standard_error**2
            return score.mean <= kept.mean + math.sqrt(noise)
        noise = min(kept.variance, score.variance) / score.episodes
        if score.episodes < FEWEST:  # too few to show their own spread, so earlier scores do
            rows = [row for row in self._metrics if row["steps"] <= self._kept_step]
            earlier = [row.get("train_score", row["score"]) for row in rows if "score" in row]
            spread = float(np.var(earlier[-_RECENT_SCORES:] or [0]))
            noise = spread * (1 / score.episodes + 1 / kept.episodes)
        return score.mean < kept.mean - math.sqrt(noise)

    def _has_levelled(self, arena: Arena, found: Row) -> bool:
        """Whether the last quarter of the run is no better than the second, beyond the noise, and
        clearly better than random play. A run that has learned nothing yet may still do so."""
        step = self._position.steps
        if step < _EARLIEST_PLATEAU * self._position.schedule_length:
            return False
        name = "train_score" if self._repeats else "score"
        rows = [row for row in [*self._metrics, found | {"steps": step}] if name in row]
        earlier, later = (
            np.array([row[name] for row in rows if low < row["steps"] / step <= high])
            for low, high in ((0.25, 0.5), (0.75, 1))
        )
        if min(len(earlier), len(later)) < 3:
            return False
        if math.isnan(self._random_score):
            episodes = int(np.clip(0.02 * step / self._episode_length, FEWEST, MOST))
            seed = derive(self._seed, Stream.SELECTION)
            at_random = arena.rollouts.play(None, episodes, seed, arena.cap)
            self._random_score = at_random.mean
            self._position.evaluation_steps += at_random.steps
        noise = math.hypot(*map(statistics.standard_error, (earlier, later)))
        learned = float(later.mean()) - self._random_score
        gain = float(later.mean() - earlier.mean())
        return learned > 5 * noise and gain <= max(noise, 0.002 * learned)


def _info_columns(played: Evaluation) -> Row:
    row: Row = {}
    for key in list(played.infos)[:_MOST_INFO]:
        name, (mean, interval, episodes) = "info." + " ".join(key.split()), played.info_mean(key)
        row |= {name: mean, f"{name}.episodes": episodes}
        row |= {f"{name}.low": interval[0], f"{name}.high": interval[1]} if interval else {}
    return row


class TargetScore:
    """Adds to another evaluator the test of whether its policy has surely reached a mean return.

    As in choosing a policy, `held_out` decides only while it has fresh episodes to give.
    """

    def __init__(
        self,
        inner: Evaluator,
        learner: Learner,
        budget: Budget,
        target: float,
        training: Arena | None,
        held_out: Arena | None,
    ) -> None:
        self._inner, self._learner, self._budget, self._target = inner, learner, budget, target
        self._training, self._held_out = training, held_out

    @property
    def best(self) -> Policy | None:
        return self._inner.best

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        found = yield from self._inner.assess(row, False)
        if "train_score" in found.row:
            self._held_out = None
        shown, at = found.row.get("train_score", found.row.get("score")), self._budget.position
        is_paid_for = self._budget.length == math.inf or at.evaluation_steps <= SHARE / 2 * at.steps
        if not (is_paid_for if shown is None else shown >= self._target):
            return found
        score, reached = yield from self._test()
        measured = {"score": score.mean} if score.episodes else {}
        return found._replace(row=measured | found.row, reached_target=reached)

    def _test(self) -> Generator[Play, Evaluation, tuple[Score, bool]]:
        """Doubles the episodes while their mean passes the target, until it does so by three
        standard errors. Rare failures show only in many episodes, so fewer than 100 are accepted
        only where the budget has no more."""
        arena, budget, at = self._held_out or self._training, self._budget, self._budget.position
        if arena is None:
            raise QlearnError(
                "The eval_task repeats its episodes, so stopping on them would flatter its score. "
                "Drop target_score, or give the training task as a class or a function."
            )
        policy, score, starts = self.best or self._learner.policy, Score(), set[float]()
        spared, length, sure = budget.room(SHARE) / 2, 0.0, False  # for the next test, after a miss
        while score.episodes < _MOST_FOR_A_TARGET and not (sure and score.episodes >= THOROUGH):
            episodes = max(FEWEST, int(score.episodes))
            seed = derive(budget.settings.seed, Stream.SELECTION, at.steps, int(score.episodes), 0)
            request = Play(arena.rollouts, policy, episodes, seed, arena.cap)
            room = budget.room(SHARE)
            room -= spared if score.episodes >= FOR_A_VERDICT and room < math.inf else 0
            if not (played := (yield from budget.play(request, room, length))):
                break
            score, length = score.plus(played.returns), float(played.lengths.mean())
            starts.update(played.starts.tolist())
            if self._held_out and len(starts) < min(score.episodes, THOROUGH):
                self._held_out = None
                return (yield from self._test())
            is_enough = score.episodes >= FOR_A_VERDICT
            sure = is_enough and score.mean - 3 * score.standard_error >= self._target
            if score.mean + score.standard_error < self._target:
                break
        return score, sure

    def forget_scores(self) -> None:
        self._inner.forget_scores()

    def arrays(self) -> Arrays:
        return self._inner.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._inner.restore(arrays)
