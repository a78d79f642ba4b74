"""The learners by name: choosing one for a task, training it, and loading it again."""

import importlib
import math
import os
import signal
import sys
from typing import Any

from qlearn.agent import metrics
from qlearn.agent.agent import Agent
from qlearn.agent.arrays import reading
from qlearn.agent.interrupts import Interrupted
from qlearn.agent.loop import Callback
from qlearn.agent.progress import is_watched
from qlearn.agent.run import DESCRIPTION, RunFolder
from qlearn.agent.settings import Settings
from qlearn.deep.settings import DQNSettings, DRQNSettings
from qlearn.errors import QlearnError, nearest
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import whole_ranges
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

SETTINGS: dict[str, type[Settings]] = {
    "q": TabularSettings,
    "dqn": DQNSettings,
    "drqn": DRQNSettings,
}
NAMES = {"q": "TabularQ", "dqn": "DQN", "drqn": "DRQN"}
MOST_TABLE_CELLS = 200_000  # beyond this, a million steps of Python can't fill a table in


def learner_type(algo: str) -> type[Agent]:
    if algo not in NAMES:
        raise QlearnError(f"algo must be q, dqn or drqn, not {algo!r}.{nearest(str(algo), NAMES)}")
    return getattr(importlib.import_module("qlearn"), NAMES[algo])


def choose(task: Task, settings: dict[str, Any]) -> tuple[str, str]:
    """The learner for a task, and why. A setting that only one kind has asks for that kind."""
    owners = {name: [a for a in SETTINGS if name in SETTINGS[a].names()] for name in settings}
    for algo in ("drqn", "q", "dqn"):
        for name, algos in (owners | {"encoder": ["dqn"]}).items():
            if name in settings and algos[:1] == [algo] and len(algos) < len(SETTINGS):
                return algo, f"{name} is set"
    if task.model:
        return "q", f"its model is known ({task.model.states:,} states)"
    if any(part.space.dtype.kind == "f" for part in task.leaves):
        return "dqn", "its observations are continuous"
    states = math.prod(float(size) for part in task.leaves for size in whole_ranges(part)[1])
    if states * task.actions.count <= MOST_TABLE_CELLS:
        return "q", f"its {states:,.0f} states fit in a table"
    if len(task.leaves) == 1 and task.leaves[0].size == 1 and task.leaves[0].starts is not None:
        return "q", "a network has nothing to generalise from in one Discrete number"
    return "dqn", "it has too many states for a table"


def create(
    task: Any, algo: str | None = None, *, task_args: dict[str, Any] | None = None, **keywords: Any
) -> tuple[Agent, str | None]:
    """An untrained agent, and why that learner was picked if `algo` didn't say."""
    opened = Task.open(task, task_args)
    keywords = {name: value for name, value in keywords.items() if value is not None}
    reason = None
    if algo is None:
        algo, reason = choose(opened, keywords)
    return learner_type(algo)(opened, **keywords), reason


def train(
    task: Any,
    algo: str | None = None,
    *,
    out: str | os.PathLike | None = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    **keywords: Any,
) -> Agent:
    """Train an agent on a task. With `out`, the run is saved there as it goes.

    Other keywords are `task_args`, `eval_task`, `encoder`, and the learner's settings. Ctrl-C
    returns the agent as it stands.
    """
    if tensorboard and out is None:
        raise QlearnError("tensorboard logs into the run's folder. Give out= too.")
    agent, reason = create(task, algo, **keywords)
    if reason:
        tell(f"Using {NAMES[agent.algo]} on {agent.task.name}, since {reason}.")
    if agent.task.maze and agent.task.maze.gold_was_raised:
        tell(f"Gold was raised to {agent.task.maze.gold:,g}, to be worth the walk.")
    try:
        learn(agent, out=out, callback=callback, tensorboard=tensorboard)
    except Interrupted as interrupted:
        if interrupted.number != signal.SIGINT:
            raise
        tell(f"Stopped at step {agent.steps:,}. agent.learn() carries on.", always=True)
    if agent.stopped:
        tell(f"Ended at step {agent.steps:,}: {agent.stopped}.")
    return agent


def learn(
    agent: Agent,
    steps: int | None = None,
    *,
    out: str | os.PathLike | None,
    callback: Callback | None = None,
    tensorboard: bool = False,
) -> None:
    """`agent.learn`, saving in `out` as it goes."""
    log = None
    if out is not None:
        if steps is None:
            agent.prepare()  # what it refuses must not leave a run in the way of a second try
        if tensorboard:
            log = metrics.tensorboard_logger(RunFolder(out).path / "tensorboard", agent.steps)
        agent.checkpoint_to(out)

    def notify(row: metrics.Row) -> Any:
        if log:
            log(row)
        return callback and callback(row)

    agent.learn(steps, notify)


def load(
    path: str | os.PathLike,
    task: Any = None,
    *,
    task_args: dict[str, Any] | None = None,
    eval_task: Any = None,
    encoder: Any = None,
) -> Agent:
    """Open a run. It acts at once. Opening never runs code that the folder names, so a task or
    an encoder of your own must be given again to evaluate or learn on."""
    folder = RunFolder(path)
    saved = folder.read()
    with reading(folder.shown / DESCRIPTION):
        kind = learner_type(saved.description["algo"])
        opened = Task(TaskDescription.from_json(saved.description["task"]))
        arguments = dict(opened.description.arguments)
    if task is not None:
        name = task if isinstance(task, str) else getattr(task, "__name__", "")
        if task_args is None and name.rpartition(":")[2] == opened.name.rpartition(":")[2]:
            task_args = arguments  # the same constructor again, so with the same arguments
        again = Task.open(task, task_args)
        opened.require_same(again.description)
        opened = again
    elif task_args:
        raise QlearnError("Task arguments need the task too. Name it with --task (or task=).")
    extras = {} if encoder is None else {"encoder": encoder}
    return kind.restore(folder, saved, opened, eval_task, **extras)


def tell(message: str, always: bool = False) -> None:
    if always or is_watched():
        print(message, file=sys.stderr)
