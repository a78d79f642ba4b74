"""The commands train, resume, eval and recipe."""

import argparse
from pathlib import Path

from qlearn import learners
from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.interrupts import Interrupted
from qlearn.agent.recipe import Recipe
from qlearn.agent.runs.run import DESCRIPTION, RunDescription, RunFolder, new_folder
from qlearn.agent.settings import from_text
from qlearn.agent.training.log import LogTask
from qlearn.algorithms import algorithm
from qlearn.cli import logs, parsing, rules, training
from qlearn.cli.output import Output
from qlearn.errors import QlearnError
from qlearn.summary import summarise


def add_commands(commands: parsing.Commands) -> None:
    starting = parsing.command(commands, "train", train)
    starting.add_argument("--out", metavar="DIR", help="By default, a new folder under runs/.")
    training.add_flags(starting)

    resuming = parsing.command(commands, "resume", resume)
    parsing.add_run(resuming)
    resuming.add_argument("--steps", type=from_text, metavar="N", help="Go this much further.")
    for parser in (starting, resuming):
        parser.add_argument("--ray", metavar="ADDRESS", help="Simulate on this Ray cluster.")
        parser.add_argument("--tensorboard", action="store_true", help="Log to RUN/tensorboard.")

    evaluating = parsing.command(commands, "eval", evaluate)
    parsing.add_run(evaluating)
    evaluating.add_argument(
        "--episodes", type=from_text, metavar="N", help="By default, as many as the interval needs."
    )
    evaluating.add_argument("--seed", type=from_text, metavar="S", help="Picks the episodes.")

    training.add_flags(parsing.command(commands, "recipe", recipe))


def train(given: argparse.Namespace, output: Output) -> None:
    """Learn a task, save the run, and show the result."""
    agent = learners.create(logs.open_task(given), ray=given.ray, **training.keywords(given))
    with agent:
        agent.prepare()  # whatever it refuses leaves no folder behind
        run = str(Path(given.out or new_folder(agent.task.name)))
        _learn(agent, None, run, given)
        _show(agent, run, output)


def resume(given: argparse.Namespace, output: Output) -> None:
    """Finish a stopped run, or take a run further."""
    with parsing.open_run(given) as agent:
        if given.ray:
            agent.use_cluster(given.ray)
        _learn(agent, given.steps, given.run, given)
        _show(agent, given.run, output)


def evaluate(given: argparse.Namespace, output: Output) -> None:
    """Score a run on fresh episodes."""
    with parsing.open_run(given) as agent:
        _show(agent, given.run, output, episodes=given.episodes, seed=given.seed)


def recipe(given: argparse.Namespace, output: Output) -> None:
    """Show each setting of a task or a run, with its origin and its reason."""
    keywords = training.keywords(given)
    if Path(given.task, DESCRIPTION).is_file():
        if any(value not in (None, {}) for value in keywords.values()):
            raise QlearnError("A run keeps its recipe. Name a task to try other settings.")
        rows = _saved_recipe(given.task)
    else:
        rows = learners.recipe_for(logs.open_task(given), **keywords)
    if output.as_json:
        output.json({"recipe": [row._asdict() for row in rows]})
    else:
        print(rows, file=output.file)


def _saved_recipe(run: str) -> Recipe:
    """This needs none of the user's own code, as opening the run might."""
    stored = RunFolder(run).read()
    saved = RunDescription.from_json(stored.description)
    if step := stored.position.get("facts_at"):
        progress.tell(f"This recipe is provisional until step {step:,}.", always=True)
    settings = algorithm(saved.algo).settings.restored(saved.settings)
    return Recipe.restored({"algo": saved.algo} | vars(settings), saved.given, saved.recipe)


def _learn(agent: AnyAgent, steps: int | None, run: str, given: argparse.Namespace) -> None:
    try:
        learners.learn(agent, steps, out=run, tensorboard=given.tensorboard)
    except Interrupted:
        from qlearn.views import commands

        typed = rules.typed(given) | (
            {"task": given.task} if isinstance(agent.task, LogTask) else {}
        )
        line = commands.resume(agent, run, typed, tensorboard=given.tensorboard, ray=given.ray)
        fill = f", with each {commands.VALUE} filled in" * bool(agent.task.description.withheld)
        message = f"Stopped and saved at step {agent.steps:,}. To carry on{fill}:\n{line}"
        progress.tell(message, always=True)
        raise


def _show(
    agent: AnyAgent,
    run: str,
    output: Output,
    episodes: int | None = None,
    seed: int | None = None,
) -> None:
    from qlearn.views import terminal
    from qlearn.views.learning import scores

    if isinstance(agent.task, LogTask):
        from qlearn.logs.summary import LogSummary
        from qlearn.views.report import log

        estimated = LogSummary.of(agent)
        lines = [*terminal.opening_lines(agent), *log.result_lines(estimated), ("Run", run)]
        output.result({"run": run} | estimated.as_json(), lines)
        return
    summary = summarise(agent, episodes, seed)
    found = {"run": run} | summary.as_json()
    lines = [terminal.verdict_line(summary), *terminal.opening_lines(agent)]
    lines += [*terminal.result_lines(summary), ("Run", run)]
    if summary.exact:
        if summary.exact.route:
            found["first_right"] = scores.first_right(summary)
        lines += output.policy(summary.agent.eval_task, summary.exact.policy)
    output.result(found, lines)
