"""One run of a study, as a worker carries it out."""

import os
import shutil
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qlearn import learners
from qlearn.agent import progress
from qlearn.agent.agent import Agent
from qlearn.agent.run import DESCRIPTION
from qlearn.studies.payload import Payload
from qlearn.summary import summarise

CURVES = ("score", "policy_value", "train_return")


@dataclass(frozen=True)
class Trial:
    name: str  # its folder, within the study's
    settings: dict[str, Any]  # `algo` among them
    seed: int
    until: int | None = None  # pause at the first review from this step on


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any] = field(default_factory=dict)  # as `qlearn train --json` prints it
    curves: dict[str, list[list[float]]] = field(default_factory=dict)  # pairs of step and value
    error: str | None = None  # the traceback of a trial that failed

    @classmethod
    def failure(cls, error: BaseException) -> "Outcome":
        return cls(error="".join(traceback.format_exception(error)))

    @property
    def score(self) -> float:
        return self.summary["mean_return"]

    @property
    def cause(self) -> str:
        """The exception, without its traceback."""
        last = (self.error or "").rpartition('\n  File "')[2].splitlines()
        unindented = [line for line in last[len(last) > 1 :] if not line.startswith(" ")]
        return " ".join(unindented).removeprefix("qlearn.errors.")[:300]


def run(payload: Payload, trial: Trial, folder: Path) -> Outcome:
    """Learn in `folder`, from where it stands, and score the result."""
    until = trial.until
    try:
        agent = _agent(payload, trial, folder)
        if until is None:
            learners.learn(agent, out=folder)
        elif agent.steps < until:
            learners.learn(agent, out=folder, callback=lambda row: row["steps"] >= until)
        curves = {
            name: [[row["steps"], row[name]] for row in agent.metrics if name in row]
            for name in CURVES
        }
        return Outcome(summarise(agent).as_json(), curves)
    except KeyboardInterrupt:
        os._exit(1)  # told to stop, and saved: the trial has not failed
    except (Exception, SystemExit) as error:
        return Outcome.failure(error)


def learn_together(payload: Payload, trials: list[Trial], study: Path) -> None:
    """Advance seeds of one variant side by side. `run` then finds them finished and scores them,
    or meets the error of one that failed again, and reports it."""
    from qlearn.deep import vmapped as together

    def agent(trial: Trial) -> Any:
        made = _agent(payload, trial, study / trial.name)
        made.checkpoint_to(study / trial.name)
        return made

    _allow_open_files(4 * len(trials))  # each run holds its folder's lock
    try:
        errors = together.learn(map(agent, trials))
    except KeyboardInterrupt:
        os._exit(1)
    for error in filter(None, errors):
        raise error


def _allow_open_files(more: int) -> None:
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + more, hard), hard))


def _agent(payload: Payload, trial: Trial, folder: Path) -> Agent:
    progress.quiet = True
    task, keywords = payload.open()
    if (folder / DESCRIPTION).exists():
        return learners.load(folder, task, **keywords)
    shutil.rmtree(folder, ignore_errors=True)  # a first save that was cut short
    return learners.create(task, seed=trial.seed, **trial.settings, **keywords)[0]
