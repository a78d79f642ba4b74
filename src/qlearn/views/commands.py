"""The commands that qlearn prints: to carry on with a run, to train a winner, to repeat a run."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.settings import from_text, to_text
from qlearn.agent.training.log import LogTask
from qlearn.pages.commands import Flags, command
from qlearn.pages.paths import relative, without_folders
from qlearn.tasks.description import split_arguments
from qlearn.tasks.secrets import redact
from qlearn.tasks.task import Task

if TYPE_CHECKING:
    from qlearn.logs.task import Logged

VALUE = "VALUE"  # stands for a secret, an object or a large array
_OUT, _MAZE, _LOG = "runs/again", "maze.txt", "log.csv"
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
    task, second, settings = agent.task, agent.eval_task, agent.settings
    if not (task.has_environment or isinstance(task, LogTask)):
        return [], ["It learned in a loop of your own, which no command repeats."]
    log = cast("Logged", task).record if isinstance(task, LogTask) else None
    roles, cost = (log.roles, log.cost) if log else ({}, ())
    arguments = {key: _word(value) for key, value in task.description.arguments.items()}
    shown = {key: without_folders(word) for key, word in arguments.items()}
    own = {rule: _in_a_file(called) for rule, called in agent.recorded_rules.items()}
    own |= {each.role: "FILE.py:NAME" for each in (agent.opponent, agent.baseline) if each}
    # A run that went past its planned length did so with its schedules at their ends.
    further = agent.steps - _rounded_up(settings.steps or 0, getattr(settings, "envs", 1))
    resumes = bool(settings.steps) and further > 0
    demonstrated = agent.position.demonstrated
    asks = bool(settings.imitation_steps) and not demonstrated
    flags: Flags = {
        **{role: ",".join(columns) for role, columns in roles.items() if columns},
        "cost": {str(action): str(amount) for action, amount in cost},
        "task_arg": shown | dict.fromkeys(task.description.withheld, VALUE),
        "eval_task": None if second is task else _on_any_machine(second),
        "start_from": "RUN" if agent.position.warm_start else "FILE.py:NAME" if asks else None,
        "demonstrations": _LOG if demonstrated else None,
        **own,
        # To name a learner that was chosen would change the first steps, or a log's trials.
        "algo": None if agent.recipe["algo"].origin == "chosen" else agent.algo,
        **{key: _word(value) for key, value in agent.given.items()},
        "steps": str(settings.steps) if settings.steps else None,
        "out": _OUT if resumes else None,
    }
    lines = [command("train", _on_any_machine(task), flags)]
    if resumes:
        again = {**_given_again(agent, _on_any_machine), **own, "steps": str(further)}
        lines.append(command("resume", _OUT, again))
    notes = {
        "Save the maze as maze.txt first.": _on_any_machine(task) == _MAZE != task.name,
        "Paths are shown without their folders.": shown != arguments,
        f"Save the log as {_LOG} first.": _on_any_machine(task) == _LOG != task.name,
        f"{_LOG} stands for the demonstrations. Name their columns too.": demonstrated,
        "FILE.py stands for the file with your code.": "FILE.py" in lines[0],
        "NAME stands for a function or class in it.": "FILE.py:NAME" in lines[0],
        "It learned in several calls, whose schedules these commands don't repeat.": (
            agent.position.open_schedule
        ),
        "It learned in one short call, whose random episodes differ from the command's.": (
            agent.recipe["steps"].origin == "chosen"
            and 0 < agent.steps < agent.position.facts_at
            and vars(settings).get("limits")
        ),
        f"{VALUE} stands for a secret, an object or a large array.": VALUE in lines[0],
        "RUN stands for the run that this one started from.": agent.position.warm_start,
        "The evaluation task had arguments, which only Python can give.": (
            second is not task
            and second.description.arguments
            and second.description.kind != "atari"
        ),
        f"This run stands at step {agent.steps:,}, and the command ends elsewhere.": (
            further and not (resumes or agent.stopped or settings.episodes)
        ),
    }
    return lines, [note for note, applies in notes.items() if applies]


def _given_again(agent: AnyAgent, name: Callable[[Task], str]) -> Flags:
    """What a run can't keep of its tasks."""
    task, second = agent.task, agent.eval_task
    unkept = second.description.needs_naming or second.description.withheld
    return {
        "task": name(task) if task.description.needs_naming or isinstance(task, LogTask) else None,
        "task_arg": dict.fromkeys(task.description.withheld, VALUE),
        "eval_task": name(second) if second is not task and unkept else None,
    }


def _on_any_machine(task: Task) -> str:
    kind = task.description.kind
    if kind == "maze" and task.name in ("maze", "model"):  # made in Python
        return _MAZE
    if kind == "log" and task.name == "the log":
        return _LOG
    # A name with a colon already says which file or module it is from.
    return _in_a_file(task.name) if kind == "own" and ":" not in task.name else task.name


def _in_a_file(name: str) -> str:
    return f"FILE.py:{name if name.isidentifier() else 'NAME'}"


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
