"""Beginning a new run from another's values, or from a function or demonstrations."""

import dataclasses
import functools

from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import Recipe
from qlearn.agent.scoring.players import Player
from qlearn.agent.settings import to_text
from qlearn.agent.training.log import Log, LogTask
from qlearn.agent.training.teacher import Teacher
from qlearn.algorithms import algorithm
from qlearn.errors import QlearnError
from qlearn.recipe import teachers
from qlearn.tasks.task import Task


def start(
    old: AnyAgent, task: Task | Log, algo: str | None, keywords: dict[str, object]
) -> AnyAgent:
    """A new agent with another's policy, and so with the settings that shape it."""
    kind = algorithm(algo or old.algo)
    if kind.tabular != old.tabular:
        raise QlearnError(
            f"start_from is a {old.title}, whose values a {kind.title} can't take. Drop algo."
        )
    inherited: dict[str, object] = {
        name: old.given[name] for name in ("preset", "gamma", "ignore_mask") if name in old.given
    }
    inherited |= {"gamma": old.settings.gamma} if old.task.team else {}  # first steps chose it
    inherited |= {"encoder": old.rules["encoder"]} if "encoder" in old.rules else {}
    wanted = kind.settings.of(
        kind.title, {k: keywords[k] for k in keywords.keys() & kind.settings.names()}
    )
    structural = [
        {field.name for field in dataclasses.fields(each) if field.metadata["structural"]}
        for each in (old.settings, wanted)
    ]
    shaping = {}
    for name in sorted(structural[0] | structural[1]):
        had = getattr(old.settings, name, None)
        if name not in structural[0] & structural[1]:
            raise QlearnError(
                f"start_from is a {old.title}, and a {kind.title} differs from it in {name}. "
                "Drop algo."
            )
        in_use = old.task.actions.bins if name == "action_bins" else had
        if name in keywords and getattr(wanted, name) != in_use:
            raise QlearnError(
                f"start_from has {name}={to_text(in_use)}, so its values don't fit "
                f"{name}={to_text(getattr(wanted, name))}. Drop {name}."
            )
        shaping[name] = had
    if isinstance(task, Log) or isinstance(old.task, LogTask):
        from qlearn.logs import transfer

        agent = transfer.start(old, task, kind.agent_type, inherited | shaping | keywords)
        return agent
    task = task.for_policy_of(old.task)
    chosen = Recipe.of("chosen", "The starting policy has this.", **shaping)
    agent = kind.agent_type(task, task_args=None, chosen=chosen, **inherited | keywords)
    try:
        agent.start_from(old.policy.copy().arrays())
    except (KeyError, ValueError) as error:
        raise QlearnError(
            f"The values of start_from don't fit this {kind.title} on {task.name} ({error}). Give "
            "the same kind of observation, preset and encoder."
        ) from None
    return agent


def imitate(agent: AnyAgent, function: object, demonstrations: object) -> AnyAgent:
    task, events = agent.task, None
    if function is None and demonstrations is None:
        return agent
    if not (function is None or callable(getattr(function, "act", function))):
        raise QlearnError(
            f"start_from takes a run folder or an agent, or a function, not {function!r:.60}. "
            "Give a log as demonstrations."
        )
    if not task.has_environment:
        raise QlearnError(f"{task.name} has no environment to improve on a teacher in. Give one.")
    if task.team:
        raise QlearnError("Several agents can't imitate. Give a function as baseline instead.")
    if demonstrations is not None:
        from qlearn.logs import environments
        from qlearn.logs.dataset import Dataset

        if not isinstance(demonstrations, Dataset):
            raise QlearnError(f"demonstrations takes a qlearn.Dataset, not {demonstrations!r:.60}.")
        if agent.algo == "pqn" or task.game:
            raise QlearnError("Demonstrations need one player, and a replay, which PQN lacks.")
        events = functools.partial(environments.demonstrated, demonstrations, task)
    teacher = Teacher(Player.of(function, task, "start_from"), events)
    agent.imitate(teacher, teachers.rows(task, agent.settings))
    return agent
