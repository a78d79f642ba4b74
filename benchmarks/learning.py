"""How well the defaults learn: python benchmarks/learning.py SUITE_OR_TASK ... [--seeds 0-9]

Each run trains with no length given, is scored on fresh greedy episodes, and prints one line.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from environments import held_out, memory, noisy, practice

import qlearn
from qlearn.agent.settings import from_text
from qlearn.summary import summarise


@dataclass(frozen=True)
class Case:
    task: Any
    target: float | None
    measure: str = "mean_return"  # or hit_rate, optimum, gap or reference: see `score`
    episodes: int = 100
    keywords: dict[str, Any] = field(default_factory=dict)


def optimum(task: str, **task_args: Any) -> Case:
    return Case(task, 0.995, "optimum", keywords={"task_args": task_args})


SUITES = {
    "tables": {
        "FrozenLake": optimum("FrozenLake-v1"),
        "FrozenLake8x8": optimum("FrozenLake8x8-v1"),
        "CliffWalking": optimum("CliffWalking-v1"),
        "CliffWalkingSlippery": optimum("CliffWalkingSlippery-v1"),
        "Taxi": optimum("Taxi-v4"),
        "TaxiRainy": optimum("Taxi-v4", is_rainy=True),
    },
    "stepped": {"Blackjack": Case("Blackjack-v1", -0.05, episodes=1_000_000)},
    "control": {
        "Pong": Case("pong", 0.99, "hit_rate"),
        "CartPole": Case("CartPole-v1", 475),
        "Acrobot": Case("Acrobot-v1", -100),
        "MountainCar": Case("MountainCar-v0", -110),
        "LunarLander": Case("LunarLander-v3", 200),
    },
    "noisy": {
        name: Case(task, 0.98, "gap", keywords={"algo": "dqn"})
        for name, task in noisy.TASKS.items()
    },
    "practice": {task.__name__: Case(task, None, "reference") for task in practice.TASKS},
    "held-out": {task.__name__: Case(task, None, "reference") for task in held_out.TASKS},
    "memory": {
        "PongBlind": Case("pong-blind", 0.97, "hit_rate", keywords={"algo": "drqn"}),
        "BlindCartPole": Case(memory.BlindCartPole, 475, keywords={"algo": "drqn"}),
        "Cue": Case(memory.Cue, 0.95, episodes=1000, keywords={"algo": "drqn"}),
    },
    "pixels": {
        "PongPixels": Case("pong-pixels", 0.95, "hit_rate"),
    },
}


def reference_return(make: Callable[[], Any], episodes: int) -> float:
    env, total = make(), 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(env.reference(observation))
            total, over = total + reward, terminated or truncated
    return total / episodes


def score(agent: qlearn.Agent, case: Case) -> float:
    """`optimum` is 1 less the exact shortfall as a share of the optimal value. `gap` is the share
    closed of the exact gap from random play to the optimum, and `reference` the share closed of
    the gap from random play to the task's own hand-written policy."""
    if case.measure == "reference":
        random, episodes = agent.evaluate_random_play().mean, 5 * case.episodes
        reference = reference_return(case.task, episodes)
        return (agent.evaluate(episodes).mean - random) / (reference - random)
    found = summarise(agent, case.episodes).as_json()
    if case.measure in found:
        return found[case.measure]
    shortfall = found["optimal_value"] - found["policy_value"]
    if case.measure == "optimum":
        return 1 - shortfall / abs(found["optimal_value"])
    random = noisy.random_value(agent.task.model, agent.settings.gamma)
    return 1 - shortfall / (found["optimal_value"] - random)


def main() -> None:
    cases = {name: case for suite in SUITES.values() for name, case in suite.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*SUITES, *cases], metavar="SUITE_OR_TASK")
    parser.add_argument("--seeds", default="0-9", help="first-last")
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()
    first, _, last = arguments.seeds.partition("-")
    settings = {k: from_text(v) for k, v in (pair.split("=") for pair in arguments.set)}
    for name in (name for given in arguments.names for name in SUITES.get(given, [given])):
        case, scores = cases[name], []
        for seed in range(int(first), int(last or first) + 1):
            start = time.process_time()
            agent = qlearn.train(case.task, seed=seed, **case.keywords | settings)
            seconds = time.process_time() - start
            scores.append(score(agent, case))
            print(
                f"{name} seed {seed}: {case.measure} {scores[-1]:.4f}, {agent.steps:,} steps, "
                f"{seconds:.1f} s, {agent.stopped or 'ran in full'}",
                flush=True,
            )
        if case.target is not None:
            passed = int((np.array(scores) >= case.target).sum())
            print(f"{name}: {passed} of {len(scores)} reached {case.target}", flush=True)


if __name__ == "__main__":
    main()
