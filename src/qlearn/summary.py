"""The verdict on an agent: its score, beside random play and, where known, the optimum."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qlearn.agent.agent import Agent
from qlearn.agent.evaluation import Evaluation, greedy
from qlearn.agent.seeds import Stream, derive
from qlearn.tasks.maze import Route

if TYPE_CHECKING:
    from qlearn.tabular.solver import Solution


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
    agent: Agent
    score: Evaluation
    random: Evaluation
    exact: Exact | None

    def as_json(self) -> dict[str, Any]:
        agent, score, exact = self.agent, self.score, self.exact
        found: dict[str, Any] = {
            "task": agent.task.name,
            "algo": agent.algo,
            "steps": agent.steps,
            "stopped": agent.stopped,
            "mean_return": score.mean,
            "interval": list(score.interval),
            "episodes": len(score.returns),
            "cut_off": score.cut_off,
            "random_return": self.random.mean,
            **score.figures,
        }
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


def summarise(agent: Agent, episodes: int = 100, seed: int | None = None) -> Summary:
    score = agent.evaluate(episodes, seed=seed)
    seed = agent.settings.seed if seed is None else seed
    return Summary(agent, score, agent.evaluate_random_play(), _exact(agent, score, seed))


def _exact(agent: Agent, score: Evaluation, seed: int) -> Exact | None:
    task, gamma = agent.eval_task, agent.settings.gamma
    model, maze = task.model, task.maze
    if model is None or agent.algo == "drqn":  # with memory, a policy is no table of states
        return None
    from qlearn.tabular import solver, walkers

    agent.reset()
    # A network spells each state out as one input among all the states, so it gets small batches.
    size = model.states if agent.algo == "q" else max(1, 2**24 // model.states)
    batches = np.split(np.arange(model.states), range(size, model.states, size))
    q = np.concatenate([agent.q_values(batch) for batch in batches], dtype=float)
    q = np.where(model.legal, q, np.where(model.legal.any(axis=1, keepdims=True), -np.inf, 0))
    policy = greedy(q, model.legal)
    # Undiscounted values may be infinite, which `solve` refuses and a summary need not.
    optimum = solver.solve_model(model, solver.finite(gamma))
    table = np.arange(q.shape[1]) == optimum.policy[:, None]
    seed = derive(seed, Stream.EVALUATION)
    return Exact(
        q=q,
        policy=policy,
        policy_value=solver.start_value(model, policy, gamma),
        optimum=optimum,
        optimal_score=walkers.play_model(
            task, table.astype(float), len(score.returns), seed=seed, gamma=gamma, cap=score.cap
        ),
        route=maze.route(policy) if maze else None,
        best_route=maze.route(optimum.policy) if maze else None,
    )
