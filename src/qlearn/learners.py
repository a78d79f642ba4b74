"""The learners by name: choosing one for a task, training it, and loading it again."""

import dataclasses
import importlib
import math
import os
import signal
from collections.abc import Mapping
from typing import NamedTuple

from qlearn import migration
from qlearn.agent import markov, metrics, progress
from qlearn.agent import rules as own_rules
from qlearn.agent.agent import AnyAgent
from qlearn.agent.arrays import reading
from qlearn.agent.episodes import EpisodeCallback
from qlearn.agent.interrupts import Interrupted
from qlearn.agent.log import Log, LogTask
from qlearn.agent.loop import Callback
from qlearn.agent.run import DESCRIPTION, RunFolder
from qlearn.agent.settings import Settings, to_text
from qlearn.deep.settings import DQNSettings, DRQNSettings, PQNSettings
from qlearn.errors import QlearnError, nearest
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import whole_ranges
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

MOST_TABLE_CELLS = 200_000  # beyond this, a million steps of Python can't fill a table in
RunPath = str | os.PathLike[str]


class Algorithm(NamedTuple):
    """What is known of a learner without loading Numba or JAX."""

    title: str  # the name of its class
    settings: type[Settings]
    tabular: bool

    @property
    def rule_names(self) -> tuple[str, ...]:
        return own_rules.TABLE_RULES if self.tabular else own_rules.NETWORK_RULES

    @property
    def agent_type(self) -> type[AnyAgent]:
        module = "qlearn.tabular.agent" if self.tabular else "qlearn.deep.agent"
        return getattr(importlib.import_module(module), self.title)


ALGORITHMS = {
    "q": Algorithm("TabularQ", TabularSettings, tabular=True),
    "sarsa": Algorithm("SARSA", TabularSettings, tabular=True),
    "expected-sarsa": Algorithm("ExpectedSARSA", TabularSettings, tabular=True),
    "dqn": Algorithm("DQN", DQNSettings, tabular=False),
    "drqn": Algorithm("DRQN", DRQNSettings, tabular=False),
    "pqn": Algorithm("PQN", PQNSettings, tabular=False),
}


def algorithm(name: object) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        hint = nearest(str(name), ALGORITHMS)
        raise QlearnError(f"algo must be one of {', '.join(ALGORITHMS)}, not {name!r}.{hint}")
    return ALGORITHMS[name]


class Pick(NamedTuple):
    algo: str
    reason: str
    settings: Mapping[str, object] = {}  # that go with the choice


def pick(task: Task | Log, keywords: Mapping[str, object]) -> Pick:
    """The learner for a task, where the user named none."""
    asked = _asked_for(keywords)
    if isinstance(task, Log):
        from qlearn.logs import selection

        return Pick(*selection.choose(task, dict(keywords), asked))
    algo, reason = asked or _suited_to(task)
    if asked or keywords.get("preset") == "textbook":
        return Pick(algo, reason)
    common = Settings.of("", {name: keywords.get(name) for name in ("seed", "steps")})
    if found := markov.needs_memory(task, common.seed, common.steps):
        if found.frames:
            return Pick("dqn", found.reason, {"frames": found.frames})
        return Pick("drqn", found.reason, {"sequence_length": min(128, max(32, 2 * found.lag))})
    return Pick(algo, reason)


def _asked_for(keywords: Mapping[str, object]) -> tuple[str, str] | None:
    """A keyword that only one kind of learner takes asks for that kind."""

    def takes(algo: str, name: str) -> bool:
        return name in (*ALGORITHMS[algo].settings.names(), *ALGORITHMS[algo].rule_names)

    if isinstance(keywords.get("exploration"), str):
        return "q", "exploration is set"
    for algo, other in (("drqn", "dqn"), ("pqn", "dqn"), ("q", "dqn"), ("dqn", "q")):
        for name in keywords:
            if takes(algo, name) and not takes(other, name):
                return algo, f"{name} is set"
    return None


def _suited_to(task: Task) -> tuple[str, str]:
    if task.model:
        return "q", f"its model is known ({task.model.states:,} states)"
    if any(leaf.space.dtype.kind == "f" for leaf in task.leaves):
        return "dqn", "its observations are continuous"
    if task.actions.factored:
        return "dqn", "its actions have too many combinations for a table"
    states = math.prod(float(size) for leaf in task.leaves for size in whole_ranges(leaf)[1])
    if states * task.actions.count <= MOST_TABLE_CELLS:
        return "q", f"its {states:,.0f} states fit in a table"
    first, *others = task.leaves
    if not others and first.size == 1 and first.starts is not None:
        return "q", "a network has nothing to generalise from in one Discrete number"
    return "dqn", "it has too many states for a table"


def create(
    task: object,
    algo: str | None = None,
    *,
    task_args: Mapping[str, object] | None = None,
    start_from: AnyAgent | RunPath | None = None,
    **keywords: object,
) -> tuple[AnyAgent, str | None]:
    """An untrained agent, and why that learner was picked if `algo` didn't say."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if "opponent" in keywords:
        keywords["opponent"] = _opponent(keywords["opponent"])
    opened = task if isinstance(task, Log) and not task_args else Task.open(task, task_args)
    if start_from is not None:
        return _started_from(start_from, opened, algo, keywords)
    reason = None
    if algo is None:
        algo, reason, settings = pick(opened, keywords)
        keywords |= settings
    return algorithm(algo).agent_type(opened, task_args=None, **keywords), reason


def _started_from(
    run: AnyAgent | RunPath, task: Task | Log, algo: str | None, keywords: dict[str, object]
) -> tuple[AnyAgent, str | None]:
    """A new run with another's policy, and so with the settings that shape it."""
    old = load(run, encoder=keywords.get("encoder")) if isinstance(run, str | os.PathLike) else run
    if not hasattr(old, "policy"):
        raise QlearnError(f"start_from takes a run folder or an agent, not {run!r:.60}.")
    kind = algorithm(algo or old.algo)
    if kind.tabular != old.tabular:
        raise QlearnError(
            f"start_from is a {old.title}, whose values a {kind.title} can't take. Drop algo."
        )
    inherited: dict[str, object] = {
        name: old.given[name] for name in ("preset", "gamma") if name in old.given
    }
    inherited |= {"encoder": old.rules["encoder"]} if "encoder" in old.rules else {}
    wanted = kind.settings.of(
        kind.title, {k: keywords[k] for k in keywords.keys() & kind.settings.names()}
    )
    structural = [
        {field.name for field in dataclasses.fields(each) if field.metadata["structural"]}
        for each in (old.settings, wanted)
    ]
    for name in sorted(structural[0] | structural[1]):
        had = getattr(old.settings, name, None)
        if name not in structural[0] & structural[1]:
            raise QlearnError(
                f"start_from is a {old.title}, and a {kind.title} differs from it in {name}. "
                "Drop algo."
            )
        if name in keywords and getattr(wanted, name) != had:
            raise QlearnError(
                f"start_from has {name}={to_text(had)}, so its values don't fit "
                f"{name}={to_text(getattr(wanted, name))}. Drop {name}."
            )
        inherited[name] = had
    if isinstance(task, Log) or isinstance(old.task, LogTask):
        from qlearn.logs import transfer

        agent = transfer.start(old, task, kind.agent_type, inherited | keywords)
        return agent, None if algo else "it starts from one"
    agent = kind.agent_type(old.task.open_beside(task), task_args=None, **inherited | keywords)
    try:
        agent.start_from(old.policy.copy().arrays())
    except (KeyError, ValueError) as error:
        raise QlearnError(
            f"The values of start_from don't fit this {kind.title} on {task.name} ({error}). Give "
            "the same kind of observation, preset and encoder."
        ) from None
    return agent, None if algo else "it starts from one"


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
    start_from: AnyAgent | RunPath | None = None,
    **keywords: object,
) -> AnyAgent:
    """Train an agent on a task. With `out`, the run is saved there as it goes. With `start_from`,
    it begins from the values of another run, which is left as it is.

    Other keywords are `eval_task`, `opponent`, rules of your own such as `target`, and the
    learner's settings, which `help(qlearn.DQN)` lists. Ctrl-C returns the agent as it stands.
    """
    if tensorboard and out is None:
        raise QlearnError("tensorboard logs into the run's folder. Give out= too.")
    with progress.silenced(quiet):
        agent, reason = create(task, algo, task_args=task_args, start_from=start_from, **keywords)
        if reason:
            progress.tell(f"Using {agent.title} on {agent.task.name}, since {reason}.")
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
        if agent.stopped:
            progress.tell(f"Ended at step {agent.steps:,}: {agent.stopped}.")
    return agent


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
    **rules: object,
) -> AnyAgent:
    """Open a run. It acts at once. Opening never runs code that the folder names, so a task or a
    rule of your own must be given again to evaluate or learn on, and an encoder always."""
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
        scored_on = opened.open_beside(eval_task)
    elif second_described:
        scored_on = Task.reopen(second_described, keyword="eval_task")
    return kind.agent_type.restore(folder, saved, opened, scored_on, named, _opponent(opponent))


def _opponent(given: object) -> object:
    return load(given) if isinstance(given, str | os.PathLike) else given
