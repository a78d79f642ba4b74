"""The defaults on other people's hard tasks: python benchmarks/public.py [TASK ...] [--seeds 5]

It needs minigrid, popgym, bsuite and minatar. Each run names no learner and no wrapper, and prints
one line. On the second eleven tasks, Stable-Baselines3's default DQN gets the same steps.
"""

import functools
import time

from environments import public
from harness.seeded import run_tasks
from harness.sides import SB3

import qlearn


def score(task: str, seed: int, algo: str | None = None, steps: int | None = None) -> str:
    case, began = public.CASES[task], time.perf_counter()
    agent = qlearn.train(
        case.make, algo, steps=steps or case.steps, target_score=case.enough, seed=seed
    )
    seconds = time.perf_counter() - began
    played = agent.evaluate(public.episodes(task), max_steps=public.MOST_STEPS)
    text = f"{agent.title} scores {played.mean:.3f} after {agent.steps:,} steps in {seconds:.0f} s"
    if task in public.BESIDE_SB3:
        text += f"; SB3 {SB3.call('public_score', task=task, seed=seed):.3f}"
        text += f"; random play {agent.evaluate_random_play(public.episodes(task)).mean:.3f}"
    return text


TASKS = {task: functools.partial(score, task) for task in public.CASES} | {
    f"{game}-PQN": functools.partial(score, game, algo="pqn", steps=10_000_000)
    for game in ("Breakout", "Seaquest", "Freeway")
}

if __name__ == "__main__":
    run_tasks(__doc__, TASKS)
