"""The commands train, resume and eval."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from qlearn import learners
from qlearn.agent.agent import Agent
from qlearn.agent.interrupts import Interrupted
from qlearn.agent.run import new_folder
from qlearn.agent.settings import from_text
from qlearn.cli import parsing
from qlearn.cli.output import Output
from qlearn.summary import summarise


def add_commands(commands: Any) -> None:
    training = parsing.command(commands, "train", train)
    parsing.add_task(training)
    training.add_argument("--out", metavar="DIR", help="By default, a new folder under runs/.")
    parsing.add_encoder(training)
    parsing.add_settings(training)

    resuming = parsing.command(commands, "resume", resume)
    parsing.add_run(resuming)
    resuming.add_argument("--steps", type=from_text, metavar="N", help="Go this much further.")
    for parser in (training, resuming):
        parser.add_argument("--eval-task", metavar="TASK", help="Evaluate on this task instead.")
        parser.add_argument("--tensorboard", action="store_true", help="Log to RUN/tensorboard.")

    evaluating = parsing.command(commands, "eval", evaluate)
    parsing.add_run(evaluating)
    evaluating.add_argument("--episodes", type=from_text, default=100, metavar="N")
    evaluating.add_argument("--seed", type=from_text, metavar="S", help="Picks the episodes.")


def train(given: argparse.Namespace, output: Output) -> None:
    """Learn a task, save the run, and show the result."""
    agent, reason = learners.create(
        given.task,
        given.algo,
        task_args=parsing.task_args(given),
        eval_task=given.eval_task,
        encoder=parsing.encoder(given),
        **parsing.settings(given),
    )
    agent.prepare()  # whatever it refuses leaves no folder behind
    run = Path(given.out or new_folder(given.task))
    _learn(agent, None, run, given)
    _show(agent, run, output, reason=reason)


def resume(given: argparse.Namespace, output: Output) -> None:
    """Finish a stopped run, or take a run further."""
    agent = parsing.open_run(given)
    _learn(agent, given.steps, Path(given.run), given)
    _show(agent, Path(given.run), output)


def evaluate(given: argparse.Namespace, output: Output) -> None:
    """Score a run on fresh episodes."""
    _show(parsing.open_run(given), Path(given.run), output, given.episodes, given.seed)


def _learn(agent: Agent, steps: int | None, run: Path, given: argparse.Namespace) -> None:
    try:
        learners.learn(agent, steps, out=run, tensorboard=given.tensorboard)
    except Interrupted:
        words = ["qlearn", "resume", str(run)]
        if agent.task.is_own:
            words += ["--task", given.task]
            words += [word for pair in given.task_arg for word in ("--task-arg", pair)]
        words += ["--eval-task", given.eval_task] if given.eval_task else []
        words += ["--encoder", given.encoder] if given.encoder else []
        words += ["--tensorboard"] * given.tensorboard
        print(
            f"Stopped and saved at step {agent.steps:,}. To carry on:\n{shlex.join(words)}",
            file=sys.stderr,
        )
        raise


def _show(
    agent: Agent,
    run: Path,
    output: Output,
    episodes: int = 100,
    seed: int | None = None,
    reason: str | None = None,
) -> None:
    summary = summarise(agent, episodes, seed)
    if output.as_json:
        output.json({"run": str(run)} | summary.as_json())
        return
    from qlearn.views import terminal

    maze, exact = agent.eval_task.maze, summary.exact
    lines = [*terminal.result_lines(summary, reason), ("Run", str(run))]
    if maze and exact and exact.route:
        if terminal.can_draw(maze, output.console.width if output.console.is_terminal else 300):
            output.console.print(terminal.maze_picture(maze, exact.policy, exact.route))
        else:
            lines.append(
                ("", f"Too large to draw here; see: qlearn report {shlex.quote(str(run))}")
            )
    output.lines(lines)
