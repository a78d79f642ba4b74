"""Stable-Baselines3's PPO with its own defaults, on observations that are flat and normalised."""

import time

import gymnasium as gym
import torch
from environments import applied
from harness.timing import serve
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def applied_score(task: str, steps: int, seed: int) -> dict[str, float]:
    """Rewards are normalised too, and a Box of actions is scaled to PPO's own range."""
    torch.set_num_threads(1)
    case, began = applied.CASES[task], time.process_time()
    env = case.make()
    seen, actions = env.observation_space, env.action_space

    def real(action):
        if not isinstance(actions, gym.spaces.Box):
            return action
        amount = actions.low + (action + 1) / 2 * (actions.high - actions.low)
        return (amount if actions.dtype.kind == "f" else amount.round()).astype(actions.dtype)

    own = gym.spaces.Box(-1, 1, actions.shape) if isinstance(actions, gym.spaces.Box) else actions
    flat = gym.wrappers.FlattenObservation(gym.wrappers.TransformAction(env, real, own))
    scaled = VecNormalize(DummyVecEnv([lambda: flat]))
    model = PPO("MlpPolicy", scaled, seed=seed, device="cpu").learn(steps)
    seconds = time.process_time() - began

    def policy(observation):
        inputs = scaled.normalize_obs(gym.spaces.flatten(seen, observation))
        return real(model.predict(inputs, deterministic=True)[0][()])

    return {"score": applied.score(case, policy), "seconds": seconds}


if __name__ == "__main__":
    serve(applied_score)
