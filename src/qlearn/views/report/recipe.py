"""The commands that repeat a run."""

import shlex

from qlearn.agent.agent import Agent
from qlearn.agent.loop import round_up
from qlearn.agent.settings import to_text
from qlearn.tasks.task import Task

_OUT = "runs/again"


def recipe(agent: Agent) -> tuple[list[str], list[str]]:
    """The commands, and notes on what they need."""
    notes: list[str] = []
    task, planned = agent.task, agent.settings.steps
    name = _task_word(task, notes)
    again = []
    for key, value in task.description.arguments.items():
        again += ["--task-arg", f"{key}={to_text(value)}"]
    own = []
    if agent.eval_task is not task:
        own += ["--eval-task", _task_word(agent.eval_task, notes)]
    design = getattr(agent, "design", None)
    if design and design.shape.encoder:
        own += ["--encoder", "FILE.py:NAME"]
        notes.append("FILE.py:NAME stands for your encoder.")
    train = ["qlearn", "train", name, *again, *own, "--algo", agent.algo]
    for key, value in (agent.given | ({"steps": planned} if planned else {})).items():
        train += ["--" + key.replace("_", "-"), to_text(value)]
    commands = [train]
    # Training ends at a multiple of `envs`, which is a table's 1.
    further = agent.steps - round_up(planned or 0, getattr(agent.settings, "envs", 1))
    if planned and further > 0:
        train += ["--out", _OUT]
        named = ["--task", name, *again] if task.is_own else []
        commands.append(["qlearn", "resume", _OUT, *named, *own, "--steps", str(further)])
    elif further and not agent.stopped:
        notes.append(f"This run stands at step {agent.steps:,}, and the command ends elsewhere.")
    return [shlex.join(words) for words in commands], notes


def _task_word(task: Task, notes: list[str]) -> str:
    if task.description.kind == "maze" and task.name == "maze":  # made in Python, not the built-in
        notes.append("Save the maze as maze.txt first.")
        return "maze.txt"
    if task.is_own and ".py:" not in task.name:
        notes.append("FILE.py stands for the file that defines your task.")
        return f"FILE.py:{task.name}"
    return task.name
