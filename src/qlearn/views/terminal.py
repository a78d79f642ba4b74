"""A run's result as labelled lines for a terminal."""

from qlearn.agent.agent import MEMORY, AnyAgent
from qlearn.summary import Summary
from qlearn.views.learning import scores


def opening_lines(agent: AnyAgent) -> list[tuple[str, str]]:
    algo = agent.recipe["algo"]
    learner = f"{agent.title} on {agent.task.name}" + f". {algo.reason}" * (algo.origin == "chosen")
    steps = f"{agent.steps:,}" + (f" ({agent.stopped})" if agent.stopped else "")
    return [
        ("Learner", learner),
        *[("Memory", MEMORY)] * agent.has_memory,
        ("Steps", steps + scores.steps_taken(agent)),
    ]


def verdict_line(summary: Summary) -> tuple[str, str]:
    return "Result", summary.score.comparison + " Try more steps." * scores.is_like_random(summary)


def result_lines(summary: Summary) -> list[tuple[str, str]]:
    agent, exact, lines = summary.agent, summary.exact, []
    if exact and exact.route and exact.best_route and (maze := agent.eval_task.maze):
        lines.append(("Route", scores.describe_route(maze, exact.route)))
        lines.append(("Best route", scores.describe_route(maze, exact.best_route)))
        lines += [("", note) for note in scores.route_notes(summary)]
    where = "" if agent.eval_task is agent.task else f", on {agent.eval_task.name}"
    lines.append(("Score", f"{summary.score.mean:.5g} ({summary.score.basis}){where}"))
    for label, value, note in scores.figures(summary.score):
        lines.append((label, f"{value}, {note}" if note else value))
    if exact:
        lines.append(("Optimal play", f"{exact.optimal_score.mean:.5g}"))
    lines.append((scores.baseline_label(summary.score), f"{summary.score.baseline.mean:.5g}"))
    if exact:
        values = f"{exact.policy_value:.6g} of an optimal {exact.optimum.start_value:.6g}"
        lines.append(("Exact value", f"{values}, discounted by {agent.settings.gamma:.12g}"))
    return lines + [("Note", note) for note in scores.notes(summary)]
