"""The verdict on an agent: its score, beside random play and, where known, the optimum."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.seeds import Stream, derive
from qlearn.tasks.maze import Route
from qlearn.tasks.model import Model

if TYPE_CHECKING:
    from qlearn.tabular.solver import Solution

USUAL_EPISODES, MOST_EPISODES = 100, 100_000
_PRECISION = 0.05  # wanted of the interval's half-width, as a share of the gain over random play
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
    random: Evaluation
    exact: Exact | None

    @property
    def beats_random(self) -> bool:
        return beats_random(self.score, self.random)

    def as_json(self) -> dict[str, object]:
        agent, score, exact = self.agent, self.score, self.exact
        found: dict[str, object] = {
            "task": agent.task.name,
            "algo": agent.algo,
            "steps": agent.steps,
            "stopped": agent.stopped,
            "mean_return": score.mean,
            "interval": list(score.interval) if score.interval else None,
            "episodes": len(score.returns) if score.interval else 1,
            "cut_off": score.cut_off,
            "random_return": self.random.mean,
            "beats_random": self.beats_random,
            **score.figures,
            "info": score.info,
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


def beats_random(score: Evaluation, random: Evaluation) -> bool:
    """Whether the gap is beyond the noise of both. One held-out episode is a single sample, and so
    is held against the standard deviation of random play's episodes."""
    noise = math.hypot(score.standard_error, random.standard_error)
    if score.interval is None:
        noise = float(random.returns.std())
    return score.mean - random.mean > 1.96 * noise + 1e-9 * abs(random.mean)


def summarise(agent: AnyAgent, episodes: int | None = None, seed: int | None = None) -> Summary:
    """With no number of `episodes`, as many as the interval needs, within a share of the run."""
    trained = agent.metrics[-1].get("seconds", 0) if agent.metrics else 0
    seconds = max(_LEAST_SECONDS, _TIME_SHARE * trained)
    with progress.bar(f"Scoring {agent.title} on {agent.eval_task.name}", None, unit=None):
        if episodes is None:
            score = agent.evaluate(USUAL_EPISODES, seed=seed, seconds=seconds)
        else:
            score = agent.evaluate(episodes, seed=seed)
        random = agent.evaluate_random_play(seconds=seconds / 4)
        if episodes is None and (more := _episodes_needed(agent, score, random)):
            score = agent.evaluate(more, seed=seed, seconds=seconds)
            longer = max(1, float(random.lengths.mean() / score.lengths.mean()))
            more = max(len(random.returns), int(len(score.returns) / longer))
            random = agent.evaluate_random_play(more, seconds=seconds)
    seed = agent.settings.seed if seed is None else seed
    return Summary(agent, score, random, _exact(agent, score, seed))


def _episodes_needed(agent: AnyAgent, score: Evaluation, random: Evaluation) -> int | None:
    """None where the usual number will do, or few more can be afforded."""
    if len(score.returns) < USUAL_EPISODES or score.identical:
        return None
    # The gain is itself noisy, so it is taken at the least that it may be.
    noise = math.hypot(score.standard_error, random.standard_error)
    wanted = _PRECISION * max(abs(score.mean - random.mean) - 2 * noise, 1e-3 * noise, 1e-300)
    needed = USUAL_EPISODES * min(1.96 * score.standard_error / wanted, 1e3) ** 2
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
