"""Where steps are costly: python benchmarks/costly.py [TASK ...] [--seeds 3]

Every run has the default settings. `inventory` needs or-gymnasium, `reach` needs
gymnasium-robotics, and `bits-sb3` needs stable-baselines3.
"""

import functools
import time
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from harness.marks import Watch
from harness.seeded import run_tasks

import qlearn
from qlearn.learners import create

LANDER, INVENTORY = "LunarLander-v3", "or_gymnasium:InvManagement-v1"
SLOWED = 0.68  # of its true speed, which the weakened heuristic sees
LEVELS = 100, 210, 420  # of stock, from a search along each axis


def heuristic(observation: np.ndarray) -> int:
    from gymnasium.envs.box2d import lunar_lander

    discrete = SimpleNamespace(unwrapped=SimpleNamespace(continuous=False))
    return lunar_lander.heuristic(discrete, observation)


def weakened(observation: np.ndarray) -> int:
    return heuristic(observation * [1, 1, SLOWED, SLOWED, 1, 1, 1, 1])


def base_stock(observation: np.ndarray) -> np.ndarray:
    """Each stage orders up to its level, counting all stock at or bound for it and those below."""
    stock, orders = observation[:3], observation[3:].reshape(-1, 3)
    on_the_way = [orders[-lead:, stage].sum() for stage, lead in enumerate((3, 5, 10))]
    wanted = LEVELS - np.cumsum(stock + on_the_way)
    return np.clip(wanted, 0, np.minimum([100, 90, 80], [*stock[1:], 80])).astype(int)


def demonstrations(episodes: int) -> qlearn.Dataset:
    """The heuristic's first episodes that score 200."""
    env, rows, seed = gym.make(LANDER), [], 0
    while len({row["episode"] for row in rows}) < episodes:
        played, over, observation = [], False, env.reset(seed=(seed := seed + 1))[0]
        while not over:
            row = {"episode": seed, "obs": observation, "action": heuristic(observation)}
            observation, reward, terminated, truncated, _ = env.step(row["action"])
            played.append(row | {"reward": reward, "terminated": terminated})
            over = terminated or truncated
        rows += played * int(sum(row["reward"] for row in played) >= 200)
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    roles = {role: role for role in ("episode", "action", "reward", "terminated")}
    return qlearn.Dataset(columns, observation="obs", **roles)


def beside_rule(agent: qlearn.Agent, episodes: int) -> str:
    score = agent.evaluate(episodes)
    low, high = score.gain_interval
    return f"{score.mean:.0f}, a gain of {score.gain:.0f} ({low:.0f} to {high:.0f})"


def from_rule(seed: int) -> str:
    """Also plays each policy that was kept after 5,000 steps, beside the rule."""
    agent = create(LANDER, start_from=weakened, steps=20_000, seed=seed)
    gains = []

    def watch(row: dict) -> None:
        if row["steps"] >= 5000 and (row.get("kept_step") == row["steps"] or not gains):
            gains.append(f"{row['steps']:,}: {beside_rule(agent, 20)}")

    agent.learn(callback=watch)
    return f"{beside_rule(agent, 100)}; kept at {'; '.join(gains)}"


def from_log(seed: int) -> str:
    agent = qlearn.train(LANDER, demonstrations=demonstrations(10), steps=30_000, seed=seed)
    return f"{agent.evaluate(100).mean:.0f}"


def to_mark(task: str, is_misled: bool, seed: int) -> str:
    """Steps to the task's `reward_threshold`, afresh or from a rule that acts at random."""
    watch, rng = Watch(task), np.random.default_rng(seed)
    rule = (lambda _: int(rng.integers(watch.env.action_space.n))) if is_misled else None
    agent = create(task, start_from=rule, seed=seed)
    agent.learn(callback=lambda _: watch.has_reached(agent.act))
    return f"{'reaches it' if watch.reached else 'FALLS SHORT'} in {agent.steps:,} steps"


def inventory(seed: int) -> str:
    return beside_rule(qlearn.train(INVENTORY, start_from=base_stock, steps=60_000, seed=seed), 100)


class Bits(gym.Env):
    """Flip bits, one at a time, until they equal the goal (Andrychowicz et al., 2017)."""

    def __init__(self, count: int = 15) -> None:
        bits, self.action_space = gym.spaces.MultiBinary(count), gym.spaces.Discrete(count)
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, bits))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype="i1")
        self.age = 0
        return self._observe(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.age += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        is_over = self.age == len(self.bits)
        return self._observe(), reward, reward == 0, is_over, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return -(achieved != desired).any(axis=-1).astype(np.float32)

    def _observe(self):
        bits = self.bits.copy()
        return {"observation": bits, "achieved_goal": bits, "desired_goal": self.goal}


def successes(task: object, steps: int, seed: int) -> str:
    began = time.process_time()
    agent = qlearn.train(task, steps=steps, seed=seed)
    seconds, share = time.process_time() - began, agent.evaluate(200).info["is_success"]
    return f"{share:.1%} succeed, after {seconds:.0f} s of training"


def bits_sb3(seed: int) -> str:
    """With the settings of the example in its manual."""
    from stable_baselines3 import DQN, HerReplayBuffer

    began, env, wins = time.process_time(), Bits(), 0
    model = DQN("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, seed=seed)
    seconds = model.learn(50_000) and time.process_time() - began
    for episode in range(200):
        observation, won, over = env.reset(seed=episode)[0], False, False
        while not (won or over):
            observation, _, won, over, _ = env.step(
                model.predict(observation, deterministic=True)[0]
            )
        wins += won
    return f"{wins / 200:.1%} succeed, after {seconds:.0f} s of training"


TASKS = {
    "rule": from_rule,
    "log": from_log,
    "fresh": functools.partial(to_mark, LANDER, False),
    "random-rule": functools.partial(to_mark, LANDER, True),
    "inventory": inventory,
    "bits": functools.partial(successes, Bits, 50_000),
    "reach": functools.partial(successes, "gymnasium_robotics:FetchReach-v4", 30_000),
    "bits-sb3": bits_sb3,
}

if __name__ == "__main__":
    run_tasks(__doc__, TASKS)
