"""Making an agent for a task, training it, and loading it again."""

import os
import signal
from collections.abc import Callable, Mapping
from typing import Any

from qlearn import migration, warm_start
from qlearn.agent import metrics, progress
from qlearn.agent import rules as own_rules
from qlearn.agent.agent import Agent, AnyAgent
from qlearn.agent.arrays import reading
from qlearn.agent.episodes import EpisodeCallback
from qlearn.agent.interrupts import Interrupted
from qlearn.agent.recipe import Recipe
from qlearn.agent.runs.run import DESCRIPTION, RunFolder
from qlearn.agent.scoring.players import Player
from qlearn.agent.training.log import Log, LogTask
from qlearn.agent.training.loop import Callback
from qlearn.algorithms import algorithm, pick
from qlearn.errors import QlearnError
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

RunPath = str | os.PathLike[str]
StartFrom = AnyAgent | RunPath | Callable[..., object] | None


def create(
    task: object,
    algo: str | None = None,
    *,
    task_args: Mapping[str, object] | None = None,
    start_from: StartFrom = None,
    demonstrations: object = None,
    ray: str | None = None,
    **keywords: object,
) -> AnyAgent:
    """An untrained agent."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if ray is not None and not (algo and algorithm(algo).tabular):
        keywords = {"parallel": "processes"} | keywords  # which it is, on other machines
    opened = task if isinstance(task, Log) and not task_args else Task.open(task, task_args)
    if isinstance(start_from, str | os.PathLike):
        start_from = load(start_from, encoder=keywords.get("encoder"))
    if isinstance(start_from, Agent):
        agent, start_from = warm_start.start(start_from, opened, algo, keywords), None
    else:
        chosen = pick(opened, keywords, algo)
        kind = algorithm(algo or chosen["algo"].value).agent_type
        agent = kind(opened, task_args=None, chosen=chosen, **keywords)
    if ray is not None:
        agent.use_cluster(ray)
    return warm_start.imitate(agent, start_from, demonstrations)


def train(
    task: object,
    algo: str | None = None,
    *,
    out: RunPath | None = None,
    callback: Callback | None = None,
    on_episode: EpisodeCallback | None = None,
    tensorboard: bool = False,
    quiet: bool = False,
    task_args: Mapping[str, object] | None = None,
    start_from: StartFrom = None,
    **keywords: object,
) -> AnyAgent:
    """Train an agent on a task. With `out`, the run is saved there as it goes. With `start_from`,
    it begins from the values of another run, which is left as it is, or by imitating a function of
    the observation (and mask). With `demonstrations`, a Dataset, it begins by imitating those.
    With `ray`, the address of a Ray cluster, the environments are stepped there.

    Other keywords are `baseline`, `eval_task`, `opponent`, rules of your own such as `target`, and
    the learner's settings, which `help(qlearn.DQN)` lists. Ctrl-C returns the agent as it stands.
    """
    if tensorboard and out is None:
        raise QlearnError("tensorboard logs into the run's folder. Give out= too.")
    with progress.silenced(quiet):
        agent = create(task, algo, task_args=task_args, start_from=start_from, **keywords)  # type: ignore[arg-type]
        for warning in agent.task.warnings if isinstance(agent.task, LogTask) else ():
            progress.tell(warning, always=True)
        if agent.task.maze and agent.task.maze.gold_was_raised:
            progress.tell(f"Gold was raised to {agent.task.maze.gold:,g}, to be worth the walk.")
        try:
            learn(agent, out=out, callback=callback, on_episode=on_episode, tensorboard=tensorboard)
        except Interrupted as interrupted:
            if interrupted.number != signal.SIGINT:
                raise
            message = f"Stopped at step {agent.steps:,}. agent.learn() carries on."
            progress.tell(message, always=True)
        for sentence in agent.choices():
            progress.tell(sentence, always=not progress.quiet)
        if agent.stopped:
            progress.tell(f"Ended at step {agent.steps:,}: {agent.stopped}.")
    return agent


def recipe_for(task: object, algo: str | None = None, **keywords: Any) -> Recipe:
    """The recipe that `train` would end with. This takes a run's first steps, if they matter."""
    with create(task, algo, **keywords) as agent:
        at = agent.position
        if at.facts_at and agent.task.functional:  # whose facts come from random play
            agent.prepare()
        if 0 < at.facts_at <= (agent.settings.steps or at.facts_at):
            agent.take_first_steps()
        return agent.recipe


def learn(
    agent: AnyAgent,
    steps: int | None = None,
    *,
    out: RunPath | None,
    callback: Callback | None = None,
    on_episode: EpisodeCallback | None = None,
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

    def notify(row: metrics.Row) -> object:
        if log:
            log(row)
        return callback and callback(row)

    agent.learn(steps, notify, on_episode=on_episode)
    if out is not None and isinstance(agent.task, LogTask):
        agent.save(out)  # now with its verdict, which checkpoints don't wait for


def load(
    path: RunPath,
    task: object = None,
    *,
    task_args: Mapping[str, object] | None = None,
    eval_task: object = None,
    opponent: object = None,
    baseline: object = None,
    start_from: Callable[..., object] | None = None,
    ray: str | None = None,
    **rules: object,
) -> AnyAgent:
    """Open a run. It acts at once. Opening never runs code that the folder names, so a task or a
    rule of your own must be given again to evaluate or learn on, and an encoder always. A
    `start_from` function is asked about new states only if it is given again."""
    named, others = own_rules.split(rules)
    for name in others:
        raise QlearnError(
            f"A run keeps its settings, so load takes no {name}. To change one, begin a new run "
            f"with qlearn.train(task, start_from=run, {name}=...)."
        )
    folder = RunFolder(path)
    stored = folder.read()
    with reading(folder.shown / DESCRIPTION):
        kind = algorithm(stored.description["algo"])
    saved = migration.to_present_format(stored, kind.settings, kind.tabular, named, folder.shown)
    with reading(folder.shown / DESCRIPTION):
        described = TaskDescription.from_json(saved.description.task)
        second = saved.description.eval_task
        second_described = None if second is None else TaskDescription.from_json(second)
    if described.kind == "log":
        from qlearn.logs import dataset

        opened: Task = dataset.reopen(described, task, folder.shown / DESCRIPTION)
    else:
        opened = Task.reopen(described, task, task_args)
    scored_on = None
    if eval_task is not None:
        scored_on = opened.reopen_beside(second_described, eval_task)
    elif second_described:
        scored_on = Task.reopen(second_described, keyword="eval_task")
    agent = kind.agent_type.restore(folder, saved, opened, scored_on, named, opponent, baseline)
    if start_from is not None and not (agent.settings.imitation_steps and callable(start_from)):
        raise QlearnError("load takes start_from only as the function that the run began with.")
    if ray is not None:
        agent.use_cluster(ray)
    return warm_start.imitate(agent, start_from, None)


Player.load_run = load
