"""Stable-Baselines3's DQN. SBX has the same interface, and its side builds on this one."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from harness.timing import Work, seconds_per_call, serve, steps_per_second
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

# RL Zoo's tuned settings for CartPole-v1, from its hyperparams/dqn.yml.
ZOO_STEPS = 50_000
ZOO: dict[str, Any] = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1_000,
    "gamma": 0.99,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}


def build(algorithm: Any, policy: str, env: Any, **settings: Any) -> Any:
    model = algorithm(policy, env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))  # Otherwise each call of `learn` makes a log folder.
    return model


def atari(task: str, envs: int) -> VecFrameStack:
    """qlearn's protocol: sticky actions, a frame skip of 4, 84x84 grey and a stack of 4."""
    import ale_py  # The other runs should not pay for loading it.

    gym.register_envs(ale_py)
    env = make_atari_env(
        task,
        envs,
        env_kwargs={"frameskip": 1, "repeat_action_probability": 0.25},  # The wrapper skips.
        wrapper_kwargs={"noop_max": 0, "terminal_on_life_loss": False},
    )
    return VecFrameStack(env, 4)


def at_equal_work(algorithm: Any, task: str, work: Work) -> Any:
    if task.startswith("ALE/"):
        policy, env = "CnnPolicy", atari(task, work.envs)
        (features,) = work.hidden
        network: dict[str, Any] = {"features_extractor_kwargs": {"features_dim": features}}
    else:
        policy, env = "MlpPolicy", DummyVecEnv([partial(gym.make, task)] * work.envs)
        network = {"net_arch": list(work.hidden)}
    return build(
        algorithm,
        policy,
        env,
        policy_kwargs=network,
        batch_size=work.batch_size,
        train_freq=work.round // work.envs,
        gradient_steps=work.round // work.steps_per_update,
        buffer_size=work.replay_size,
        learning_starts=work.warmup,
        target_update_interval=work.target_period,
        learning_rate=work.learning_rate,
        exploration_initial_eps=work.epsilon_start,
        exploration_final_eps=work.epsilon_end,
    )


def model_rate(model: Any) -> float:
    advance = partial(model.learn, reset_num_timesteps=False)
    unit = model.train_freq.frequency * model.n_envs
    return steps_per_second(advance, unit, max(0, model.learning_starts - model.num_timesteps))


def by_threads(measure: Callable[[], float]) -> dict[int, float]:
    """Small networks are faster on one thread and large ones on two, so try both."""
    figures = {}
    for threads in (1, 2):
        torch.set_num_threads(threads)
        figures[threads] = measure()
    return figures


def rate(task: str, work: Work) -> float:
    return max(by_threads(partial(model_rate, at_equal_work(DQN, task, work))).values())


def act_seconds(task: str, work: Work) -> float:
    obs, _ = gym.make(task).reset(seed=0)
    predict = partial(at_equal_work(DQN, task, work).predict, obs, deterministic=True)
    return min(by_threads(partial(seconds_per_call, predict)).values())


def zoo_model(algorithm: Any) -> Any:
    return build(algorithm, "MlpPolicy", "CartPole-v1", **ZOO)


def zoo_threads() -> int:
    """The faster number of threads for `zoo_run`."""
    rates = by_threads(partial(model_rate, zoo_model(DQN)))
    return max(rates, key=rates.__getitem__)


def zoo_run(threads: int) -> None:
    torch.set_num_threads(threads)
    zoo_model(DQN).learn(ZOO_STEPS)


def sac_score(task: str, seconds: float, seed: int) -> dict[str, float]:
    """With its defaults, over 20 episodes, after that long on one thread."""
    torch.set_num_threads(1)
    model, end = SAC("MlpPolicy", task, seed=seed, device="cpu"), time.perf_counter() + seconds
    model.learn(10**9, callback=lambda *_: time.perf_counter() < end)
    score, _ = evaluate_policy(model, Monitor(gym.make(task)), n_eval_episodes=20)
    return {"score": float(score), "steps": model.num_timesteps}


if __name__ == "__main__":
    serve(rate, act_seconds, zoo_threads, zoo_run, sac_score)
