"""A simulator that sleeps 20 ms a step, on a loopback Ray cluster: python benchmarks/cluster.py [N]

It compares N environments, by default 64, with one and with parallel="processes", and then kills
an actor. It needs a quiet machine, and about 12 GB.
"""

import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

WARM_UP, TIMED = 80, 320  # steps of each environment


class Sleepy(gym.Env):
    """Steer toward zero."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.uniform(-1, 1, 4).astype(np.float32), 0
        return self.place.copy(), {}

    def step(self, action):
        time.sleep(0.02)
        self.place[0] += 0.2 * action - 0.1
        self.age += 1
        return self.place.copy(), -abs(self.place[0]), False, self.age == 20, {}


def timed(envs: int, **where: str):
    """The agent, and its steps a second with evaluations included and starting up left out."""
    from qlearn.learners import create

    agent = create(Sleepy, envs=envs, steps=10**6, **where).learn(WARM_UP * envs)
    began = time.perf_counter()
    agent.learn(TIMED * envs)
    return agent, TIMED * envs / (time.perf_counter() - began)


def measure(envs: int, address: str) -> None:
    probes = np.random.default_rng(0).uniform(-1, 1, (100, 4))
    one = timed(1)[1]
    local, in_processes = timed(envs, parallel="processes")
    local.close()
    far, on_ray = timed(envs, ray=address)
    print(f"One environment: {one:,.0f} steps a second. {envs} in processes: {in_processes:,.0f}.")
    print(f"On the cluster: {on_ray:,.0f}, or {on_ray / one:.1f} times.")
    print(f"The same policy: {(local.q_values(probes) == far.q_values(probes)).all()}.")
    first = far._trainer.training.source.environments._group.processes._actors[0]
    pid = far._cluster.ray.get(first.__ray_call__.remote(lambda _: psutil.Process().pid))
    far.learn(3 * envs)  # so that its episodes are open
    psutil.Process(pid).kill()
    far.learn(40 * envs)
    short = sum(episode["length"] < 20 for episode in far.episodes)
    print(f"After an actor was killed, {short} episodes were cut short.", *far.notes())


if __name__ == "__main__":
    count = sys.argv[1] if sys.argv[1:] else "64"
    if sys.argv[2:]:
        measure(int(count), sys.argv[2])
    else:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from studies.loopback import cluster

        with cluster() as ray:
            subprocess.check_call(
                [sys.executable, __file__, count, ray.address], env=ray.environment
            )
