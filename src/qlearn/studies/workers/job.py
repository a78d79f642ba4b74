"""A trial, as a worker carries it out."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from qlearn import learners
from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import RecipeRow
from qlearn.agent.runs.run import DESCRIPTION
from qlearn.agent.training.log import LogTask
from qlearn.studies.trial import CURVES, Outcome
from qlearn.studies.workers.saved import SavedRun
from qlearn.summary import summarise
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.task import Task

if TYPE_CHECKING:
    from qlearn.algorithms.networks import DQN


class Job(NamedTuple):
    settings: dict[str, Any]  # `algo` and `seed` among them
    parts: dict[str, int]  # the task and the other keywords, by their numbers in the payload
    until: int | None
    tabular: bool


def run(payload: Payload, job: Job, folder: Path) -> Outcome:
    """Learn in `folder`, from where it stands, and score the result."""
    until = job.until
    try:
        with _agent(payload, job, folder) as agent:
            if until is None:
                learners.learn(agent, out=folder)
            elif agent.steps < until:
                learners.learn(agent, out=folder, callback=lambda row: row["steps"] >= until)
            curves = {
                name: [[row["steps"], row[name]] for row in agent.metrics if name in row]
                for name in CURVES
            }
            return Outcome(_summary(agent), curves)
    except KeyboardInterrupt:
        os._exit(1)  # told to stop, and saved: the trial has not failed
    except (Exception, SystemExit) as error:
        return Outcome.failure(error)


def pilot(payload: Payload, task: int, keywords: dict[str, Any]) -> list[RecipeRow]:
    """The recipe after one run's first steps."""
    progress.quiet = True
    try:
        return list(learners.recipe_for(payload.part(task), **keywords))
    except KeyboardInterrupt:
        os._exit(1)


def learn_vmapped(payload: Payload, jobs: dict[Path, Job]) -> None:
    """Advance seeds of one variant side by side. `run` then finds them finished and scores them,
    or meets the error of one that failed again, and reports it."""
    from qlearn.deep import vmapped

    def agent(folder: Path) -> "DQN":
        made = stack.enter_context(_agent(payload, jobs[folder], folder))
        made.checkpoint_to(folder)
        return cast("DQN", made)

    _allow_open_files(4 * len(jobs))  # each run holds its folder's lock
    try:
        with ExitStack() as stack:
            errors = vmapped.learn(map(agent, jobs))
    except KeyboardInterrupt:
        os._exit(1)
    for error in filter(None, errors):
        raise error


def _summary(agent: AnyAgent) -> dict[str, object]:
    if isinstance(agent.task, LogTask):
        from qlearn.logs.summary import LogSummary

        return LogSummary.of(agent).as_json()
    return summarise(agent).as_json()


def _allow_open_files(more: int) -> None:
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + more, hard), hard))


@contextmanager
def _agent(payload: Payload, job: Job, folder: Path) -> Iterator[AnyAgent]:
    progress.quiet = True
    with ExitStack() as stack:
        parts: dict[str, Any] = {name: payload.part(number) for name, number in job.parts.items()}
        for name, part in parts.items():
            if isinstance(part, Task):
                stack.callback(part.close)
            elif isinstance(part, SavedRun):
                parts[name] = copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), name)
                part.write(copy)
        if (folder / DESCRIPTION).exists():
            parts.pop("demonstrations", None)
            if isinstance(parts.get("start_from"), Path):
                del parts["start_from"]
            agent = learners.load(folder, **parts)
        else:
            shutil.rmtree(folder, ignore_errors=True)  # a first save that was interrupted
            agent = learners.create(**job.settings, **parts)
        with agent:
            yield agent
