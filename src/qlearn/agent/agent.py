"""What users hold. Each learner is a subclass that says how its parts are made."""

import abc
import inspect
import math
import os
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from qlearn.agent import display, guards, progress
from qlearn.agent import rules as own_rules
from qlearn.agent.arrays import Arrays, reading
from qlearn.agent.episodes import Episode, EpisodeCallback, EpisodeLog
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Evaluator, Learner, Policy, Rollouts, Source, Stepped
from qlearn.agent.position import Plan, Position
from qlearn.agent.problem import TeamProblem, open_task, problem_of
from qlearn.agent.recipe import GIVEN, Recipe, RecipeRow
from qlearn.agent.runs.run import Contents, RunDescription, RunFolder
from qlearn.agent.runs.saving import Loaded
from qlearn.agent.runs.store import Store
from qlearn.agent.scoring import games
from qlearn.agent.scoring.players import Player
from qlearn.agent.scoring.rollouts import EnvironmentRollouts
from qlearn.agent.scoring.scoring import RANDOM_STEPS, Scoring
from qlearn.agent.settings import Settings
from qlearn.agent.training.environment_source import EnvironmentSource
from qlearn.agent.training.first_steps import Facts, Recorder
from qlearn.agent.training.loop import Callback, Loop, Training
from qlearn.agent.training.own_loop import OwnLoop
from qlearn.agent.training.teacher import Taught, Teacher, demonstrated_returns
from qlearn.agent.training.team import as_stepped
from qlearn.agent.training.trainer import Makers, Trainer
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.environments import open_environments
from qlearn.tasks.environments.actors import Cluster
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

MEMORY = "`act` remembers its earlier calls, so call `reset()` when an episode begins."

_SETTLED_LATER = "steps", "imitation_steps"  # by `_settle`, and by no rule of the learner's

SettingsT = TypeVar("SettingsT", bound=Settings, covariant=True)
PolicyT = TypeVar("PolicyT", bound=Policy, covariant=True)
Answer = TypeVar("Answer")
LearnerT = TypeVar("LearnerT", bound=Learner, covariant=True)


class Agent(abc.ABC, Generic[SettingsT, PolicyT, LearnerT]):
    algo: ClassVar[str]
    tabular: ClassVar[bool]
    settings_type: ClassVar[type[Settings]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("qlearn."):
            about = inspect.cleandoc(cls.__doc__ or "")
            cls.__doc__ = f"{about}\n\nSettings, as keywords:\n{cls.settings_type.manual()}"
        else:
            guards.check_subclass(cls)

    def __setattr__(self, name: str, value: object) -> None:
        guards.check_assignment(name, vars(self), self.settings_type, self.rule_names())
        super().__setattr__(name, value)

    def __init__(
        self,
        task: object,
        *,
        task_args: Mapping[str, object] | None = None,
        eval_task: object = None,
        opponent: object = None,
        baseline: object = None,
        chosen: Iterable[RecipeRow] = (),
        **keywords: object,
    ) -> None:
        """`chosen` is for rows of the recipe that were decided along with the learner."""
        rules, values = own_rules.split(keywords)
        for name in rules.keys() - self.rule_names():
            raise QlearnError(f"A table has no {name}. Drop it, or use algo='dqn'.")
        checked = vars(self.settings_type.of(self.title, values))
        given = {name: checked[name] for name, value in values.items() if value is not None}
        settled = Recipe.of("given", GIVEN, algo=self.algo).with_rows(chosen)
        settled = settled.with_rows(Recipe.of("given", GIVEN, **given))
        opened = open_task(task, task_args, eval_task, type(self), settled, rules)
        self._begin(opened.task, opened.eval_task, opponent, baseline, rules)
        self.recorded_rules = {name: own_rules.name_of(rule) for name, rule in rules.items()}
        self.rule_options = own_rules.options_of(rules)
        self._settled, self.given = opened.settled, given
        self._revise()
        self._policy = self._make_policy(None)

    def _begin(
        self,
        task: Task,
        eval_task: Task | None,
        opponent: object,
        baseline: object,
        rules: own_rules.Rules,
        read_from: RunFolder | None = None,
    ) -> None:
        self.task, self.eval_task, self.rules = task, eval_task or task, rules
        self.opponent = games.as_opponent(opponent, task)
        self.baseline = Player.of(baseline, task, "baseline")
        self.position, self._teacher = Position(), Teacher()
        self._cluster: Cluster | None = None
        self.metrics: list[Row] = []
        self.snapshots: dict[int, np.ndarray] = {}  # of a table, by step
        self._problem = problem_of(task)
        self._memories: dict[Hashable, object] = {}  # of greedy `act`, by stream
        agent = weakref.proxy(self)  # a cycle would keep a dropped agent's replay in memory
        makers = Makers(
            lambda: agent._taught_learner(),
            lambda learner: agent._problem.make_parts(agent, learner),
            lambda stepped: agent._python_source(stepped),
            lambda facts: agent._begin_again(facts),
            lambda: agent._make_scoring(),
        )
        self._trainer = Trainer(agent, makers)
        self._store = Store(agent, self._trainer, read_from)

    @classmethod
    def restore(
        cls,
        folder: RunFolder | None,
        saved: Contents,
        task: Task,
        eval_task: Task | None,
        rules: own_rules.Rules,
        opponent: object = None,
        baseline: object = None,
    ) -> Self:
        """The agent that a run folder holds. Users call `qlearn.load`."""
        self = cls.__new__(cls)
        self._begin(task, eval_task, opponent, baseline, rules, folder)
        source = folder.shown if folder else Path("the copy")
        self.recorded_rules = dict(saved.description.rules)
        own_rules.require_recorded(rules, self.recorded_rules)
        if "encoder" in self.recorded_rules:  # the other rules play no part in acting
            own_rules.require_named(rules, {"encoder": self.recorded_rules["encoder"]})
        with reading(source):
            self.position, self.metrics = saved.position, saved.metrics
            self._restore_recipe(saved.description)
            self.snapshots = {s: q for s, q in saved.snapshots.items() if s <= self.steps}
            self._policy = self._make_policy(saved.policy)
        self.rule_options = saved.description.rule_options
        own_rules.require_options(rules, self.rule_options)
        self._trainer.loaded = Loaded(source, saved.checkpoint, saved.description)
        return self

    def _restore_recipe(self, saved: RunDescription) -> None:
        """The rules fill in any setting that is newer than the run."""
        values = {"algo": self.algo} | vars(self.settings_type.restored(saved.settings))
        algo, *rows = Recipe.restored(values, saved.given, saved.recipe)
        kept = (row for row in rows if row.origin == "given" or row.setting in _SETTLED_LATER)
        self._settled = Recipe([algo, *kept])
        self.given = {name: values[name] for name in saved.given}
        self._adopt(Recipe([algo, *self._decide(Recipe(rows), None)[0]]))

    def _revise(self, facts: Facts | None = None) -> None:
        recipe, self.position.facts_at = self._decide(self._settled, facts)
        self._adopt(recipe)

    def _adopt(self, recipe: Recipe) -> None:
        self._recipe, self._settings = recipe, self.settings_type.of(self.title, recipe.values())
        vars(self).pop("plan", None)

    def _begin_again(self, facts: Facts | None) -> bool:
        """Make the recipe final. If that changes it, the agent gets a new policy."""
        before = self.algo, self.settings
        # A run that was opened again has its demonstrations only in the present learner's replay.
        would_lose = self.position.demonstrated and not self._teacher.demonstrations
        self._revise(None if would_lose else facts)
        self.position.facts_at = self._further_first_steps()
        if changed := (self.algo, self.settings) != before:
            self.snapshots.clear()
            self._memories.clear()
            self._policy = self._make_policy(None)
        return changed

    def _further_first_steps(self) -> int:
        """A short first call of `learn` may not be the last. Bins from its few steps then serve
        only until the run has taken as many as one with no length would."""
        if not self.tabular or self.task.team or self.recipe["steps"].origin != "chosen":
            return 0
        open_ended = Recipe(row for row in self._settled if row.setting != "steps")
        wanted = self._decide(open_ended, None)[1]
        return wanted if max(self.steps, self.settings.steps or 0) < wanted else 0

    def _become(self, kind: "type[AnyAgent]") -> None:
        """The user named no learner, and the first steps call for another. The run goes on in this
        object, since its folder, its metrics and its callbacks all belong to it."""
        self.__class__ = kind  # type: ignore[assignment]

    # What it is

    @classmethod
    def rule_names(cls) -> tuple[str, ...]:
        return own_rules.TABLE_RULES if cls.tabular else own_rules.NETWORK_RULES

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def settings(self) -> SettingsT:
        return self._settings  # type: ignore[return-value]

    @property
    def recipe(self) -> Recipe:
        """Each setting's value, origin and reason. A run's first steps may still change it."""
        return self._recipe

    @property
    def steps(self) -> int:
        """The steps that it has learned from."""
        return self.position.steps

    @property
    def environment_steps(self) -> int:
        """Every step that an environment has taken for this run, evaluation included."""
        at = self.position
        return (
            (0 if self.task.description.kind == "log" else at.steps)
            + at.evaluation_steps
            + at.other_steps
        )

    @property
    def stopped(self) -> str | None:
        """Why a run with no number of steps ended, such as "solved"."""
        return self.position.stopped

    @property
    def episodes(self) -> list[Episode]:
        """A row for each training episode. A very long run keeps evenly spaced ones."""
        return list(self.episode_log.as_dicts())

    @property
    def episode_log(self) -> EpisodeLog:
        return self._trainer.episode_log

    @property
    def folder(self) -> RunFolder | None:
        """Where `learn` saves as it goes."""
        return self._store.checkpoints

    @property
    def policy(self) -> PolicyT:
        """What acts: the best policy so far, or the latest where none is kept."""
        training: Any = self._trainer.training  # which holds this agent's own kinds of part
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
        return self._problem.plan_for(self)

    def notes(self) -> list[str]:
        """Sentences for the summary, on how the task was read and stepped."""
        return [*self._team_notes(), *self._problem.notes, *self._trainer.notes()]

    def choices(self) -> list[str]:
        """Sentences on the few choices that change how the agent is used."""
        algo, found = self.recipe["algo"], self._team_notes()
        if algo.origin == "chosen":
            found.append(f"The learner is {self.title}. {algo.reason}")
        if self.has_memory:
            found.append(MEMORY)
        return found

    def _team_notes(self) -> list[str]:
        return [self.task.team.describe(self.settings.cooperative)] if self.task.team else []

    def __repr__(self) -> str:
        return f"<{self.title} on {self.task.name}, {self.steps:,} steps>"

    def _repr_html_(self) -> str:
        return display.as_html(self)

    # Acting

    def act(
        self, obs: object, mask: object = None, *, explore: bool = False, stream: Hashable = None
    ) -> Any:
        """The greedy action, in the environment's own terms. A batch gives an array of them.

        With `explore`, the action that training would take, for a loop that calls `update`.
        For several agents, `obs` and the result are dicts by their names.
        Episodes that are open at the same time each need a `stream`, which is any name or number.
        """
        if explore:
            own_loop = self._trainer.own_loop or self._open_own_loop()
            return own_loop.act(obs, mask, _named(stream))
        return self._ask(stream, self._problem.act, obs, mask)

    def q_values(self, obs: object, *, stream: Hashable = None) -> Any:
        """One value for each action, in the task's reward units. A batch gives a row each."""
        if isinstance(self._problem, TeamProblem):
            return self._ask(stream, self._problem.q_values, obs)
        leaves, batched = self._problem.read(obs)
        values = np.array(self._ask(stream, lambda policy: policy.q_values(leaves)))
        return values if batched else values[0]

    def reset(self, stream: Hashable = None) -> None:
        """A new episode begins. An agent that remembers earlier observations forgets them."""
        self._memories.pop(_named(stream), None)
        if self._trainer.own_loop:
            self._trainer.own_loop.end_episode(stream)

    def _ask(self, stream: Hashable, question: Callable[..., Answer], *given: object) -> Answer:
        """Memory is kept here, since learning may replace the policy in the middle of episodes."""
        policy = self.policy
        if not policy.has_memory:
            return question(policy, *given)
        policy.memory = self._memories.get(_named(stream))
        try:
            return question(policy, *given)
        finally:
            if policy.memory is not None:
                self._memories[stream], policy.memory = policy.memory, None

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
        self._trainer.require_sound()
        if steps != 0:
            loop = self.loop(steps, callback)
            total = self.position.goal if steps else self.settings.steps
            with progress.silenced(quiet):
                self._trainer.drive(loop, total, on_episode, self._store.checkpointing())
        return self

    def loop(self, steps: int | None = None, callback: Callback | None = None) -> Loop:
        """`learn` as a generator of requests, for a caller that answers them itself."""
        self._trainer.require_sound()
        steps = Settings(steps=steps).steps
        if steps and not self.position.schedule_length and not self.settings.has_length:
            self._settle("The first call of learn asked for so many.", steps=steps)
        elif steps and self.recipe["steps"].origin == "chosen":
            self._trainer.open_schedule(self.steps + steps)
        return self._trainer.loop(steps, callback)

    def take_first_steps(self) -> None:
        """Learn until the recipe is final."""
        self._trainer.drive(
            self._trainer.loop(self.position.facts_at, None), None, None, nullcontext()
        )

    def _settle(self, reason: str, **values: object) -> None:
        """Before the first step, which makes the parts."""
        rows = Recipe.of("chosen", reason, **values)
        self._settled = self._settled.with_rows(rows)
        self._revise()

    def update(
        self,
        obs: object,
        action: object,
        reward: object,
        next_obs: object,
        terminated: object,
        truncated: object = False,
        next_mask: object = None,
        *,
        stream: Hashable = None,
        turn_passes: bool | None = None,
    ) -> None:
        """Learn from one step of a loop of your own. `turn_passes` says that `next_obs` is the
        opponent's, as it is by default where the task is a two-player game."""
        own_loop = self._trainer.own_loop or self._open_own_loop()
        try:
            step = obs, action, reward, next_obs, terminated, truncated, next_mask
            if own_loop.update(*step, _named(stream), turn_passes) and stream is not None:
                self._memories.pop(stream, None)
        except DivergedError as error:
            self._trainer.diverged, self._trainer.own_loop = error, None
            raise

    def prepare(self) -> Training:
        """Fix the schedules and make the parts that training needs. `learn` calls this."""
        return self._trainer.prepare()

    def start_from(self, policy: Arrays) -> None:
        """Begin this new run from another's policy. Users give `start_from` to `train`."""
        self.position.warm_start = True
        self._revise()
        self._policy = self._make_policy(policy)

    def imitate(self, teacher: Teacher, rows: Recipe) -> None:
        """Users give `start_from` or `demonstrations` to `train`."""
        self._teacher, self.baseline = teacher, self.baseline or teacher.function
        if teacher.demonstrations:
            returns = demonstrated_returns(teacher.demonstrations(), self.task)
            self.position.teacher_returns, self.position.demonstrated = returns, True
        if not self.position.schedule_length:
            self.position.pull, self._settled = 1.0, self._settled.with_rows(rows)
            self._revise()

    def use_cluster(self, address: str) -> None:
        """Users give `ray` to `train` or `load`."""
        raise QlearnError("A table steps one environment. Drop ray, or use algo='dqn'.")

    def _taught_learner(self) -> LearnerT:
        learner = self._make_learner(self._policy)
        if self._teacher.demonstrations:
            learner.demonstrate(self._teacher.demonstrations())
        return learner

    def _open_own_loop(self) -> OwnLoop:
        self._trainer.require_sound()
        self._problem.require_steps()
        if self.task.team:
            raise QlearnError(
                "In a loop of your own, each agent is a stream. Give the learner one agent's pair "
                "of spaces, and give act and update stream=NAME."
            )
        is_new, reason = not self.position.schedule_length, "A loop of your own is one environment."
        envs = vars(self.settings).get("envs")
        if envs and "envs" not in self.given and (is_new or envs == 1):
            self._settled = self._settled.with_rows(Recipe.of("chosen", reason, envs=1))
            if is_new:
                self._revise()
        return self._trainer.open_own_loop()

    # Evaluating

    def evaluate(
        self,
        episodes: int = 100,
        *,
        seed: int | None = None,
        max_steps: int | None = None,
        baseline: object = None,
        opponent: object = None,
        seconds: float = math.inf,
    ) -> Evaluation:
        """Play greedy episodes that training never saw. Where the task has no time limit, they
        are cut off at `max_steps`, or 10,000. After `seconds`, no more episodes begin.

        The result's `gain` is over the `baseline` on the same seeds: a function of the observation
        (and mask), an agent or a run. By default it is the agent's own, or else random play.

        In a game, they are against random play or the `opponent`, from each seat in turn.
        """
        beside = Player.of(baseline, self.task, "baseline") or self.baseline
        rival = games.as_opponent(opponent, self.task)
        scoring = self._present_scoring()
        return scoring.play(self.policy, episodes, seconds, seed, max_steps, rival, beside)

    def evaluate_random_play(
        self, episodes: int | None = None, *, seconds: float = math.inf
    ) -> Evaluation:
        """The score to beat: by default 100 episodes of random legal actions, or fewer if they are
        long."""
        count, enough = (100, RANDOM_STEPS) if episodes is None else (episodes, math.inf)
        return self._present_scoring().play(None, count, seconds, enough_steps=enough)

    def end_episodes(self) -> None:
        """Call this on using the evaluation task's environment, which may be training's too."""
        self._trainer.end_episodes()

    def _present_scoring(self) -> Scoring:
        self._problem.require_steps()
        self._trainer.follow_changes()
        return self._trainer.scoring

    # Saving and closing

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder: a new or empty one, or one that holds this same run."""
        self._trainer.require_sound()
        self._problem.before_saving(self)
        self._store.save(path)

    def __reduce__(self) -> tuple[object, ...]:
        """For `copy` and `pickle`. Compiled code holds the addresses of the parts' arrays, so a
        copy is made as if by saving and loading."""
        second = None if self.eval_task is self.task else self.eval_task
        saved = self._store.contents().copy()
        return type(self).restore, (
            None,
            saved,
            self.task,
            second,
            self.rules,
            self.opponent,
            self.baseline,
        )

    def checkpoint_to(self, path: str | os.PathLike[str]) -> None:
        """From now on, `learn` saves in this folder at intervals and when it ends."""
        folder = self._store.folder_at(path)
        if folder.is_new:
            self.save(path)
        self._store.checkpoints = folder

    def close(self) -> None:
        """Close the environments that qlearn made. The agent makes new ones if it needs them."""
        self._trainer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # How a subclass makes its parts

    @abc.abstractmethod
    def _decide(self, settled: Recipe, facts: Facts | None) -> tuple[Recipe, int]:
        """The recipe, and how many first steps it wants the facts of."""

    @abc.abstractmethod
    def usual_plan(self) -> Plan: ...

    @abc.abstractmethod
    def _make_policy(self, arrays: Arrays | None) -> PolicyT:
        """A saved policy, or a new one."""

    @abc.abstractmethod
    def _make_learner(self, policy: Any) -> LearnerT:
        """A learner that begins from a policy of `_make_policy`."""

    def usual_parts(self, learner: Learner) -> tuple[Source, Evaluator]:
        source = (self._python_source if self.position.pull else self._make_source)(learner)
        evaluator = self._make_evaluator(learner)
        return source, self._trainer.scoring.with_target(evaluator, learner)

    def _make_scoring(self) -> Scoring:
        tasks = self.task, self.eval_task
        return Scoring(
            *tasks,
            self._trainer.budget,
            self.metrics,
            self._make_rollouts,
            self._is_compiled,
            self.end_episodes,
        )

    def _make_source(self, learner: Any) -> Source:
        return self._python_source(learner)

    def _python_source(self, learner: Stepped) -> Source:
        if not isinstance(learner, Recorder):  # which keeps a team's steps whole
            learner = as_stepped(learner, self.task, self.settings.cooperative)
        if self.position.pull:
            function = self._teacher.function
            learner = Taught(learner, function, self.task, self.settings, self.position)
        return EnvironmentSource(
            lambda: open_environments(self.task, self.plan.stride, self._parallel),
            [] if self.task.team else self.task.leaves,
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
        how = self._parallel, bool(self.settings.cooperative)
        return EnvironmentRollouts(task, envs, gamma, self.opponent, on_use, *how)

    def _make_evaluator(self, learner: Any) -> Evaluator:
        # Where each agent plays for itself, a higher sum of returns needn't be better play.
        keeps_best = not self.tabular and bool(self.settings.cooperative or not self.task.team)
        return self._trainer.scoring.evaluator(learner, self.policy, keeps_best, self.plan.stride)

    @property
    def _parallel(self) -> str | Cluster:
        return self._cluster or getattr(self.settings, "parallel", "auto")

    def _is_compiled(self, task: Task) -> bool:
        """Whether evaluation during training costs far less than a step of training."""
        return False

    @abc.abstractmethod
    def explain_steps(self, stepper: Stepper, count: int, seed: int) -> Iterator[object]:
        """A few steps from an episode's start, with every number that their updates use."""

    @abc.abstractmethod
    def explain_notes(self) -> list[str]:
        """Sentences on how to read those steps."""


def _named(stream: Hashable) -> Hashable:
    if type(stream).__hash__ is None:
        raise QlearnError(f"A stream is a name or a number, not {stream!r:.60}.")
    return stream


AnyAgent = Agent[Settings, Policy, Learner]
