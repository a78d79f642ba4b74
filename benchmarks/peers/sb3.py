"""Stable-Baselines3's DQN. SBX has the same interface, and its side builds on this one."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from environments import public
from harness.marks import Watch
from harness.timing import Work, seconds_per_call, serve, steps_per_second
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

# RL Zoo's tuned settings and lengths, from its hyperparams/dqn.yml. All have two layers of 256.
ZOO_STEPS = {
    "CartPole-v1": 50_000,
    "Acrobot-v1": 100_000,
    "MountainCar-v0": 120_000,
    "LunarLander-v3": 100_000,
}
ZOO: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
    },
    "MountainCar-v0": {
        "learning_rate": 4e-3,
        "batch_size": 128,
        "buffer_size": 10_000,
        "learning_starts": 1_000,
        "gamma": 0.98,
        "target_update_interval": 600,
        "train_freq": 16,
        "gradient_steps": 8,
        "exploration_fraction": 0.2,
        "exploration_final_eps": 0.07,
    },
    "LunarLander-v3": {
        "learning_rate": 6.3e-4,
        "batch_size": 128,
        "buffer_size": 50_000,
        "learning_starts": 0,
        "target_update_interval": 250,
        "train_freq": 4,
        "gradient_steps": -1,
        "exploration_fraction": 0.12,
        "exploration_final_eps": 0.1,
    },
}
ZOO["Acrobot-v1"] = ZOO["LunarLander-v3"]
CHECK_PERIOD = 2_500  # steps


def build(algorithm: Any, policy: str, env: Any, seed: int = 0, **settings: Any) -> Any:
    model = algorithm(policy, env, seed=seed, device="cpu", **settings)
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


def zoo_model(algorithm: Any, task: str = "CartPole-v1", seed: int = 0) -> Any:
    network = {"net_arch": [256, 256]}
    return build(algorithm, "MlpPolicy", task, seed, policy_kwargs=network, **ZOO[task])


def zoo_threads() -> int:
    """The faster number of threads for `zoo_run`."""
    rates = by_threads(partial(model_rate, zoo_model(DQN)))
    return max(rates, key=rates.__getitem__)


def zoo_run(threads: int) -> None:
    torch.set_num_threads(threads)
    zoo_model(DQN).learn(ZOO_STEPS["CartPole-v1"])


def to_mark(task: str, seed: int) -> dict[str, float]:
    torch.set_num_threads(1)
    watch, model = Watch(task), zoo_model(DQN, task, seed)

    def act(observation: object) -> int:
        return int(model.predict(observation, deterministic=True)[0])

    def goes_on(*_: object) -> bool:
        return bool(model.num_timesteps % CHECK_PERIOD) or not watch.has_reached(act)

    model.learn(ZOO_STEPS[task], callback=goes_on)
    return watch.result(model.num_timesteps)


def public_score(task: str, seed: int) -> float:
    """With DQN's defaults, on the observation as one flat array, without any text."""
    torch.set_num_threads(1)
    case = public.CASES[task]
    model = build(DQN, "MlpPolicy", public.flat(case.make()), seed).learn(case.steps)
    env = Monitor(gym.wrappers.TimeLimit(public.flat(case.make()), public.MOST_STEPS))
    return float(evaluate_policy(model, env, n_eval_episodes=public.episodes(task))[0])


def sac_score(task: str, seconds: float, seed: int) -> dict[str, float]:
    """With its defaults, over 20 episodes, after that long on one thread."""
    torch.set_num_threads(1)
    model, end = SAC("MlpPolicy", task, seed=seed, device="cpu"), time.perf_counter() + seconds
    model.learn(10**9, callback=lambda *_: time.perf_counter() < end)
    score, _ = evaluate_policy(model, Monitor(gym.make(task)), n_eval_episodes=20)
    return {"score": float(score), "steps": model.num_timesteps}


if __name__ == "__main__":
    serve(rate, act_seconds, zoo_threads, zoo_run, to_mark, public_score, sac_score)
