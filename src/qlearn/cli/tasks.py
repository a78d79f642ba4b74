"""The commands solve and tasks."""

import argparse
from typing import Any

import gymnasium as gym

import qlearn
from qlearn.agent.settings import from_text
from qlearn.cli import parsing
from qlearn.cli.output import Output
from qlearn.tasks.builtin import BUILTINS
from qlearn.tasks.task import Task

# Gymnasium's own tasks that have discrete actions.
_GYMNASIUM = {
    "FrozenLake-v1": "Cross slippery ice; the model is known",
    "FrozenLake8x8-v1": "The same, larger",
    "CliffWalking-v1": "Walk along a cliff; the model is known",
    "CliffWalkingSlippery-v1": "The same, slippery",
    "Taxi-v4": "Fetch a passenger; the model is known",
    "Blackjack-v1": "Cards; a table, stepped for real",
    "CartPole-v1": "Balance a pole; compiled",
    "Acrobot-v1": "Swing up a double pendulum; compiled",
    "MountainCar-v0": "Rock out of a valley; compiled",
    "LunarLander-v3": "Land a spacecraft; needs the box2d extra",
}
_OTHERS = {
    "ALE/Pong-v5, ...": "Atari games; need the atari extra",
    "my-maze.txt": "A maze of your own, drawn with A G F H L # and .",
    "my_env.py:MyEnv": "A Gymnasium environment of your own; any registered id works too",
}


def add_commands(commands: Any) -> None:
    solving = parsing.command(commands, "solve", solve)
    parsing.add_task(solving)
    solving.add_argument("--gamma", type=from_text, metavar="X", help="As in training by default.")
    parsing.command(commands, "tasks", tasks)


def solve(given: argparse.Namespace, output: Output) -> None:
    """Compute the exact optimum of a task whose model is known."""
    from qlearn.views import terminal

    task = Task.open(given.task, parsing.task_args(given))
    solution = qlearn.solve(task, given.gamma)
    found: dict[str, Any] = {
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
        lines.append(("Best route", terminal.describe_route(route)))
        lines += [("", note) for note in terminal.maze_notes(maze, route)]
        if not output.as_json and terminal.can_draw(maze, output.console.width):
            output.console.print(terminal.maze_picture(maze, solution.policy, route))
    output.result(found, lines)


def tasks(given: argparse.Namespace, output: Output) -> None:
    """List tasks to learn."""
    known = {name: builtin.about for name, builtin in BUILTINS.items()}
    known |= {name: about for name, about in _GYMNASIUM.items() if name in gym.registry}
    output.result({"tasks": known}, (known | _OTHERS).items())
