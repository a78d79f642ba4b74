"""Steps and processor time to a task's mark: python benchmarks/efficiency.py [TASK ...] [--seeds 5]

qlearn has its defaults and no length, and Stable-Baselines3's DQN has RL Zoo's settings for each
task. Both step Gymnasium's environments in Python. The mark is the task's `reward_threshold`.
"""

import functools

from harness.seeded import run_tasks
from harness.sides import QLEARN, SB3

TASKS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")


def side_by_side(task: str, seed: int) -> str:
    lines = []
    for name, side in {"qlearn": QLEARN, "SB3": SB3}.items():
        run = side.call("to_mark", task=task, seed=seed)
        verdict = "reaches it" if run["reached"] else "FALLS SHORT"
        lines.append(f"{name} {verdict} in {run['steps']:,} steps and {run['seconds']:.1f} s")
    return "; ".join(lines)


if __name__ == "__main__":
    run_tasks(__doc__, {task: functools.partial(side_by_side, task) for task in TASKS})
