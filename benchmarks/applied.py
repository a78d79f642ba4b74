"""The defaults on applied tasks, beside a hand-written rule and PPO at equal steps.

    pip install -r benchmarks/peers/applied.txt
    python benchmarks/applied.py [TASK ...] [--seeds 5]

Each run prints one line. Every side plays the same episodes. Seconds are processor time, which
for qlearn includes compiling and its own evaluations.
"""

import functools
import time

from environments import applied
from harness.seeded import run_tasks
from harness.sides import Side

import qlearn


def compare(task: str, seed: int) -> str:
    case, began = applied.CASES[task], time.process_time()
    agent = qlearn.train(
        case.make, steps=applied.STEPS, seed=seed, baseline=case.rule, parallel="none"
    )
    seconds, score = time.process_time() - began, applied.score(case, agent.act, agent.reset)
    ppo = Side("peers.ppo").call("applied_score", task=task, steps=applied.STEPS, seed=seed)
    level = (row["steps"] for row in agent.metrics if row.get("score", -1e30) >= ppo["score"])
    return (
        f"{agent.title} {score:.4g} in {seconds:.0f} s; rule {applied.score(case, case.rule):.4g}; "
        f"PPO {ppo['score']:.4g} in {ppo['seconds']:.0f} s, first reached at {next(level, None)}"
    )


if __name__ == "__main__":
    run_tasks(__doc__, {task: functools.partial(compare, task) for task in applied.CASES})
