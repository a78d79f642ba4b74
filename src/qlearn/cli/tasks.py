"""The commands solve and tasks."""

import argparse

import numpy as np

from qlearn.agent.settings import from_text
from qlearn.cli import parsing
from qlearn.cli.output import Output
from qlearn.tasks import registry
from qlearn.tasks.model_file import ModelFile
from qlearn.tasks.task import Task

_OTHERS = {
    "ALE/Pong-v5, ...": "Atari games; need the atari extra",
    "my-maze.txt": "A maze of your own, drawn with A G F H L # and .",
    "my-model.csv": "A table of from, action, to, probability and reward",
    "my_env.py:MyEnv": "A Gymnasium environment of your own; any registered id works too",
}


def add_commands(commands: parsing.Commands) -> None:
    solving = parsing.command(commands, "solve", solve)
    parsing.add_task(solving)
    solving.add_argument("--gamma", type=from_text, metavar="X", help="As in training by default.")
    parsing.command(commands, "tasks", tasks)


def solve(given: argparse.Namespace, output: Output) -> None:
    """Compute the exact optimum of a task whose model is known."""
    from qlearn.tabular import solver
    from qlearn.views.learning import scores

    task = Task.open(given.task, parsing.task_args(given))
    solution = solver.solve(task, given.gamma)
    found: dict[str, object] = {
        "task": task.name,
        "gamma": solution.gamma,
        "optimal_value": solution.start_value,
        "start_value": solution.start_value,
        "policy": solution.policy.tolist(),
        "values": solution.values.tolist(),
    }
    lines = [
        ("Task", f"{task.name}: {len(solution.q):,} states, {task.actions.count:,} actions"),
        ("Optimal value", f"{solution.start_value:.6g}, discounted by {solution.gamma:.12g}"),
    ]
    if maze := task.maze:
        route = maze.route(solution.policy)
        found |= {"route": route.tiles, "points": route.points, "ends_on": route.ends_on}
        lines.append(("Best route", scores.describe_route(maze, route)))
        lines += [("", note) for note in scores.maze_notes(maze, route)]
    if isinstance(env := task.env.unwrapped, ModelFile):
        found["state_names"] = env.state_names
        acting = np.flatnonzero(env.model.legal.any(axis=1))
        for state in acting[:50]:
            best, value = task.action_names[solution.policy[state]], solution.values[state]
            lines.append((f"State {state}", f"{env.state_names[state]}: {best}, worth {value:.6g}"))
        # A misspelled state has no row, and shows here.
        if ends := [env.state_names[x] for x in np.setdiff1d(env.model.next_states, acting)]:
            lines.append(("Terminal", f"{', '.join(ends):.400}"))
    output.result(found, [*lines, *output.policy(task, solution.policy)])


def tasks(given: argparse.Namespace, output: Output) -> None:
    """List tasks to learn."""
    known = registry.listing()
    output.result({"tasks": known}, (known | _OTHERS).items())
