"""The verdict on an agent: its score, beside a baseline and, where known, the optimum."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import RANDOM_PLAY, Evaluation, Interval
from qlearn.agent.seeds import Stream, derive
from qlearn.tasks.maze import Route
from qlearn.tasks.model import Model

if TYPE_CHECKING:
    from qlearn.tabular.solver import Solution

USUAL_EPISODES, MOST_EPISODES = 100, 100_000
_PRECISION = 0.05  # wanted of the interval's half-width, as a share of the gain
_STEP_SHARE, _TIME_SHARE = 0.15, 0.06  # of the run's, for the agent's episodes
_LEAST_SECONDS = 8.0


@dataclass(frozen=True)
class Exact:
    """What a known model adds. Values are discounted, and scores are under the time limit."""

    q: np.ndarray  # the agent's, for every state; minus infinity where illegal
    policy: np.ndarray
    policy_value: float
    optimum: "Solution"
    optimal_score: Evaluation
    route: Route | None  # in a maze
    best_route: Route | None


@dataclass(frozen=True)
class Summary:
    agent: AnyAgent
    score: Evaluation
    exact: Exact | None

    def as_json(self) -> dict[str, object]:
        agent, score, exact = self.agent, self.score, self.exact
        is_random = score.baseline_name == RANDOM_PLAY
        beats = None if score.verdict == "too few episodes" else score.verdict == "better"
        means, gains = {name: score.info_mean(name) for name in score.infos}, score.info_gains
        found: dict[str, object] = {
            "task": agent.task.name,
            "algo": agent.algo,
            "steps": agent.steps,
            "environment_steps": agent.environment_steps,
            "stopped": agent.stopped,
            "mean_return": score.mean,
            "interval": _listed(score.interval),
            "episodes": len(score.returns) if score.interval else 1,
            "cut_off": score.cut_off,
            "baseline": score.baseline_name,
            "baseline_return": score.baseline.mean,
            "baseline_episodes": len(score.baseline.returns),
            "gain": score.gain,
            "gain_interval": _listed(score.gain_interval),
            "verdict": score.verdict,
            "beats_baseline": beats,
            "random_return": score.baseline.mean if is_random else None,
            "beats_random": beats if is_random else None,
            **score.figures,
            "info": score.info,
            "info_intervals": {name: _listed(mean.interval) for name, mean in means.items()},
            "info_episodes": {name: mean.episodes for name, mean in means.items()},
            "info_gains": {name: gain.value for name, gain in gains.items()},
            "info_gain_intervals": {name: _listed(gain.interval) for name, gain in gains.items()},
            "notes": agent.notes(),
        }
        if agent.tabular:
            found["unvisited_share"] = score.unvisited_share
        if exact:
            found["policy_value"] = exact.policy_value
            found["optimal_value"] = exact.optimum.start_value
            found["optimal_return"] = exact.optimal_score.mean
        if exact and exact.route and exact.best_route and (maze := agent.eval_task.maze):
            found |= {
                "route": exact.route.tiles,
                "points": exact.route.points,
                "ends_on": exact.route.ends_on,
                "best_points": exact.best_route.points,
                "best_ends_on": exact.best_route.ends_on,
                "shortest_steps": maze.shortest,
                "gold": maze.gold,
            }
        return found


def _listed(interval: Interval | None) -> list[float] | None:
    return list(interval) if interval else None


def summarise(
    agent: AnyAgent, episodes: int | None = None, seed: int | None = None, baseline: object = None
) -> Summary:
    """With no number of `episodes`, as many as the interval needs, within a share of the run."""
    trained = agent.metrics[-1].get("seconds", 0) if agent.metrics else 0
    seconds = max(_LEAST_SECONDS, _TIME_SHARE * trained) if episodes is None else math.inf
    baseline = (agent.baseline or "random") if baseline is None else baseline
    play = functools.partial(agent.evaluate, seed=seed, seconds=seconds, baseline=baseline)
    with progress.bar(f"Scoring {agent.title} on {agent.eval_task.name}", None, unit=None):
        score = play(USUAL_EPISODES if episodes is None else episodes)
        if episodes is None and (more := _episodes_needed(agent, score)):
            score = play(more)
    seed = agent.settings.seed if seed is None else seed
    return Summary(agent, score, _exact(agent, score, seed))


def _episodes_needed(agent: AnyAgent, score: Evaluation) -> int | None:
    """None where the usual number will do, or few more can be afforded."""
    if len(score.returns) < USUAL_EPISODES or not score.gain_interval:
        return None
    low, high = score.gain_interval
    if score.identical and score.verdict != "no different":
        return None
    # The gain is itself noisy, so it is taken at the least that it may be.
    wanted = _PRECISION * max(low, -high, 1e-3 * (high - low), 1e-300)
    needed = USUAL_EPISODES * min((high - low) / 2 / wanted, 1e3) ** 2
    affordable = _STEP_SHARE * agent.steps / float(score.lengths.mean())
    episodes = int(min(needed, affordable, MOST_EPISODES)) // USUAL_EPISODES * USUAL_EPISODES
    return episodes if episodes > USUAL_EPISODES else None


def on_every_state(agent: AnyAgent, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The agent's values, with minus infinity where illegal, and its greedy actions."""
    # A network spells each state out as one input among all the states, so it gets small batches.
    size = model.states if agent.tabular else max(1, 2**24 // model.states)
    batches = np.split(np.arange(model.states), range(size, model.states, size))
    legal = model.legal | ~model.legal.any(axis=1, keepdims=True)
    q = np.concatenate([agent.q_values(batch) for batch in batches], dtype=float)
    q = np.where(model.legal, q, np.where(legal, 0, -np.inf))
    policy = np.concatenate([agent.policy.act([batch], legal[batch]) for batch in batches])
    return q, policy


def _exact(agent: AnyAgent, score: Evaluation, seed: int) -> Exact | None:
    task, gamma = agent.eval_task, agent.settings.gamma
    model, maze = task.model, task.maze
    if model is None or agent.has_memory:  # with memory, a policy is no table of states
        return None
    from qlearn.tabular import solver
    from qlearn.tabular.rollouts import ModelRollouts

    q, policy = on_every_state(agent, model)
    # Undiscounted values may be infinite, which `solve` refuses and a summary need not.
    optimum = solver.solve_model(model, solver.finite(gamma))
    seed = derive(seed, Stream.EVALUATION)
    return Exact(
        q=q,
        policy=policy,
        policy_value=solver.start_value(model, policy, gamma),
        optimum=optimum,
        optimal_score=ModelRollouts(task, gamma).play_actions(
            optimum.policy, len(score.returns), seed, score.cap
        ),
        route=maze.route(policy) if maze else None,
        best_route=maze.route(optimum.policy) if maze else None,
    )
