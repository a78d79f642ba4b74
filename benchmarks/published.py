"""Start environments as others publish them, with no wrapper.

Each is trained briefly, and then saved, loaded, trained on, evaluated, reported and exported. One
whose package isn't installed is skipped. gymnax holds Gymnasium back, so give it a virtual
environment of its own.

    python benchmarks/published.py [WORD ...]
"""

import argparse
import importlib
import importlib.util
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import qlearn
import qlearn.export


class Published(NamedTuple):
    package: str  # as pip knows it
    module: str
    task: object
    steps: int = 600


def ale_vector():
    importlib.import_module("ale_py")
    return gym.make_vec("ALE/Pong-v5", 4, max_num_frames_per_episode=800)


def envpool_cartpole():
    return importlib.import_module("envpool").make_gymnasium("CartPole-v1", num_envs=4)


def trading():
    pandas = importlib.import_module("pandas")
    importlib.import_module("gym_trading_env")
    close = 100 + np.random.default_rng(0).normal(size=300).cumsum()
    prices = pandas.DataFrame({"close": close, "feature_close": close / 100})
    return gym.make("TradingEnv", df=prices.set_index(pandas.date_range("2020", periods=300)))


PUBLISHED = {
    "MiniGrid": Published("minigrid", "minigrid", "MiniGrid-GoToDoor-5x5-v0"),
    "BabyAI": Published("minigrid", "minigrid", "BabyAI-GoToRedBall-v0"),
    "POPGym": Published("popgym", "popgym", "popgym-RepeatPreviousEasy-v0"),
    "highway-env": Published("highway-env", "highway_env", "highway-fast-v0", 100),
    "gym-anytrading": Published("gym-anytrading", "gym_anytrading", "stocks-v0"),
    "ICU-Sepsis": Published("icu-sepsis", "icu_sepsis", "Sepsis/ICU-Sepsis-v2"),
    "MuJoCo": Published("gymnasium[mujoco]", "mujoco", "Walker2d-v5"),
    "MinAtar": Published("minatar", "minatar", "MinAtar/Breakout-v1"),
    "gymnax": Published("gymnax", "gymnax", "gymnax:Catch-bsuite"),
    "ale-py vector": Published("ale-py", "ale_py", ale_vector, 200),
    "EnvPool": Published("envpool", "envpool", envpool_cartpole),
    "tic-tac-toe": Published("pettingzoo", "pettingzoo", "pettingzoo.classic.tictactoe_v3:env"),
    "connect four": Published("pettingzoo", "pettingzoo", "pettingzoo.classic.connect_four_v3:env"),
    "chess": Published("chess", "chess", "pettingzoo.classic.chess_v6:env", 200),
    "Leduc poker": Published("rlcard", "rlcard", "pettingzoo.classic.leduc_holdem_v4:env"),
    "parking": Published("highway-env", "highway_env", "parking-v0", 100),
    "Flappy Bird": Published(
        "flappy-bird-gymnasium", "flappy_bird_gymnasium", "flappy_bird_gymnasium:FlappyBird-v0", 200
    ),
    "PointMaze": Published(
        "gymnasium-robotics", "gymnasium_robotics", "gymnasium_robotics:PointMaze_UMaze-v3"
    ),
    "electric motor": Published(
        "gym-electric-motor", "gym_electric_motor", "gym_electric_motor:Finite-SC-PermExDc-v0"
    ),
    "mobile-env": Published("mobile-env", "mobile_env", "mobile_env:mobile-small-central-v0", 200),
    "SimpleGrid": Published("gym-simplegrid", "gym_simplegrid", "gym_simplegrid:SimpleGrid-8x8-v0"),
    "NASim": Published("nasim", "nasim", "nasim:Tiny-v0"),
    "gym-trading-env": Published("gym-trading-env", "gym_trading_env", trading),
}


def try_out(published: Published, folder: Path) -> str:
    with qlearn.train(published.task, steps=published.steps, out=folder / "run") as trained:
        before = trained.evaluate(2).mean
    with qlearn.load(folder / "run", task=published.task) as agent:
        after = agent.evaluate(2).mean
        agent.learn(published.steps // 4)
        qlearn.report(agent, folder / "report.html")
        qlearn.export.write(agent, folder / "policy.onnx")
    return f"{agent.title}, scoring {before:.4g} and, once loaded, {after:.4g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="Only those whose name has one of these.")
    words, failures = parser.parse_args().words, 0
    for name, published in PUBLISHED.items():
        if words and not any(word.lower() in name.lower() for word in words):
            continue
        if importlib.util.find_spec(published.module) is None:
            print(f"{name:20} skipped: pip install {published.package}", flush=True)
            continue
        began = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as folder:
                result = try_out(published, Path(folder))
        except Exception:
            failures += 1
            result = "FAILED\n" + traceback.format_exc(limit=-4)
        print(f"{name:20} {result} ({time.perf_counter() - began:.0f} s)", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
