"""What users hold. Each learner is a subclass that says how its parts are made."""

import abc
import dataclasses
import inspect
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from qlearn.agent import display, interrupts, progress
from qlearn.agent import rules as own_rules
from qlearn.agent.arrays import Arrays, reading
from qlearn.agent.episodes import Episode, EpisodeCallback, EpisodeLog
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Evaluator, Learner, Policy, Rollouts, Source
from qlearn.agent.position import Plan, Position
from qlearn.agent.runs import saving
from qlearn.agent.runs.run import CHECKPOINT, Contents, RunFolder
from qlearn.agent.scoring import games
from qlearn.agent.scoring.evaluators import EpisodeEvaluator, TargetScore
from qlearn.agent.scoring.rollouts import EnvironmentRollouts
from qlearn.agent.scoring.scoring import Scoring
from qlearn.agent.settings import Settings
from qlearn.agent.training import driver
from qlearn.agent.training.environment_source import EnvironmentSource
from qlearn.agent.training.log import Log, LogTask
from qlearn.agent.training.loop import Callback, Loop, Training
from qlearn.agent.training.own_loop import OwnLoop
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.environments import open_environments
from qlearn.tasks.observations import read_batch
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

SettingsT = TypeVar("SettingsT", bound=Settings, covariant=True)
PolicyT = TypeVar("PolicyT", bound=Policy, covariant=True)
LearnerT = TypeVar("LearnerT", bound=Learner, covariant=True)

# Learning runs compiled code, so overriding one of these would change nothing in it.
_NEVER_CALLED = ("act", "update", "q_values", "evaluate", "reset", *own_rules.NETWORK_RULES)
_GIVEN_ONCE = ("task", "eval_task", "opponent", "rules")


class Agent(abc.ABC, Generic[SettingsT, PolicyT, LearnerT]):
    algo: ClassVar[str]
    tabular: ClassVar[bool]
    settings_type: ClassVar[type[Settings]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("qlearn."):
            about = inspect.cleandoc(cls.__doc__ or "")
            cls.__doc__ = f"{about}\n\nSettings, as keywords:\n{cls.settings_type.manual()}"
            return
        theirs = [base for base in cls.__mro__ if not base.__module__.startswith("qlearn.")]
        defined = {name for base in theirs for name in vars(base)}
        for name in defined & {*_NEVER_CALLED, *(f"_{name}" for name in _NEVER_CALLED)}:
            raise QlearnError(
                f"{cls.__name__} overrides {name}, which learning never calls. Pass a function as "
                "target=, exploration= or loss= instead, or write a loop with act and update."
            )
        for name in defined & {*getattr(cls, "settings_type", Settings).names()}:
            raise QlearnError(f"{cls.__name__} defines {name}. Pass that setting as a keyword.")

    def __setattr__(self, name: str, value: object) -> None:
        """The parts were made from these, so a new value would be ignored."""
        is_setting = name in ("settings", *self.rule_names()) or self.settings_type.is_meant(name)
        if is_setting or (name in _GIVEN_ONCE and name in vars(self)):
            raise QlearnError(
                f"An agent's {name} can't be set. Give it when the agent is made, or go on from "
                "this one with qlearn.train(task, start_from=agent, ...)."
            )
        super().__setattr__(name, value)

    def __init__(
        self,
        task: object,
        *,
        task_args: Mapping[str, object] | None = None,
        eval_task: object = None,
        opponent: object = None,
        **keywords: object,
    ) -> None:
        rules, given = own_rules.split(keywords)
        for name in rules.keys() - self.rule_names():
            raise QlearnError(f"A table has no {name}. Drop it, or use algo='dqn'.")
        chosen = self.settings_type.of(self.title, given)
        self.given = {name: getattr(chosen, name) for name in given}
        if isinstance(task, Log):
            if task_args or eval_task is not None:
                raise QlearnError("A log takes no task_args or eval_task. See qlearn.estimate.")
            task, chosen = task.prepare(type(self), chosen, rules)
        opened = Task.open(task, task_args)
        opened = opened.with_actions(chosen.action_bins, factored=False if self.tabular else None)
        opened = opened.unmasked() if chosen.ignore_mask else opened
        second = None if eval_task is None else opened.open_beside(eval_task)
        self._begin(opened, second, opponent, rules)
        self.recorded_rules = {name: own_rules.name_of(rule) for name, rule in rules.items()}
        self._rule_options = own_rules.options_of(rules)
        self._settings = self._defaults(chosen.filled(gamma=opened.usual_gamma), restoring=False)
        self._policy = self._make_policy(None)

    def _begin(
        self, task: Task, eval_task: Task | None, opponent: object, rules: own_rules.Rules
    ) -> None:
        self.task, self.eval_task, self.rules = task, eval_task or task, rules
        self.opponent = games.as_opponent(opponent, task)
        self.position = Position()
        self.metrics: list[Row] = []
        self.snapshots: dict[int, np.ndarray] = {}  # of a table, by step
        self.folder: RunFolder | None = None  # where learning saves as it goes
        self._folders: dict[Path, RunFolder] = {}
        self._loaded: saving.Loaded | None = None  # until its checkpoint has been needed
        self._training: Training | None = None
        self._own_loop: OwnLoop | None = None
        self._last_asked: PolicyT | None = None
        self._diverged: DivergedError | None = None
        self._revisions = {each: each.revision for each in (self.task, self.eval_task)}

    @classmethod
    def restore(
        cls,
        folder: RunFolder | None,
        saved: Contents,
        task: Task,
        eval_task: Task | None,
        rules: own_rules.Rules,
        opponent: object = None,
    ) -> Self:
        """The agent that a run folder holds. Users call `qlearn.load`."""
        self = cls.__new__(cls)
        self._begin(task, eval_task, opponent, rules)
        self._folders = {folder.path: folder} if folder else {}
        source = folder.shown if folder else Path("the copy")
        self.recorded_rules = dict(saved.description.rules)
        own_rules.require_recorded(rules, self.recorded_rules)
        if "encoder" in self.recorded_rules:  # the other rules play no part in acting
            own_rules.require_named(rules, {"encoder": self.recorded_rules["encoder"]})
        with reading(source):
            settings = cls.settings_type.restored(saved.description.settings)
            self._settings = self._defaults(settings, restoring=True)
            self.given = {name: getattr(self.settings, name) for name in saved.description.given}
            self.position, self.metrics = saved.position, saved.metrics
            self.snapshots = {s: q for s, q in saved.snapshots.items() if s <= self.steps}
            self._policy = self._make_policy(saved.policy)
        self._rule_options = saved.description.rule_options
        own_rules.require_options(rules, self._rule_options)
        self._loaded = saving.Loaded(source, saved.checkpoint, saved.description)
        return self

    # What it is

    @classmethod
    def rule_names(cls) -> tuple[str, ...]:
        return own_rules.TABLE_RULES if cls.tabular else own_rules.NETWORK_RULES

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def settings(self) -> SettingsT:
        return self._settings

    @property
    def steps(self) -> int:
        """Environment steps so far."""
        return self.position.steps

    @property
    def stopped(self) -> str | None:
        """Why a run with no number of steps ended, such as "solved"."""
        return self.position.stopped

    @property
    def episodes(self) -> list[Episode]:
        """A row for each training episode. A very long run keeps evenly spaced ones."""
        return list(self.episode_log.as_dicts())

    @cached_property
    def episode_log(self) -> EpisodeLog:
        if self._loaded is None:
            return EpisodeLog()
        with reading(self._loaded.path):
            return saving.read_episodes(self._loaded.checkpoint)

    @property
    def policy(self) -> PolicyT:
        """What acts: the best policy so far, or the latest where none is kept."""
        training: Any = self._training  # which holds this agent's own kinds of part
        if training is None:
            return self._policy
        return training.evaluator.best or training.learner.policy

    @property
    def learner(self) -> LearnerT:
        training: Any = self.prepare()
        return training.learner

    @property
    def has_memory(self) -> bool:
        return self._policy.has_memory

    @cached_property
    def plan(self) -> Plan:
        return self.task.plan if isinstance(self.task, LogTask) else self._plan()

    def notes(self) -> list[str]:
        """Sentences for the summary, on how the task was read and stepped."""
        if isinstance(self.task, LogTask):
            return self.task.notes
        source = self._training and self._training.source
        stepped = source.environments if isinstance(source, EnvironmentSource) else None
        notes = [self.task.actions.note(), *(stepped.notes() if stepped else [])]
        return [note for note in notes if note]

    def __repr__(self) -> str:
        return f"<{self.title} on {self.task.name}, {self.steps:,} steps>"

    def _repr_html_(self) -> str:
        return display.as_html(self)

    # Acting

    def act(self, obs: object, mask: object = None, *, explore: bool = False) -> Any:
        """The greedy action, in the environment's own terms. A batch gives an array of them.

        With `explore`, the action that training would take, for a loop that calls `update`.
        """
        if explore:
            return (self._own_loop or self._open_own_loop()).act(obs, mask)
        task, policy = self.task, self._policy_with_memory()
        if type(task) is not Task and isinstance(task, LogTask):  # the first test is quicker
            return task.act(policy, obs, mask)
        leaves, batched = read_batch(task.leaves, obs)
        if mask is None:
            mask = task.mask_in(obs)
        if mask is None and policy.needs_mask:
            raise QlearnError(
                "This agent learned with action masks, and its values for illegal actions mean "
                "nothing. Give the mask: agent.act(obs, mask)."
            )
        legal = None if mask is None else task.actions.read_masks(mask, len(leaves[0]))
        chosen = policy.act(leaves, legal)
        if batched:
            return task.actions.batch(chosen)
        index = chosen.tolist()[0]
        return task.actions.value(tuple(index) if task.actions.factored else index)

    def q_values(self, obs: object) -> np.ndarray:
        """One value for each action, in the task's reward units. A batch gives a row each."""
        task = self.task
        leaves, batched = (
            task.read(obs) if isinstance(task, LogTask) else read_batch(task.leaves, obs)
        )
        values = np.array(self._policy_with_memory().q_values(leaves))
        return values if batched else values[0]

    def reset(self) -> None:
        """A new episode begins. An agent that remembers earlier observations forgets them."""
        self._policy_with_memory().reset()
        if self._own_loop:
            self._own_loop.end_episode()

    def _policy_with_memory(self) -> PolicyT:
        """In a loop of the user's own, learning replaces the policy in the middle of episodes."""
        policy = self.policy
        if self._own_loop and self._last_asked:
            policy.take_memory(self._last_asked)
        self._last_asked = policy if policy.has_memory else None
        return policy

    # Learning

    def learn(
        self,
        steps: int | None = None,
        callback: Callback | None = None,
        *,
        on_episode: EpisodeCallback | None = None,
        quiet: bool = False,
    ) -> Self:
        """Learn for that many more steps, or with no number finish the planned run.

        `callback` is given each new row of `metrics`, and `on_episode` each new row of `episodes`
        with the episode's last `info`. Either stops the run by returning True.
        """
        if steps == 0 and not self._diverged:
            return self
        loop = self.loop(steps, callback)
        training, folder = self.prepare(), self.folder
        total = self.position.goal if steps else self.settings.steps
        saver = driver.Saver(
            (lambda: self._write(folder.path)) if folder else None, lambda: training.learner.nbytes
        )
        training.episode_log.callback, training.is_running = on_episode, True
        try:
            with (
                interrupts.deferred(),
                folder.held() if folder else nullcontext(),
                progress.silenced(quiet),
                progress.bar(f"{self.title} on {self.task.name}", total) as show,
            ):
                driver.drive(training, loop, saver, show)
        except DivergedError as error:
            self._diverged = error
            raise
        finally:
            training.episode_log.callback, training.is_running = None, False
        return self

    def loop(self, steps: int | None = None, callback: Callback | None = None) -> Loop:
        """`learn` as a generator of requests, for a caller that answers them itself."""
        if self._diverged:
            raise self._diverged
        at, steps = self.position, Settings(steps=steps).steps
        if steps and not at.schedule_length and not self.settings.has_length:
            self._settings = dataclasses.replace(self.settings, steps=steps)
        self._follow_changes()
        training, self._own_loop = self.prepare(), None
        if steps:
            at.goal = at.steps + self.plan.round_up(steps)
            return training.run(at.goal, callback, further=True)
        planned = self.plan.round_up(self.settings.steps or 0)
        goal = max(planned, at.goal if planned or at.goal > at.steps else 0)
        return training.run(goal or None, callback)

    def update(
        self,
        obs: object,
        action: object,
        reward: object,
        next_obs: object,
        terminated: object,
        truncated: object = False,
        next_mask: object = None,
    ) -> None:
        """Learn from one step of a loop of your own."""
        own_loop = self._own_loop or self._open_own_loop()
        try:
            own_loop.update(obs, action, reward, next_obs, terminated, truncated, next_mask)
        except DivergedError as error:
            self._diverged, self._own_loop = error, None
            raise

    def prepare(self) -> Training:
        """Fix the schedules and make the parts that training needs. `learn` calls this."""
        if self._training:
            return self._training
        own_rules.require_named(self.rules, self.recorded_rules)
        loaded, at = self._loaded, self.position
        if loaded and loaded.checkpoint is None and self.steps:
            raise QlearnError(
                f"{loaded.path} has no {CHECKPOINT}, so it can act but not learn on. "
                "Put that file back."
            )
        if not at.schedule_length:
            at.schedule_length = self.settings.first_schedule_length(self.plan.schedule_length)
            at.evaluate_at = self.plan.next_evaluation(
                0, self.settings.least_length or at.schedule_length
            )
        learner = self._make_learner(self._policy)
        source, evaluator = self._source_and_evaluator(learner)
        training = Training(
            learner, source, evaluator, self.settings, self.plan, at, self.episode_log, self.metrics
        )
        if loaded:
            loaded.restore(training, self.task, self.eval_task)
        self._training, self._loaded = training, None
        return training

    def start_from(self, policy: Arrays) -> None:
        """Begin this new run from another's policy. Users give `start_from` to `train`."""
        self._policy, self.position.warm_start = self._make_policy(policy), True

    def _open_own_loop(self) -> OwnLoop:
        if self._diverged:
            raise self._diverged
        self._require_no_log()
        fresh = not self.position.schedule_length
        if fresh and "envs" in self.settings.names() and "envs" not in self.given:
            self._settings = self.settings.changed(envs=1)
            self.plan = self._plan()
        self._own_loop, self.position.stopped = OwnLoop(self.task, self.prepare()), None
        return self._own_loop

    def _follow_changes(self) -> None:
        """The user may have changed a task's object since the parts were made from it."""
        for task in self._revisions:
            task.refresh()
        changed = {task for task, known in self._revisions.items() if task.revision != known}
        if not changed:
            return
        self._revisions = {task: task.revision for task in self._revisions}
        vars(self).pop("_scoring", None)
        self.position.reopen()
        if training := self._training:
            if self.task in changed and self.task.fingerprint:  # with none, it only may have
                training.learner.forget_experience()
            training.source.close()
            # The best policy stays until it has been scored again, as it does on loading.
            scores, self._policy = training.evaluator.arrays(), self.policy
            training.source, training.evaluator = self._source_and_evaluator(training.learner)
            training.evaluator.restore(scores)
            training.evaluator.forget_scores()
            training.stale = True

    def _source_and_evaluator(self, learner: Learner) -> tuple[Source, Evaluator]:
        if isinstance(self.task, LogTask):
            return self.task.make_parts(self, learner)
        source, evaluator = self._make_source(learner), self._make_evaluator(learner)
        if (target := self.settings.target_score) is not None:
            arena = self._scoring.arena(self.eval_task)
            evaluator = TargetScore(evaluator, learner, arena, target, self.settings.seed)
        return source, evaluator

    # Evaluating

    def evaluate(
        self,
        episodes: int = 100,
        *,
        seed: int | None = None,
        max_steps: int | None = None,
        opponent: object = None,
        seconds: float = math.inf,
    ) -> Evaluation:
        """Play greedy episodes that training never saw. Where the task has no time limit, they
        are cut off at `max_steps`, or 10,000. After `seconds`, no more episodes begin.

        In a game, they are against random play or the `opponent`, from each seat in turn.
        """
        rival = games.as_opponent(opponent, self.task)
        scoring = self._present_scoring()
        return scoring.play(self.policy, episodes, seconds, seed, max_steps, rival)

    def evaluate_random_play(
        self, episodes: int | None = None, *, seconds: float = math.inf
    ) -> Evaluation:
        """The score to beat: by default 100 episodes of random legal actions, or fewer if they are
        long."""
        scoring = self._present_scoring()
        if episodes is None:
            first = scoring.play(None, 3, seconds)
            episodes = min(100, int(20_000 / first.lengths.mean()))
            if episodes <= 3:
                return first
        return scoring.play(None, episodes, seconds)

    def end_episodes(self) -> None:
        """Call this on using the evaluation task's environment, which may be training's too."""
        if self._training and self._scoring.shares_environment(self.eval_task):
            self._training.source.end_episodes()
            if self._own_loop:
                self._own_loop.end_episode()

    @cached_property
    def _scoring(self) -> Scoring:
        tasks = self.task, self.eval_task
        return Scoring(
            *tasks, self.settings, self._make_rollouts, self._is_compiled, self.end_episodes
        )

    def _present_scoring(self) -> Scoring:
        self._require_no_log()
        self._follow_changes()
        return self._scoring

    def _require_no_log(self) -> None:
        if isinstance(self.task, LogTask):
            raise QlearnError(
                f"{self.task.name} is a log, with no environment to play in. Score the agent with "
                "qlearn.estimate(agent, data), or take it into an environment with start_from."
            )

    # Saving and closing

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder: a new or empty one, or one that holds this same run."""
        if isinstance(self.task, LogTask) and not self._diverged:
            self.task.before_saving(self)
        has_model = any(task.description.model is not None for task in self._revisions)
        if has_model and not (self._training and self._training.is_running):  # a run describes it
            self._follow_changes()
        self._write(path)

    def _write(self, path: str | os.PathLike[str]) -> None:
        self._folder_at(path).write(self._contents())

    def _contents(self) -> Contents:
        if self._diverged:
            raise self._diverged
        second = None if self.eval_task is self.task else self.eval_task
        description = saving.describe(
            self.algo, self.task, second, self.settings, self.given, self.recorded_rules
        )
        description.rule_options, checkpoint = self._rule_options, None
        if self._training:
            self._training.learner.require_finite()
            checkpoint = saving.checkpoint(self._training)
            description.fingerprint = saving.fingerprint(self.task, self.eval_task)
        elif self._loaded:
            checkpoint = self._loaded.checkpoint
            description.fingerprint = self._loaded.description.fingerprint
        policy = self.policy.arrays()
        return Contents(
            description, self.position, self.metrics, self.snapshots, policy, checkpoint
        )

    def __reduce__(self) -> tuple[object, ...]:
        """For `copy` and `pickle`. Compiled code holds the addresses of the parts' arrays, so a
        copy is made as if by saving and loading."""
        second = None if self.eval_task is self.task else self.eval_task
        saved = self._contents().copy()
        return type(self).restore, (None, saved, self.task, second, self.rules, self.opponent)

    def checkpoint_to(self, path: str | os.PathLike[str]) -> None:
        """From now on, `learn` saves in this folder at intervals and when it ends."""
        folder = self._folder_at(path)
        if folder.is_new:
            self.save(path)
        self.folder = folder

    def _folder_at(self, path: str | os.PathLike[str]) -> RunFolder:
        folder = RunFolder(path)
        return self._folders.setdefault(folder.path, folder)

    def close(self) -> None:
        """Close the environments that qlearn made. The agent makes new ones if it needs them."""
        if self._training:
            self._training.source.close()
        self._scoring.close()
        for task in {self.task, self.eval_task}:
            task.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # How a subclass makes its parts

    @abc.abstractmethod
    def _defaults(self, settings: Any, restoring: bool) -> SettingsT:
        """Fill in a `settings_type`. When `restoring` a run, no environment may be made."""

    @abc.abstractmethod
    def _plan(self) -> Plan: ...

    @abc.abstractmethod
    def _make_policy(self, arrays: Arrays | None) -> PolicyT:
        """A saved policy, or a new one."""

    @abc.abstractmethod
    def _make_learner(self, policy: Any) -> LearnerT:
        """A learner that begins from a policy of `_make_policy`."""

    def _make_source(self, learner: Any) -> Source:
        return EnvironmentSource(
            lambda: open_environments(self.task, self.plan.stride, self._parallel),
            self.task.leaves,
            learner,
            self.position,
            self.episode_log,
            self.settings.seed,
        )

    def _make_rollouts(self, task: Task, training: bool) -> Rollouts:
        """In `training` a JAX port may stand in, but a reported score is the task's own."""
        # An environment may be costly to have many of, so evaluation has no more than training.
        envs = 1 if self.tabular else 25 if task.compiled else min(self.plan.stride, 25)
        on_use = self.end_episodes if task is self.eval_task else lambda: None
        gamma = self.settings.gamma
        return EnvironmentRollouts(task, envs, gamma, self.opponent, on_use, self._parallel)

    def _make_evaluator(self, learner: Any) -> Evaluator:
        arena = self._scoring.undisturbing_arena
        return EpisodeEvaluator(
            learner,
            self.position,
            self.metrics,
            self._policy,
            self.settings.seed,
            training=arena(self.task),
            held_out=None if self.eval_task is self.task else arena(self.eval_task),
            keeps_best=not self.tabular,
        )

    @property
    def _parallel(self) -> str:
        return getattr(self.settings, "parallel", "auto")

    def _is_compiled(self, task: Task) -> bool:
        """Whether evaluation during training costs far less than a step of training."""
        return False

    @abc.abstractmethod
    def explain_steps(self, stepper: Stepper, count: int, seed: int) -> Iterator[object]:
        """A few steps from an episode's start, with every number that their updates use."""

    @abc.abstractmethod
    def explain_notes(self) -> list[str]:
        """Sentences on how to read those steps."""


AnyAgent = Agent[Settings, Policy, Learner]
