"""What went wrong in a run, in plain words."""

import math
from typing import Any

import numpy as np

from qlearn.agent import evaluation
from qlearn.agent.agent import Agent
from qlearn.errors import QlearnError
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding
from qlearn.views.grids.grid import reachable
from qlearn.views.learning.curves import column
from qlearn.views.learning.scores import Verdict

_MORE_STEPS = "Take it further with qlearn resume and --steps."


def diagnose(agent: Agent, verdict: Verdict) -> list[Finding]:
    if not agent.steps:
        return [Finding("Nothing has been learned yet.", "The agent has taken no step.")]
    found = [_no_signal(agent), _diverged(agent, verdict)]
    if not _is_optimal(verdict):
        found += [_still_rising(agent), _like_random(verdict)]
    return [finding for finding in [*found, _unvisited(agent)] if finding]


def _is_optimal(verdict: Verdict) -> bool:
    exact = verdict.exact
    return exact is not None and math.isclose(
        exact.policy_value, exact.optimum.start_value, rel_tol=2e-3
    )


def _no_signal(agent: Agent) -> Finding | None:
    mend = "Explore for longer, or reward progress toward the goal."
    if column(agent, "largest_reward").y[-1:] == [0]:
        text = f"Every step paid 0, so there was nothing to learn from. {mend}"
        return Finding("No reward was ever seen.", text)
    returns = column(agent, "train_return").y
    if len(returns) >= 3 and len({*returns, *column(agent, "score").y}) == 1:
        text = f"All returned {number(returns[0])}, so the goal was probably never reached. {mend}"
        return Finding("Every episode scored the same.", text)
    return None


def _diverged(agent: Agent, verdict: Verdict) -> Finding | None:
    gamma = agent.settings.gamma
    horizon = 1 / (1 - gamma) if gamma < 1 else evaluation.CAP
    possible = horizon * max(column(agent, "largest_reward").y, default=0)
    sizes = column(agent, "predicted").y[-1:] + column(agent, "error").y[-1:]
    sizes += [verdict.score.predicted] if verdict.score else []
    wild = [abs(size) for size in sizes if not abs(size) <= 3 * possible]
    if not (possible and wild):
        return None
    return Finding(
        "The values diverged.",
        f"Predictions or their errors reached {number(max(wild))} in size, and the rewards seen "
        f"could add up to {number(possible)} at most. Lower learning_rate or gamma.",
    )


def _still_rising(agent: Agent) -> Finding | None:
    names = ["score", "policy_value"]
    late = [row.get("epsilon", 0) for row in agent.metrics if row["steps"] > agent.steps / 2]
    if late and late[0] - late[-1] < 0.02:  # or exploring less would pass for learning
        names.append("train_return")
    lines = [line for name in names if (line := column(agent, name)).x]
    if agent.stopped == "solved" or not lines:
        return None
    share, y = np.array(lines[0].x) / agent.steps, np.array(lines[0].y)
    before, last = y[(share > 0.5) & (share <= 0.75)], y[share > 0.75]
    if not (before.size and last.size):
        return None
    # Differences between neighbours measure the noise, and not the trend.
    noise = np.diff(y[share > 0.5]).std() * math.sqrt((1 / before.size + 1 / last.size) / 2)
    if last.mean() - before.mean() <= max(2 * noise, 0.05 * (y.max() - y.min())):
        return None
    return Finding(
        "The score was still rising.",
        f"It averaged {number(last.mean())} in the last quarter of the run, and "
        f"{number(before.mean())} in the quarter before. {_MORE_STEPS}",
    )


def _like_random(verdict: Verdict) -> Finding | None:
    if not (verdict.score and verdict.random) or verdict.score.interval[0] > verdict.random.mean:
        return None
    text = f"Random actions score {number(verdict.random.mean)}. {_MORE_STEPS}"
    return Finding("This is not clearly better than random play.", text)


def visits(agent: Any) -> np.ndarray | None:
    """A table's visits, which a saved run holds only in its checkpoint."""
    if agent.algo != "q" or not agent.steps:
        return None
    try:
        agent.prepare()
    except QlearnError:
        return None
    return agent.table.visits


def _unvisited(agent: Any) -> Finding | None:
    counts = visits(agent)
    if counts is None:
        return None
    model = agent.task.model
    # With no model, only a visit shows that a state can occur at all.
    states = reachable(model) if model else counts.sum(axis=1) > 0
    pairs = counts[states[:, None] & (agent.q_table > -np.inf)]
    untried = int((pairs == 0).sum())
    if untried <= 0.2 * len(pairs):
        return None
    which = "can occur" if model else "were seen"
    return Finding(
        "Much of the table was never visited.",
        f"Of the {len(pairs):,} legal actions in states that {which}, {untried:,} were never "
        "tried, so their values are still zero. "
        + ("Use fewer bins, or more steps." if agent.settings.bins else _MORE_STEPS),
    )
