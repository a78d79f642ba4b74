"""What every learner offers its user. A learner fills in the abstract methods at the end."""

import abc
import dataclasses
import importlib
import numbers
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from qlearn.agent import evaluation, loop
from qlearn.agent.arrays import Arrays, reading
from qlearn.agent.evaluation import Evaluation, greedy
from qlearn.agent.metrics import Row
from qlearn.agent.run import CHECKPOINT, Contents, RunFolder
from qlearn.agent.seeds import Stream, derive
from qlearn.agent.settings import Settings
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.observations import read_batch
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

_LIBRARIES = ("qlearn", "gymnasium", "numpy", "numba", "jax", "equinox", "optax", "ale_py")


class Agent(abc.ABC):
    algo: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    settings: Any  # of `settings_type`, with the defaults filled in

    def __init__(
        self,
        task: Any,
        *,
        task_args: dict[str, Any] | None = None,
        eval_task: Any = None,
        **settings: Any,
    ) -> None:
        chosen = self.settings_type.of(type(self).__name__, settings)
        self._begin(Task.open(task, task_args), eval_task)
        self.given = {k: getattr(chosen, k) for k, value in settings.items() if value is not None}
        self.settings = self._fill_defaults(chosen.filled(gamma=self.task.usual_gamma))
        self._build(None)

    def _begin(self, task: Task, eval_task: Any) -> None:
        self.task = task
        self.eval_task = task if eval_task is None else Task.open(eval_task)
        task.require_same_spaces(self.eval_task.description)
        self.position = loop.Position()
        self.metrics: list[Row] = []
        self.snapshots: dict[int, np.ndarray] = {}  # of a table, by step
        self.folder: RunFolder | None = None  # where learning saves as it goes
        self._folders: dict[Path, RunFolder] = {}
        self._origin = Path()
        self._stored: Arrays | None = None  # a checkpoint that hasn't been needed yet
        self._ready = False
        self._spoiled: DivergedError | None = None
        self._lanes: list[Stepper] = []

    @classmethod
    def restore(
        cls, folder: RunFolder, saved: Contents, task: Task, eval_task: Any, **extras: Any
    ) -> Self:
        """The agent that a run folder holds. Users call `qlearn.load`."""
        self = cls.__new__(cls)
        self._begin(task, eval_task)
        self._folders[folder.path], self._origin = folder, folder.shown
        self._take_extras(saved.description, **extras)
        with reading(folder.shown):
            self.settings = cls.settings_type(**saved.description["settings"])
            self.given = {name: getattr(self.settings, name) for name in saved.description["given"]}
            filled = self._fill_defaults(self.settings.filled(gamma=1), check_only=True)
            if filled != self.settings:
                raise ValueError("settings are missing")
            self.position = loop.Position(**saved.position)
            self.snapshots = {
                int(step): table
                for step, table in sorted(saved.snapshots.items(), key=lambda item: int(item[0]))
                if int(step) <= self.steps
            }
            self._build(saved.policy)
        self.metrics, self._stored = saved.metrics, saved.checkpoint
        return self

    @property
    def steps(self) -> int:
        """Environment steps so far."""
        return self.position.steps

    @property
    def stopped(self) -> str | None:
        """Why a run with no length ended: solved, stopped improving, or reached the cap."""
        return self.position.stopped

    def learn(self, steps: int | None = None, callback: loop.Callback | None = None) -> Self:
        """Learn for that many more steps, or with no number finish the planned run.

        `callback` is given each new row of `metrics`, and stops the run by returning True.
        """
        at = self.position
        if steps is not None:
            steps = Settings(steps=steps).steps if steps != 0 else 0
            if not at.span and self.settings.steps is None and steps:
                self.settings = dataclasses.replace(self.settings, steps=steps)
        if self._spoiled:
            raise self._spoiled
        if steps == 0:
            return self
        self.prepare()
        if steps:
            at.goal, at.stopped = at.steps + loop.round_up(steps, self.plan.stride), None
        planned = loop.round_up(self.settings.steps or 0, self.plan.stride)
        try:
            loop.learn(self, at.goal if steps else max(at.goal, planned) or None, callback)
        except DivergedError as error:
            self._spoiled = error
            raise
        return self

    def prepare(self) -> None:
        """Fix the schedules and set up what training needs. `learn` calls this."""
        if self._ready:
            return
        if self._stored is None and self.steps:
            raise QlearnError(
                f"{self._origin} has no {CHECKPOINT}, so it can act but not learn on. "
                "Put that file back."
            )
        at = self.position
        if not at.span:
            at.span = self.settings.steps or self.plan.usual_span
            at.review_at = loop.next_review(0, at.span, self.plan)
        self._prepare()
        if self._stored is not None:
            with reading(self._origin):
                self._restore_checkpoint(self._stored)
        self._ready, self._stored = True, None

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action, in the environment's own terms. A batch gives an array of them."""
        arrays, batched = read_batch(self.task.leaves, obs)
        actions = self.task.actions
        legal = None
        if mask is not None:
            masks: Any = mask if batched else [mask]
            if np.isscalar(masks) or len(masks) != len(arrays[0]):
                raise QlearnError("Give one mask for each observation in the batch.")
            legal = np.array([actions.read_mask(each) for each in masks])
        chosen = self._choose(arrays, legal)
        return actions.values[chosen] if batched else actions.value(chosen[0])

    def q_values(self, obs: Any) -> np.ndarray:
        """One value for each action, in the task's reward units. A batch gives a row each."""
        arrays, batched = read_batch(self.task.leaves, obs)
        values = np.array(self._values(arrays))
        return values if batched else values[0]

    def reset(self) -> None:  # noqa: B027
        """A new episode begins. An agent that remembers earlier observations forgets them."""

    def evaluate(
        self, episodes: int = 100, *, seed: int | None = None, max_steps: int | None = None
    ) -> Evaluation:
        """Play greedy episodes that training never saw. Where the task has no time limit, they
        are cut off at `max_steps`, or 10,000."""
        for name, value in {"episodes": episodes, "max_steps": max_steps}.items():
            if value is not None and not (
                isinstance(value, numbers.Integral) and 1 <= value <= 1e8
            ):
                raise QlearnError(f"{name} must be a whole number from 1 to 100,000,000.")
        seed = self.settings.seed if seed is None else Settings(seed=seed).seed
        played = self._evaluate(episodes, derive(seed, Stream.EVALUATION), max_steps or self._cap)
        return self._with_figures(played)

    def evaluate_random_play(self) -> Evaluation:
        """The score to beat: up to 100 episodes of random legal actions, fewer if they are long."""
        seed = derive(self.settings.seed, Stream.EVALUATION)
        first = self._evaluate_random(3, seed)
        episodes = min(100, int(20_000 / first.lengths.mean()))
        return self._with_figures(self._evaluate_random(episodes, seed) if episodes > 3 else first)

    def save(self, path: str | os.PathLike) -> None:
        """Write a run folder: a new or empty one, or one that holds this same run."""
        if self._spoiled:
            raise self._spoiled
        checkpoint = self._checkpoint_arrays() if self._ready else self._stored
        description = {
            "algo": self.algo,
            "task": self.task.description.to_json(),
            "settings": dataclasses.asdict(self.settings),
            "given": list(self.given),
            "versions": {n: sys.modules[n].__version__ for n in _LIBRARIES if n in sys.modules},
        }
        self._folder_at(path).write(
            Contents(
                description | self._describe_extras(),
                dataclasses.asdict(self.position),
                self.metrics,
                {str(step): table for step, table in self.snapshots.items()},
                self.policy_arrays(),
                checkpoint,
            )
        )

    def checkpoint_to(self, path: str | os.PathLike) -> None:
        """From now on, `learn` saves in this folder at intervals and when it ends."""
        folder = self._folder_at(path)
        if folder.is_new:
            self.save(path)
        self.folder = folder

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.task.name}, {self.steps:,} steps>"

    def _repr_html_(self) -> str:
        # Notebooks look for this method by name; it is the one place that reaches up to a view.
        return importlib.import_module("qlearn.views.notebook").as_html(self)

    def _folder_at(self, path: str | os.PathLike) -> RunFolder:
        folder = RunFolder(path)
        return self._folders.setdefault(folder.path, folder)

    @property
    def _cap(self) -> int:
        return self.eval_task.time_limit or evaluation.CAP

    def _with_figures(self, played: Evaluation) -> Evaluation:
        rules = self.eval_task.functional
        figures = rules.figures(played.returns, played.terminated) if rules else {}
        return dataclasses.replace(played, figures=figures)

    def _play(self, actor: evaluation.Actor, lanes: int, episodes: int, seed: int, cap: int) -> Any:
        """Evaluate in Python, on environments other than training's wherever there are others."""
        task = self.eval_task
        lanes = 1 if task.single else min(lanes, episodes)
        while len(self._lanes) < lanes:
            self._lanes.append(Stepper(task.make(), task.actions))
        if task.single and self._ready and task.env is self.task.env:
            self._abandon_episodes()
        return evaluation.play(
            self._lanes[:lanes], actor, episodes, seed=seed, gamma=self.settings.gamma, cap=cap
        )

    def _evaluate_random(self, episodes: int, seed: int) -> Evaluation:
        actor = evaluation.random_actor(self.task.actions, seed)
        return self._play(actor, 1, episodes, seed, self._cap)

    def _choose(self, arrays: list[np.ndarray], legal: np.ndarray | None) -> np.ndarray:
        return greedy(self._values(arrays), legal)

    def _take_extras(self, description: dict[str, Any], **extras: Any) -> None:
        """Accept the user's own code that a run can't hold, named again."""
        for name in extras:
            raise QlearnError(f"This run has no {name}. Leave that out.")

    def _describe_extras(self) -> dict[str, Any]:
        return {}

    @cached_property
    def plan(self) -> loop.Plan:
        return self._plan()

    @abc.abstractmethod
    def policy_arrays(self) -> Arrays:
        """All that acting needs."""

    @abc.abstractmethod
    def _fill_defaults(self, settings: Any, check_only: bool = False) -> Any:
        """With `check_only`, the settings come from a run, and no environment may be made."""

    @abc.abstractmethod
    def _build(self, policy: Arrays | None) -> None:
        """Set up for acting, with a saved policy or a new one."""

    @abc.abstractmethod
    def _values(self, arrays: list[np.ndarray]) -> np.ndarray:
        """Q-values for a batch, given as one array for each part of the observation."""

    @abc.abstractmethod
    def _plan(self) -> loop.Plan: ...

    @abc.abstractmethod
    def _prepare(self) -> None:
        """Set up for training from the start."""

    @abc.abstractmethod
    def _advance(self, count: int) -> None:
        """Learn for `count` steps, and keep `position.steps` true even on an error."""

    def _require_sound(self) -> None:  # noqa: B027
        """Wait for any learning still under way, and raise DivergedError if it has diverged."""

    @abc.abstractmethod
    def _review(self, may_stop: bool) -> tuple[Row, str | None]:
        """Measure. Returns a row of metrics, and the reason to stop if there is one."""

    @abc.abstractmethod
    def _evaluate(self, episodes: int, seed: int, cap: int) -> Evaluation: ...

    @abc.abstractmethod
    def _abandon_episodes(self) -> None:
        """Close training's open episodes in Python environments as cut off."""

    @abc.abstractmethod
    def _checkpoint_arrays(self) -> Arrays: ...

    @abc.abstractmethod
    def _checkpoint_size(self) -> int: ...

    @abc.abstractmethod
    def _restore_checkpoint(self, arrays: Arrays) -> None: ...
