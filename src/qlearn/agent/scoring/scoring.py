"""Where an agent's policies are played: for a reported score, and during training."""

import dataclasses
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from qlearn.agent.evaluation import CAP, FOR_A_VERDICT, RANDOM_PLAY, Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Evaluator, Learner, Policy, Rollouts
from qlearn.agent.scoring.budget import SHARE, Arena, Budget
from qlearn.agent.scoring.evaluators import EpisodeEvaluator, TargetScore
from qlearn.agent.scoring.players import Player
from qlearn.agent.scoring.rollouts import RANDOM_STEPS, EnvironmentRollouts, Limit
from qlearn.agent.seeds import Stream, derive
from qlearn.agent.settings import Settings, whole_number
from qlearn.tasks.environments import copies
from qlearn.tasks.task import Task

MOST_EPISODES = 100_000_000
_TRAINING_CAP = 2000  # steps in an episode of an evaluation during training, with no time limit
_LARGE_OBSERVATION, _LARGE_IN_PYTHON = 4096, 400  # numbers


@dataclasses.dataclass
class Scoring:
    task: Task
    eval_task: Task  # the same as `task`, unless the user gave another
    budget: Budget
    metrics: list[Row]
    make_rollouts: Callable[[Task, bool], Rollouts]
    is_compiled: Callable[[Task], bool]
    end_episodes: Callable[[], None]  # of training, before its only environment is played in

    def __post_init__(self) -> None:
        self._made: dict[tuple[Task, bool], Rollouts] = {}

    def play(
        self,
        policy: Policy | Player | None,
        episodes: int,
        seconds: float,
        seed: int | None = None,
        max_steps: int | None = None,
        opponent: Player | None = None,
        baseline: Player | None = None,
        enough_steps: float = math.inf,
    ) -> Evaluation:
        """A score to report, on episodes of a seed that training never uses. A `baseline` plays
        the same seeds at once. With none, random play does when it is asked for."""
        task, episodes = self.eval_task, whole_number("episodes", episodes, MOST_EPISODES)
        settings, at = self.budget.settings, self.budget.position
        rule, theirs = None if baseline is None or baseline.is_random else baseline, None
        key = derive(settings.seed if seed is None else Settings(seed=seed).seed, Stream.EVALUATION)
        if max_steps is not None:
            whole_number("max_steps", max_steps, MOST_EPISODES)
        how = key, max_steps or task.time_limit or CAP, seconds
        rollouts = self._rollouts(task, training=False)
        is_compiled = not isinstance(rollouts, EnvironmentRollouts)
        with ExitStack() as stack:
            # Compiled code can't call a Python function, and both sides must meet the same noise.
            if opponent or (is_compiled and (rule or isinstance(policy, Player))):
                match = EnvironmentRollouts(task, 1, settings.gamma, opponent, self.end_episodes)
                rollouts = stack.enter_context(closing(match))
            if isinstance(rollouts, EnvironmentRollouts) and baseline and rollouts.may_drift:
                played, theirs = rollouts.play_in_turns(policy, rule, episodes, *how)
            elif isinstance(rollouts, EnvironmentRollouts):
                played = rollouts.play(policy, episodes, *how, Limit(enough=enough_steps), True)
            else:
                assert not isinstance(policy, Player)
                if enough_steps < math.inf:
                    length = rollouts.play(policy, 1, *how).steps
                    at.other_steps += length
                    episodes = min(episodes, max(FOR_A_VERDICT, int(enough_steps / length)))
                played = rollouts.play(policy, episodes, *how)
        enough = math.inf if rule else max(RANDOM_STEPS, played.steps)
        alike = len(played.returns), seconds, seed, max_steps, opponent
        played = dataclasses.replace(
            self._counted(played),
            baseline_name=rule.name if rule else RANDOM_PLAY,
            play_baseline=lambda: (
                self._counted(theirs) if theirs else self.play(rule, *alike, enough_steps=enough)
            ),
        )
        if baseline:
            played.baseline  # noqa: B018 (now, since an agent may learn on)
        return played

    def _counted(self, played: Evaluation) -> Evaluation:
        """Counts its steps, and adds what is known of the task."""
        task = self.eval_task
        self.budget.position.other_steps += played.steps
        own = task.functional.figures(played.returns, played.terminated) if task.functional else {}
        return dataclasses.replace(
            played,
            figures=played.figures | own,
            held_out=task is not self.task and task.model is None,
            stochastic=not task.model.deterministic if task.model else played.stochastic,
            largest_known_reward=self.metrics[-1].get("largest_reward", 0) if self.metrics else 0,
        )

    def evaluator(self, learner: Learner, saved: Policy, keeps_best: bool, envs: int) -> Evaluator:
        """For a run that steps `envs` environments."""
        at, settings = self.budget.position, self.budget.settings
        if not at.steps and getattr(settings, "parallel", None) != "processes":
            began, seconds = time.perf_counter(), SHARE * (settings.seconds or math.inf)
            at.evaluation_steps += copies.check(self.task, envs, seconds)
            self.budget.checking_seconds = time.perf_counter() - began
        if at.warm_start and keeps_best and not at.steps:
            at.evaluate_at = 0  # so that the policy that it starts from is scored first
        arena = self.undisturbing_arena
        arenas = arena(self.task), None if self.eval_task is self.task else arena(self.eval_task)
        return EpisodeEvaluator(learner, self.budget, self.metrics, saved, *arenas, keeps_best)

    def with_target(self, evaluator: Evaluator, learner: Learner) -> Evaluator:
        """The test of `target_score` needs episodes, so it may use a task's only environment."""
        target, arena = self.budget.settings.target_score, self.arena
        if target is None:
            return evaluator
        if self.eval_task is self.task:
            return TargetScore(evaluator, learner, self.budget, target, arena(self.task), None)
        training = arena(self.task) if self.task.has_environment and not self.task.single else None
        return TargetScore(evaluator, learner, self.budget, target, training, arena(self.eval_task))

    def arena(self, task: Task) -> Arena:
        """With no budget, scoring during training takes about a fifth of the time."""
        size, compiled = max(leaf.size for leaf in task.leaves), self.is_compiled(task)
        large = size >= (_LARGE_OBSERVATION if compiled else _LARGE_IN_PYTHON)
        share = 0.1 if large or not compiled else 1
        cap = task.time_limit or _TRAINING_CAP
        return Arena(self._rollouts(task, training=True), cap, task.threshold, share, large)

    def undisturbing_arena(self, task: Task) -> Arena | None:
        """None where playing would use training's only environment, or under `textbook`."""
        playable = task.has_environment and not self.shares_environment(task)
        return self.arena(task) if playable and not self.budget.settings.textbook else None

    def shares_environment(self, task: Task) -> bool:
        return self.task.has_environment and task.single and task.env is self.task.env

    def close(self) -> None:
        for rollouts in self._made.values():
            if isinstance(rollouts, EnvironmentRollouts):
                rollouts.close()

    def _rollouts(self, task: Task, training: bool) -> Rollouts:
        if (task, training) not in self._made:
            self._made[task, training] = self.make_rollouts(task, training)
        return self._made[task, training]
