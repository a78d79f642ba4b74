"""The commands that qlearn prints: to carry on with a run, to train a winner, to repeat a run."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.log import LogTask
from qlearn.agent.settings import from_text, to_text
from qlearn.pages.commands import Flags, command
from qlearn.pages.paths import relative, without_folders
from qlearn.tasks.description import split_arguments
from qlearn.tasks.secrets import redact
from qlearn.tasks.task import Task

if TYPE_CHECKING:
    from qlearn.logs.task import Logged

VALUE = "VALUE"  # stands for a secret, an object or a large array
_OUT = "runs/again"
_LONGEST_LIST = 500


def resume(agent: AnyAgent, run: str, typed: Mapping[str, str], **flags: str | bool) -> str:
    """`typed` has the user's own word for each rule, the opponent and a log."""
    again = _given_again(agent, lambda task: _on_this_machine(task.typed_name))
    own = {name: _on_this_machine(word) for name, word in typed.items()}
    return command("resume", relative(run), {**again, **own, **flags})


def train(task: str, arguments: Mapping[str, object], keywords: Mapping[str, object]) -> str:
    """A keyword that takes code or a file is given as the user typed it."""
    kept, withheld = split_arguments(arguments)
    words = {name: _on_this_machine(_word(value)) for name, value in keywords.items()}
    task_arg = {name: _on_this_machine(_word(value)) for name, value in kept.items()}
    task_arg |= dict.fromkeys(withheld, VALUE)
    return command("train", _on_this_machine(task), {"task_arg": task_arg, **words})


def repeat(agent: AnyAgent) -> tuple[list[str], list[str]]:
    """The commands that repeat a run on any machine, and notes on what they need."""
    task, planned = agent.task, agent.settings.steps
    roles: dict[str, str] = {}
    if isinstance(task, LogTask):
        named = cast("Logged", task).record.roles
        roles = {role: ",".join(columns) for role, columns in named.items() if columns}
    elif not task.has_environment:
        return [], ["It learned in a loop of your own, which no command repeats."]
    notes: list[str] = []

    def name(task: Task) -> str:
        if task.description.kind == "maze" and task.name == "maze":  # made in Python
            notes.append("Save the maze as maze.txt first.")
            return "maze.txt"
        if task.description.kind == "own" and ".py:" not in task.name:
            return f"FILE.py:{task.name}"
        return task.name

    arguments = {key: _word(value) for key, value in task.description.arguments.items()}
    if (shown := {key: without_folders(word) for key, word in arguments.items()}) != arguments:
        notes.append("Paths are shown without their folders.")
    own = {rule: f"FILE.py:{called}" for rule, called in agent.recorded_rules.items()}
    own |= {"opponent": "FILE.py:NAME"} if agent.opponent else {}
    flags: Flags = {
        **roles,
        "task_arg": shown | dict.fromkeys(task.description.withheld, VALUE),
        "eval_task": None if agent.eval_task is task else name(agent.eval_task),
        "start_from": "RUN" if agent.position.warm_start else None,
        **own,
        "algo": agent.algo,
        **{key: _word(value) for key, value in agent.given.items()},
        "steps": str(planned) if planned else None,
    }
    further = agent.steps - _rounded_up(planned or 0, getattr(agent.settings, "envs", 1))
    if planned and further > 0:
        again = {**_given_again(agent, name), **own, "steps": str(further)}
        lines = [
            command("train", name(task), {**flags, "out": _OUT}),
            command("resume", _OUT, again),
        ]
    else:
        lines = [command("train", name(task), flags)]
        if further and not agent.stopped:
            notes.append(
                f"This run stands at step {agent.steps:,}, and the command ends elsewhere."
            )
    if agent.eval_task is not task and agent.eval_task.description.arguments:
        notes.append("The evaluation task had arguments, which only Python can give.")
    meanings = {
        "FILE.py": "the file with your code",
        VALUE: "a secret, an object or a large array",
        " RUN": "the run that this one started from",
    }
    notes += [
        f"{word.strip()} stands for {meaning}."
        for word, meaning in meanings.items()
        if word in lines[0]
    ]
    return lines, list(dict.fromkeys(notes))


def _given_again(agent: AnyAgent, name: Callable[[Task], str]) -> Flags:
    """What a run can't keep of its tasks."""
    task, second = agent.task, agent.eval_task
    unkept = second.description.needs_naming or second.description.withheld
    return {
        "task": name(task) if task.description.needs_naming or isinstance(task, LogTask) else None,
        "task_arg": dict.fromkeys(task.description.withheld, VALUE),
        "eval_task": name(second) if second is not task and unkept else None,
    }


def _on_this_machine(word: str) -> str:
    return redact(relative(word))


def _word(value: object) -> str:
    if isinstance(value, tuple | list) and len(value) > _LONGEST_LIST:
        return VALUE
    text = to_text(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    return text if isinstance(value, str) or not isinstance(from_text(text), str) else VALUE


def _rounded_up(steps: int, envs: int) -> int:
    """Training ends at a multiple of the number of environments."""
    return -(-steps // envs) * envs
