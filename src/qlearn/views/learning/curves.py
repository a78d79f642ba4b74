"""The charts of one run."""

import dataclasses
import math

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.training.log import LogTask
from qlearn.pages.charts import Chart, Line, floor_under
from qlearn.pages.numbers import number
from qlearn.summary import Summary
from qlearn.views.learning.scores import baseline_label
from qlearn.views.play import episode

_STARTS = 30  # at which the return's distribution is predicted


def column(agent: AnyAgent, name: str, label: str = "") -> Line:
    rows = [row for row in agent.metrics if name in row]
    return Line(label, [row["steps"] for row in rows], [row[name] for row in rows])


def charts(agent: AnyAgent, summary: Summary | None) -> list[Chart]:
    """The learning curve first. A chart whose measurements weren't taken is left out."""
    log_x = agent.tabular  # a table learns most in its first steps, which a linear axis would hide

    on_log = isinstance(agent.task, LogTask)

    def lines(**labels: str) -> list[Line]:
        return [line for pair in labels.items() if len((line := column(agent, *pair)).x)]

    scores, values = {}, {}
    if summary and summary.exact:
        scores["Optimal play"] = summary.exact.optimal_score.mean
        values["Optimum"] = summary.exact.optimum.start_value
    # Self-play's returns say nothing of how the agent does against another player.
    if summary and (lines(score="") or not agent.task.game):
        scores[baseline_label(summary.score)] = summary.score.baseline.mean
    exact = lines(policy_value="The policy's value")
    usual = [*(max(line.y) for line in exact), *column(agent, "predicted").y, *values.values()]
    floor = floor_under(exact, usual)
    clipped = ""
    if floor > -math.inf:
        clipped = f" A policy that circles is worth far less, and is drawn at {number(floor)}."
    caveat = clipped
    if summary and lines(earned="") and not summary.score.terminated.all():
        caveat = " Here episodes also stop at a time limit, which a prediction looks past."
    if agent.task.game:
        caveat = " A prediction assumes an opponent as good as the agent."

    training = (
        "Self-play, for the first player" if agent.task.game else "Training, with exploration"
    )
    if played := lines(
        score="Held-out estimate" if on_log else "Evaluation", train_return=training
    ):
        note = "The mean return of an episode, as learning went on."
        note += " Self-play doesn't show the agent's strength." * agent.task.game
        marks = {f"Kept: step {at[0]:,}": at} if (at := kept(agent)) else {}
        note += " The policy that acts, and whose score is above, is the kept one." * bool(marks)
        learning = Chart("Learning curve", "Return", played, scores, note, log_x=log_x, marks=marks)
    else:
        note = "What the policy of the moment was worth, from the task's model." + clipped
        learning = Chart(
            "Learning curve", "Discounted return", exact, values, note, log_x=log_x, floor=floor
        )
    actual = lines(earned="Actual") or lines(policy_value="Actual, computed exactly")
    found = [
        learning,
        Chart(
            "Predicted and actual return",
            "Discounted return",
            lines(predicted="Predicted") + actual,
            note="From the start of an episode. A prediction above the actual return is "
            "overestimation." + caveat,
            log_x=log_x,
            floor=floor,
        ),
        Chart(
            "Exploration",
            "Epsilon",
            lines(epsilon="Epsilon"),
            note="The probability that a step takes a random action.",
            log_x=log_x,
        ),
        Chart(
            "TD error",
            "Mean size of the TD error",
            lines(error="Target minus prediction"),
            note="A stochastic task keeps it above zero. Growth without end means divergence.",
            log_x=log_x,
        ),
    ]
    if summary and (getattr(agent.settings, "quantiles", None) or 1) > 1:
        found.append(_distribution(agent, summary))
    if on_log:
        found = [dataclasses.replace(chart, x_label="Updates") for chart in found]
    return [chart for chart in found if chart.lines]


def _distribution(agent: AnyAgent, summary: Summary) -> Chart:
    def line(label: str, returns: np.ndarray) -> Line:
        return Line(label, (np.arange(returns.size) + 0.5) / returns.size, np.sort(returns, None))

    predicted = episode.first_quantiles(agent, 1 if summary.score.identical else _STARTS)
    return Chart(
        "The return's distribution",
        "Discounted return",
        [line("Predicted", predicted), line("Actual", summary.score.discounted_returns)],
        note="From the start of an episode: the predicted quantiles, and the sorted returns of the "
        "evaluation. The left end shows the worst that is likely to happen.",
        x_label="Share of episodes with a lower return",
    )


def kept(agent: AnyAgent) -> tuple[float, float] | None:
    """The step and the score of the policy that acts, where that is not the latest one."""
    steps, scores = column(agent, "kept_step").y, column(agent, "score")
    if not len(steps) or steps[-1] not in scores.x[:-1]:
        return None
    return int(steps[-1]), scores.y[list(scores.x).index(steps[-1])]
