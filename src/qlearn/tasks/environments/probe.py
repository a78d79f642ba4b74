"""A few steps of a spare environment, which show whether processes would pay, and be safe."""

import copy
import time
from typing import NamedTuple

import numpy as np

from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.naming.origin import core
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

STEPS = 7
_COSTLY_STEP = 0.02  # seconds; two such steps show enough, and more would overrun a short run


class Probe(NamedTuple):
    """Another process imports the environment's modules anew, and so misses whatever the user's
    program has changed in them. Its digests then differ from this process's."""

    code: str | None
    episode: str | None
    steps: int

    def agrees_with(self, theirs: "Probe") -> bool:
        """None is a digest that can't be compared."""
        return self.code in (None, theirs.code) and self.episode in (None, theirs.episode)


def probe(task: Task, steps: int = STEPS, slower_than: float = 0.0) -> Probe | None:
    """None if the environment's steps are quicker than that."""
    env, rng = task.make(), np.random.default_rng(0)
    stepper, kind, times = Stepper(env, task.joint_actions), type(core(env)), []
    try:
        answers = [copy.deepcopy(stepper.reset(0))]
        for _ in range(steps):
            action, began = task.joint_actions.random(rng, stepper.mask), time.perf_counter()
            observation, reward, terminated, truncated = stepper.step(action)
            times.append(time.perf_counter() - began)
            answers.append((copy.deepcopy(observation), reward, terminated, truncated))
            if terminated or truncated:
                stepper.reset()
            if slower_than and len(times) > 1 and min(times) > _COSTLY_STEP:
                break
    finally:
        task.release(env)
    if np.median(times) < slower_than:
        return None
    # A script's own classes reach a worker by value, as they are now.
    code = None if kind.__module__ == "__main__" else fingerprint(kind)
    return Probe(code, fingerprint(answers), len(times))
