"""What went wrong in a run, in plain words."""

import math

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import CAP
from qlearn.errors import QlearnError
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding
from qlearn.summary import Summary
from qlearn.views.learning import scores
from qlearn.views.learning.curves import column, kept
from qlearn.views.report import tables

_MORE_STEPS = "Take it further with qlearn resume and --steps."


def diagnose(agent: AnyAgent, summary: Summary | None) -> list[Finding]:
    if not agent.steps:
        return [Finding("Nothing has been learned yet.", "The agent has taken no step.")]
    found = [_diverged(agent, summary) or (summary and _far_off(summary))]
    if not (summary and summary.score.verdict == "better"):
        found.insert(0, _no_signal(agent))
    if not (summary and scores.is_optimal(summary)):
        found += [_still_rising(agent), summary and _like_random(summary)]
    return [finding for finding in [*found, _collapsed(agent), _unvisited(agent)] if finding]


def _no_signal(agent: AnyAgent) -> Finding | None:
    fix = "Explore for longer, or reward progress toward the goal."
    if list(column(agent, "largest_reward").y[-1:]) == [0]:
        text = f"Every step paid 0, so there was nothing to learn from. {fix}"
        return Finding("No reward was ever seen.", text)
    returns = column(agent, "train_return").y
    if len(returns) >= 3 and len({*returns, *column(agent, "score").y}) == 1:
        text = f"All returned {number(returns[0])}, so the goal was probably never reached. {fix}"
        return Finding("Every episode scored the same.", text)
    return None


def _horizon(agent: AnyAgent) -> float:
    gamma = agent.settings.gamma
    return 1 / (1 - gamma) if gamma < 1 else CAP


def _diverged(agent: AnyAgent, summary: Summary | None) -> Finding | None:
    """Beyond what any policy could get, and beyond the values that learning began with."""
    possible = _horizon(agent) * max(column(agent, "largest_reward").y, default=0)
    initial = np.abs(getattr(agent.settings, "initial_q", None) or 0).max()
    sizes = [*column(agent, "predicted").y[-1:], *column(agent, "error").y[-1:]]
    sizes += [summary.score.predicted] if summary else []
    wild = [abs(size) for size in sizes if not abs(size) <= 3 * max(possible, initial)]
    if not (possible and wild):
        return None
    return Finding(
        "The values diverged.",
        f"Predictions or TD errors reached {number(max(wild))} in size, and the rewards so far "
        f"could add up to {number(possible)} at most. Lower learning_rate or gamma.",
    )


def _far_off(summary: Summary) -> Finding | None:
    """Held against the policy's own returns, so that a penalty that it avoids hides nothing."""
    score, horizon = summary.score, _horizon(summary.agent)
    # A prediction looks past a time limit, to the rewards that would have followed.
    past_limit = np.where(score.terminated, 1, np.maximum(horizon / score.lengths, 1))
    largest = float((np.abs(score.discounted_returns) * past_limit).max())
    if not largest or abs(score.predicted) <= 20 * largest:
        return None
    return Finding(
        "The values are far from the returns.",
        f"It predicts {number(score.predicted)} at the start of an episode, and gets a discounted "
        f"{number(score.discounted_return)}. Lower learning_rate, or learn for more steps.",
    )


def _still_rising(agent: AnyAgent) -> Finding | None:
    names = ["score", "policy_value"]
    late = [row.get("epsilon", 0) for row in agent.metrics if row["steps"] > agent.steps / 2]
    # Exploring less would pass for learning, and so would self-play that favours one seat.
    if late and late[0] - late[-1] < 0.02 and not agent.task.game:
        names.append("train_return")
    lines = [line for name in names if len((line := column(agent, name)).x)]
    if agent.stopped == "solved" or not lines:
        return None
    share, y = np.array(lines[0].x) / agent.steps, np.array(lines[0].y)
    before, last = y[(share > 0.5) & (share <= 0.75)], y[share > 0.75]
    if not (before.size and last.size and np.isfinite(y[share > 0.5]).all()):
        return None
    # Differences between neighbours measure the noise, and not the trend.
    noise = np.diff(y[share > 0.5]).std() * math.sqrt((1 / before.size + 1 / last.size) / 2)
    # The first quarter is left out, where one early disaster would dwarf all later progress.
    progress = last.mean() - min(np.quantile(y[share > 0.25], 0.15, method="lower"), before.mean())
    least = max(2 * noise, 0.1 * progress, 0.005 * abs(last.mean()))
    if last.mean() - before.mean() <= least:
        return None
    return Finding(
        "The score was still rising.",
        f"It averaged {number(last.mean())} in the last quarter of the run, and "
        f"{number(before.mean())} in the quarter before. {_MORE_STEPS}",
    )


def _collapsed(agent: AnyAgent) -> Finding | None:
    """The latest policy has lost over half of what the kept one had gained."""
    if not (at := kept(agent)):
        return None
    (step, score), line = at, column(agent, "score")
    before = [y for x, y in zip(line.x, line.y, strict=True) if x <= step]
    untrained = column(agent, "train_return").y[:1]  # the first evaluation may come long after
    if line.y[-1] >= (score + min(*(before if before[1:] else line.y), *untrained, score)) / 2:
        return None
    return Finding(
        "Learning collapsed.",
        f"Evaluations fell from {number(score)} at step {step:,} to {number(line.y[-1])} at the "
        f"end, so the policy of step {step:,} is the one that acts. Lower learning_rate.",
    )


def _like_random(summary: Summary) -> Finding | None:
    if not scores.is_like_random(summary):
        return None
    text = f"Random actions score {number(summary.score.baseline.mean)}. {_MORE_STEPS}"
    return Finding("This is no better than random play.", text)


def _unvisited(agent: AnyAgent) -> Finding | None:
    table = tables.table_of(agent)
    counts = None if table is None else table.visits
    if table is None or counts is None:
        return None
    from qlearn.tabular.rollouts import reachable

    try:
        model = agent.task.model
    except QlearnError:  # the user's own task, not given again
        model = None
    # With no model, only a visit shows that a state can occur at all.
    states = reachable(model) if model else counts.sum(axis=1) > 0
    pairs = counts[states[:, None] & (table.q_table > -np.inf)]
    untried = int((pairs == 0).sum())
    if untried <= 0.2 * len(pairs):
        return None
    return Finding(
        "Much of the table was never visited.",
        f"Of the {len(pairs):,} legal actions in states that {'can occur' if model else 'occurred'}"
        f", {untried:,} were never tried, so nothing was learned of them. "
        + ("Use fewer bins, or more steps." if table.settings.bins else _MORE_STEPS),
    )
