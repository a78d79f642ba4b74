"""Continuous control, warm starts and a loop of one's own, with default settings.

    python benchmarks/control.py [TASK ...] [--seeds 5]

Each run prints one line. MuJoCo's tasks need `gymnasium[mujoco]`. Walker2d and Ant then give
Stable-Baselines3's SAC the same time, in the peers' environment that `speed.py` installs.
"""

import functools
import time

import gymnasium as gym
from harness.seeded import run_tasks
from harness.sides import SB3

import qlearn


def score(task: str, steps: int, seed: int, beside_sac: bool = False) -> str:
    began = time.perf_counter()
    agent = qlearn.train(task, steps=steps, seed=seed)
    seconds, played = time.perf_counter() - began, agent.evaluate(20 if beside_sac else 100)
    text = f"{agent.title} scores {played.mean:.1f} after {steps:,} steps in {seconds:.0f} s"
    if beside_sac:
        sac = SB3.call("sac_score", task=task, seconds=seconds, seed=seed)
        text += f"; SAC {sac['score']:.1f} after {sac['steps']:,}"
        text += f"; random play {agent.evaluate_random_play().mean:.1f}"
    return text


def long_pole() -> gym.Env:
    env = gym.make("CartPole-v1")
    pole = env.unwrapped
    pole.length, pole.polemass_length = 0.75, 0.75 * pole.masspole
    return env


def heavy_lander() -> gym.Env:
    return gym.make("LunarLander-v3", gravity=-11.5)


def warm_start(old: str, changed: object, mark: float, seed: int) -> str:
    learned = qlearn.train(old, seed=seed)
    warm, fresh = (
        qlearn.train(changed, seed=seed + 100, target_score=mark, start_from=start)
        for start in (learned, None)
    )
    return f"warm {warm.steps:,} steps ({warm.stopped}), fresh {fresh.steps:,} ({fresh.stopped})"


def own_loop(seed: int, steps: int = 100_000) -> str:
    env = gym.make("CartPole-v1")
    qlearn.DQN(env, steps=steps).learn(2000).act(env.reset()[0], explore=True)  # this compiles
    began = time.perf_counter()
    qlearn.DQN(env, steps=steps, seed=seed).learn()
    built_in, began = time.perf_counter() - began, time.perf_counter()

    agent = qlearn.DQN((env.observation_space, env.action_space), steps=steps, seed=seed)
    observation = env.reset(seed=seed)[0]
    for _ in range(steps):
        action = agent.act(observation, explore=True)
        after, reward, terminated, truncated, _ = env.step(action)
        agent.update(observation, action, reward, after, terminated, truncated)
        observation = env.reset()[0] if terminated or truncated else after
    ratio = (time.perf_counter() - began) / built_in

    total = 0
    for _ in range(100):
        observation, terminated, truncated = env.reset()[0], False, False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(agent.act(observation))
            total += 1
    return f"scores {total / 100:.1f}, in {ratio:.2f} times the time of learn"


if __name__ == "__main__":
    run_tasks(
        __doc__,
        {
            "pendulum": functools.partial(score, "Pendulum-v1", 50_000),
            "lander": functools.partial(score, "LunarLanderContinuous-v3", 500_000),
            "hopper": functools.partial(score, "Hopper-v5", 500_000),
            "cheetah": functools.partial(score, "HalfCheetah-v5", 500_000),
            "walker": functools.partial(score, "Walker2d-v5", 500_000, beside_sac=True),
            "ant": functools.partial(score, "Ant-v5", 500_000, beside_sac=True),
            "warm-cartpole": functools.partial(warm_start, "CartPole-v1", long_pole, 475),
            "warm-lander": functools.partial(warm_start, "LunarLander-v3", heavy_lander, 200),
            "own-loop": own_loop,
        },
    )
