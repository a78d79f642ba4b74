"""The life of an agent's parts: made when first needed, driven, and remade if the task changes."""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple, Protocol

from qlearn.agent import interrupts, progress
from qlearn.agent import rules as own_rules
from qlearn.agent.arrays import reading
from qlearn.agent.episodes import EpisodeCallback, EpisodeLog
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Evaluator, Learner, Source, Stepped
from qlearn.agent.position import Plan, Position
from qlearn.agent.runs import saving
from qlearn.agent.runs.run import CHECKPOINT
from qlearn.agent.scoring.budget import Budget
from qlearn.agent.scoring.scoring import Scoring
from qlearn.agent.settings import Settings
from qlearn.agent.training import driver
from qlearn.agent.training.environment_source import EnvironmentSource
from qlearn.agent.training.first_steps import Facts, Recorder, play_at_random
from qlearn.agent.training.loop import Callback, Loop, Training
from qlearn.agent.training.own_loop import OwnLoop
from qlearn.agent.training.team import as_stepped, facts_of
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.task import Task


class Trained(Protocol):
    """What a trainer reads of its agent."""

    task: Task
    eval_task: Task
    rules: own_rules.Rules
    recorded_rules: dict[str, str]
    position: Position
    metrics: list[Row]

    @property
    def title(self) -> str: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def plan(self) -> Plan: ...


class Makers(NamedTuple):
    learner: Callable[[], Learner]
    source_and_evaluator: Callable[[Learner], tuple[Source, Evaluator]]
    python_source: Callable[[Stepped], Source]
    final_recipe: Callable[[Facts | None], bool]  # whether it differs from the provisional one
    scoring: Callable[[], Scoring]


class Trainer:
    def __init__(self, agent: Trained, make: Makers) -> None:
        self._agent, self._make = agent, make
        self.loaded: saving.Loaded | None = None  # until its checkpoint has been needed
        self.training: Training | None = None
        self.own_loop: OwnLoop | None = None
        self.diverged: DivergedError | None = None
        self._revisions = {task: task.revision for task in (agent.task, agent.eval_task)}

    @cached_property
    def episode_log(self) -> EpisodeLog:
        if self.loaded is None:
            return EpisodeLog()
        with reading(self.loaded.path):
            return saving.read_episodes(self.loaded.checkpoint)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self._agent.position, self._agent.settings)

    @cached_property
    def scoring(self) -> Scoring:
        return self._make.scoring()

    @property
    def is_running(self) -> bool:
        return bool(self.training and self.training.is_running)

    def notes(self) -> list[str]:
        source = self.training and self.training.source
        stepped = source.environments if isinstance(source, EnvironmentSource) else None
        return [note for note in stepped.notes() if note] if stepped else []

    def require_sound(self) -> None:
        if self.diverged:
            raise self.diverged

    def prepare(self) -> Training:
        if self.training:
            return self.training
        agent, loaded = self._agent, self.loaded
        at = agent.position
        own_rules.require_named(agent.rules, agent.recorded_rules)
        if at.facts_at and agent.task.functional:
            # Its steps cost nothing, and recording them in Python would end exact resuming.
            is_long = agent.settings.first_schedule_length(at.facts_at) >= at.facts_at
            seed, steps = agent.settings.seed, at.facts_at * is_long
            self._make.final_recipe(play_at_random(agent.task, steps, seed))
            at.other_steps += steps
        settings, plan = agent.settings, agent.plan
        if loaded and loaded.checkpoint is None and at.steps:
            raise QlearnError(
                f"{loaded.path} has no {CHECKPOINT}, so it can act but not learn on. "
                "Put that file back."
            )
        if not at.schedule_length:
            at.schedule_length = settings.first_schedule_length(plan.schedule_length)
            at.evaluate_at = plan.next_evaluation(0, settings.least_length or at.schedule_length)
        self.budget.settings = settings
        learner = self._make.learner()
        source, evaluator = self._make.source_and_evaluator(learner)
        training = Training(
            learner,
            source,
            evaluator,
            settings,
            plan,
            at,
            self.episode_log,
            agent.metrics,
            self.budget,
        )
        if at.facts_at:
            training.recorder = Recorder(self._stepped(training))
            training.source = self._make.python_source(training.recorder)
        if loaded:
            loaded.restore(training, agent.task, agent.eval_task)
        self.training, self.loaded = training, None
        trainer = weakref.proxy(self)
        if at.pull:
            training.drop_teacher = lambda: trainer._drop_teacher(trainer.training)
        training.finish_recipe = lambda: trainer._finish_recipe(trainer.training)
        return training

    def _stepped(self, training: Training) -> Stepped:
        return as_stepped(training.learner, self._agent.task, training.settings.cooperative)

    def _finish_recipe(self, training: Training) -> None:
        agent, recorder = self._agent, training.recorder
        assert recorder
        if self._make.final_recipe(facts_of(recorder, agent.task, training.plan.stride)):
            self.scoring.close()
            del self.scoring
            training.settings, training.plan = agent.settings, agent.plan
            training.learner = self._make.learner()
            recorder.learner = self._stepped(training)
            recorder.replay(recorder.learner, agent.plan.stride)
            agent.position.evaluate_at = agent.plan.round_up(agent.position.evaluate_at)
            source, training.evaluator = self._make.source_and_evaluator(training.learner)
        else:
            source = self._make.source_and_evaluator(training.learner)[0]
        if agent.position.facts_at:  # the recipe will be made once more
            training.source.end_episodes()
            return
        recorder.stop()
        training.recorder = None
        self._change_source(training, source)

    def _drop_teacher(self, training: Training) -> None:
        """A teacher is asked from Python, and a known model or compiled task is far quicker."""
        if not training.recorder:
            training.drop_teacher = lambda: None
            self._change_source(training, self._make.source_and_evaluator(training.learner)[0])

    def _change_source(self, training: Training, source: Source) -> None:
        """Open episodes go on, unless the run is now stepped in another way."""
        present = training.source
        goes_on = isinstance(present, EnvironmentSource) and present.has(training.plan.stride)
        if type(source) is not EnvironmentSource or not goes_on:
            present.close()
            training.source = source

    def open_schedule(self, goal: int) -> None:
        """For a run with no length, whose first call of `learn` turns out not to be its last."""
        at = self._agent.position
        if goal > at.schedule_length and not at.open_schedule:
            self.prepare().lengthen_schedule()

    def loop(self, steps: int | None, callback: Callback | None) -> Loop:
        self.follow_changes()
        self._close_own_loop()
        training = self.prepare()
        at, plan = self._agent.position, self._agent.plan
        if steps:
            at.goal = at.steps + plan.round_up(steps)
            return training.run(at.goal, callback, further=True)
        planned = plan.round_up(self._agent.settings.steps or 0)
        goal = max(planned, at.goal if planned or at.goal > at.steps else 0)
        return training.run(goal or None, callback)

    def drive(
        self,
        loop: Loop,
        total: int | None,
        on_episode: EpisodeCallback | None,
        saving_as_it_goes: AbstractContextManager[Callable[[], None] | None],
    ) -> None:
        """Run the loop to its end, under a progress bar of `total` steps."""
        training, agent = self.prepare(), self._agent
        training.episode_log.callback, training.is_running = on_episode, True
        doing = "Learning" if agent.position.facts_at else f"{agent.title} on"  # it may yet change
        try:
            with (
                interrupts.deferred(),
                saving_as_it_goes as save,
                progress.bar(f"{doing} {agent.task.name}", total) as show,
            ):
                saver = driver.Saver(save, lambda: training.learner.nbytes)
                driver.drive(training, loop, saver, show)
        except DivergedError as error:
            self.diverged = error
            raise
        finally:
            training.episode_log.callback, training.is_running = None, False

    def open_own_loop(self) -> OwnLoop:
        self.own_loop = OwnLoop(self._agent.task, self.prepare())
        self._agent.position.stopped = None
        return self.own_loop

    def _close_own_loop(self) -> None:
        if self.own_loop:
            self.own_loop.close()
        self.own_loop = None

    def follow_changes(self) -> None:
        """The user may have changed a task's object since the parts were made from it."""
        for task in self._revisions:
            task.refresh()
        changed = {task for task, known in self._revisions.items() if task.revision != known}
        if not changed:
            return
        self._revisions = {task: task.revision for task in self._revisions}
        vars(self).pop("scoring", None)
        self._agent.position.reopen()
        if training := self.training:
            task = self._agent.task
            if task in changed and task.fingerprint:  # with none, it only may have
                self._close_own_loop()
                training.forget_experience()
            training.source.close()
            # The best policy stays until it has been scored again, as it does on loading.
            scores = training.evaluator.arrays()
            training.source, training.evaluator = self._make.source_and_evaluator(training.learner)
            training.evaluator.restore(scores)
            training.evaluator.forget_scores()
            training.stale = True
            if training.recorder:
                training.source = self._make.python_source(training.recorder)

    def end_episodes(self) -> None:
        if self.training and self.scoring.shares_environment(self._agent.eval_task):
            self.training.source.end_episodes()
            if self.own_loop:
                self.own_loop.end_episode()

    def close(self) -> None:
        if self.training:
            self.training.source.close()
        self.scoring.close()
        for task in self._revisions:
            task.close()
