"""What a study trains on, and what tells it from another study's."""

import os
import uuid
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple, cast

from qlearn import algorithms
from qlearn.agent.agent import Agent
from qlearn.agent.recipe import Recipe
from qlearn.agent.runs.run import RunFolder
from qlearn.agent.training.log import Log
from qlearn.errors import QlearnError
from qlearn.recipe import learner
from qlearn.recipe.rows import FIRST_STEPS
from qlearn.studies import variants
from qlearn.studies.variants import Keywords
from qlearn.studies.workers.local import Local
from qlearn.studies.workers.saved import SavedRun
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.task import Task

if TYPE_CHECKING:
    from qlearn.logs.dataset import Dataset

UNKNOWN = "unknown-"  # begins the fingerprint of something that has none


class Tasks(NamedTuple):
    learned: "Task | Dataset"
    scored: Task | None  # if that is another


class Subject:
    """The task under each set of arguments that the variants give it. Each is opened once."""

    def __init__(self, task: object, arguments: Keywords, eval_task: object) -> None:
        self._task, self._arguments, self._eval_task = task, arguments, eval_task
        self._opened: dict[frozenset[tuple[str, int]], Tasks] = {}
        self._picks: dict[tuple[int, frozenset[str]], Keywords] = {}
        self._runs: dict[int, SavedRun | None] = {}

    @property
    def name(self) -> str:
        return next(iter(self._opened.values())).learned.name

    @property
    def is_log(self) -> bool:
        return isinstance(self._task, Log)

    def tasks(self, keywords: Keywords) -> Tasks:
        varied = variants.task_args(keywords)
        key = frozenset((name, id(value)) for name, value in varied.items())
        if key not in self._opened:
            self._opened[key] = self._open(self._arguments | varied)
        return self._opened[key]

    def _open(self, arguments: Keywords) -> Tasks:
        if self.is_log:
            if arguments or self._eval_task is not None:
                raise QlearnError("A log takes no task_args or eval_task. Leave them out.")
            return Tasks(cast("Dataset", self._task), None)
        task = Task.open(self._task, arguments or None)
        if not task.has_environment:
            raise QlearnError(f"A study needs environments, and {task.name} has none. Give a task.")
        return Tasks(task, None if self._eval_task is None else task.open_beside(self._eval_task))

    def own_parts(self, keywords: Keywords) -> Keywords:
        """A variant's rules, and its other keywords that aren't settings, ready to be sent."""
        parts = {}
        for name, value in keywords.items():
            if name in variants.RUNS and id(value) not in self._runs:
                self._runs[id(value)] = SavedRun.of(value)
            if name != "task_args" and not variants.is_setting(name, value):
                parts[name] = self._runs.get(id(value)) or value
        return parts

    def pick(self, keywords: Keywords) -> Keywords:
        """The learner that `train` would pick, and the settings that go with that choice. Variants
        that differ only in their values get the same."""
        if isinstance(start := keywords.get("start_from"), Agent):
            return {"algo": start.algo}
        if isinstance(start, str | os.PathLike):
            return {"algo": RunFolder(str(start)).read().description["algo"]}
        task = self.tasks(keywords).learned
        key = id(task), frozenset(keywords)
        if key not in self._picks:
            plain = {k: v for k, v in keywords.items() if not k.startswith(variants.TASK)}
            self._picks[key] = _picked(task, plain)
        return self._picks[key]

    def identity(self, every: Iterable[Keywords]) -> Keywords:
        """Fingerprints of all that these variants use, but for their settings."""
        found: dict[str, list[str]] = {}
        for keywords in every:
            task, second = self.tasks(keywords)
            prints = {name: fingerprint(part) for name, part in self.own_parts(keywords).items()}
            prints |= {"task": task.fingerprint}
            prints |= {"eval_task": second.fingerprint} if second else {}
            for name, known in prints.items():
                # What can't be shown to be the same is different.
                found.setdefault(name, []).append(known or UNKNOWN + uuid.uuid4().hex)
        return {"name": self.name, **found}

    def close(self) -> None:
        for pair in self._opened.values():
            for task in pair:
                if isinstance(task, Task):
                    task.close()


def _picked(task: "Task | Dataset", keywords: Keywords) -> Keywords:
    """Every seed gets what one run's first steps show of the need for memory. They are taken
    in a worker, so that a task that crashes doesn't take the study with it."""
    chosen = algorithms.pick(task, keywords)
    is_short = isinstance(steps := keywords.get("steps"), int | float) and steps < FIRST_STEPS
    may_change = chosen["algo"].value in ("q", "dqn") and not is_short
    if isinstance(task, Task) and task.model is None and may_change:
        known = {name: keywords[name] for name in keywords.keys() & {"preset", "steps"}}
        with closing(Local(Payload.of([task]), workers=1)) as worker:
            pilot = worker.pilot(id(task), known)
        if pilot and pilot["algo"].value != "q":
            is_free = chosen["algo"].value == "dqn" or not learner.asked_for(keywords)
            if is_free and pilot["algo"].reason != algorithms.pick(task, known)["algo"].reason:
                chosen = Recipe([pilot["algo"], pilot["frames"]])
    return {row.setting: row.value for row in chosen}
