"""A score that is quick to get: a slow task is played for fewer episodes, or for none."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlearn.agent import evaluation
from qlearn.agent.agent import Agent
from qlearn.agent.evaluation import Evaluation
from qlearn.errors import QlearnError
from qlearn.summary import Exact, summarise
from qlearn.tasks.stepping import Stepper
from qlearn.views.play import episode

EPISODES = 100
SECONDS = 0.5  # for a trial episode and for random play; the score gets three times this
_SIDE_BY_SIDE = 8  # evaluation chooses actions about this much faster than one at a time


@dataclass(frozen=True)
class Verdict:
    score: Evaluation | None = None
    random: Evaluation | None = None
    exact: Exact | None = None
    absent: str | None = None  # why there is no environment to play in


class _OutOfTime(Exception):
    pass


def judge(agent: Agent) -> Verdict:
    task = agent.eval_task
    try:
        _ = task.env
    except QlearnError as error:
        return Verdict(absent=str(error))
    is_compiled = task.model if agent.algo == "q" else task.functional
    episodes = EPISODES if is_compiled else _affordable_episodes(agent)
    if task.model:
        summary = summarise(agent, max(episodes, 1))
        return Verdict(summary.score, summary.random, summary.exact)
    return Verdict(agent.evaluate(episodes), _random_play(agent)) if episodes else Verdict()


def action_shares(agent: Agent, counts: np.ndarray) -> list[tuple[str, float]]:
    shown = episode.leading(counts)
    shares = [(agent.task.action_names[a], counts[a] / counts.sum()) for a in shown]
    if len(shown) < len(counts):
        shares.append(
            (f"{len(counts) - len(shown):,} others", 1 - counts[shown].sum() / counts.sum())
        )
    return shares


def _affordable_episodes(agent: Agent) -> int:
    with episode.environment(agent) as env:
        for moment in episode.moments(agent, env):
            if moment.step == 0:  # whatever had to be compiled now has been
                began = time.perf_counter() - moment.waited
            spent = time.perf_counter() - began
            if spent > SECONDS:
                return 0
    cost = moment.waited + (spent - moment.waited) / _SIDE_BY_SIDE
    return max(1, min(EPISODES, int(3 * SECONDS / cost)))


def _random_play(agent: Agent) -> Evaluation | None:
    actions, seed = agent.task.actions, episode.first_seed(agent)
    at_random = evaluation.random_actor(actions, seed)
    cap = agent.eval_task.time_limit or evaluation.CAP

    def act_in_time(*seen: Any) -> Any:
        if time.perf_counter() > began + SECONDS:
            raise _OutOfTime
        return at_random(*seen)

    with episode.environment(agent) as env:
        lanes, began = [Stepper(env, actions)], time.perf_counter()
        try:
            trial = evaluation.play(lanes, act_in_time, 1, seed=seed, gamma=1, cap=cap)
        except _OutOfTime:
            return None
        episodes = int(SECONDS / (time.perf_counter() - began))
        if episodes < min(EPISODES, max(3, 20_000 // trial.lengths[0])):
            if episodes < 2:
                return trial
            return evaluation.play(lanes, at_random, episodes, seed=seed, gamma=1, cap=cap)
    return agent.evaluate_random_play()
