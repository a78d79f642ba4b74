"""The charts of a run's metrics."""

import math

from qlearn.agent.agent import Agent
from qlearn.pages.charts import Chart, Line
from qlearn.pages.numbers import number
from qlearn.views.learning.scores import Verdict

_EXACT = "Earned, computed exactly"


def column(agent: Agent, name: str, label: str = "") -> Line:
    rows = [row for row in agent.metrics if name in row]
    return Line(label, [row["steps"] for row in rows], [row[name] for row in rows])


def curves(agent: Agent, verdict: Verdict) -> list[Chart]:
    """The learning curve first. A chart whose measurements weren't taken is left out."""
    # A table learns most in its first steps, which a linear axis would hide.
    log_x = agent.algo == "q"

    def lines(**labels: str) -> list[Line]:
        return [line for pair in labels.items() if (line := column(agent, *pair)).x]

    scores, values = {}, {}
    if verdict.exact:
        scores["Optimal play"] = verdict.exact.optimal_score.mean
        values["Optimum"] = verdict.exact.optimum.start_value
    if verdict.random:
        scores["Random play"] = verdict.random.mean
    floor = _floor(agent, verdict)
    clipped = ""
    if floor > -math.inf:
        clipped = f" A policy that circles is worth far less, and is drawn at {number(floor)}."

    if verdict.score and column(agent, "earned").x and not verdict.score.terminated.all():
        caveat = " Here episodes also stop at a time limit, which a prediction looks past."
    else:
        caveat = clipped

    played = lines(score="Evaluation", train_return="Training, with exploration")
    if played:
        note = "The mean return of an episode, as learning went on."
        learning = Chart("Learning curve", "Return", played, scores, note, log_x=log_x)
    else:
        note = "What the policy of the moment was worth, from the task's model." + clipped
        exact = lines(policy_value="The policy's value")
        learning = Chart(
            "Learning curve", "Discounted return", exact, values, note, log_x=log_x, floor=floor
        )
    charts = [
        learning,
        Chart(
            "Predicted and earned",
            "Discounted return",
            lines(predicted="Predicted") + (lines(earned="Earned") or lines(policy_value=_EXACT)),
            note="From the start of an episode. A prediction above what is earned is "
            "overestimation." + caveat,
            log_x=log_x,
            floor=floor,
        ),
        Chart(
            "Exploration",
            "Epsilon",
            lines(epsilon="Epsilon"),
            note="The share of steps that took a random action.",
            log_x=log_x,
        ),
        Chart(
            "Error",
            "Mean size of the error",
            lines(error="Target minus prediction"),
            note="Chance in the task keeps it above zero. Growth without end means divergence.",
            log_x=log_x,
        ),
    ]
    return [chart for chart in charts if chart.lines]


def _floor(agent: Agent, verdict: Verdict) -> float:
    """With gamma near 1, a policy that circles is worth so little that it flattens the rest."""
    exact = column(agent, "policy_value").y
    if not exact:
        return -math.inf
    sane = [max(exact), *column(agent, "predicted").y]
    sane += [verdict.exact.optimum.start_value] if verdict.exact else []
    size = max(*map(abs, sane), agent.metrics[-1].get("largest_reward", 0))
    return min(sane) - size if min(exact) < min(sane) - 20 * size else -math.inf
