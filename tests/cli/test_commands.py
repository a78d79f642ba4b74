import subprocess
import sys
from pathlib import Path

import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import Match, Toy

import qlearn
from qlearn.agent.settings import from_text, to_text
from qlearn.learners import create

OWN = """
import gymnasium as gym

class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, prize=1.0):
        self.prize = prize
        print("chatter")

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prize * action, True, False, {}
"""


def test_train_shows_the_maze_and_saves_a_run_that_opens(cli):
    trained = cli("train", "maze")
    assert trained.err == ""
    assert sum(trained.out.count(arrow) for arrow in "⇑⇓⇐⇒") == 8
    assert "ends on gold after 8 steps, for 44 points" in trained.out
    assert cli("train", "maze", "--json").json["run"] == str(Path("runs/maze-2"))
    found = cli("eval", "runs/maze-1", "--json").json
    assert (found["algo"], found["mean_return"], found["interval"]) == ("q", 44, [44, 44])
    assert qlearn.load("runs/maze-1").act(19) == 1  # down, onto the gold


def test_a_maze_run_outlives_its_file(cli):
    Path("mine.txt").write_text("A.G")
    cli("train", "mine.txt", "--out", "run")
    Path("mine.txt").unlink()
    assert cli("resume", "run", "--steps", 10, "--json").json["points"] == 48


def test_a_task_in_a_file_with_arguments(cli):
    Path("mine.py").write_text(OWN)
    found = cli("train", "mine.py:Coin", "--task-arg", "prize=2.5", "--steps", "1e3", "--json").json
    assert (found["steps"], found["mean_return"]) == (1000, 2.5)
    assert cli("eval", found["run"], "--task", "mine.py:Coin", "--json").json["mean_return"] == 2.5


def test_flags_reach_the_settings(cli):
    flags = "--hidden 8 4 --no-double --dueling=false --prioritized --learning_rate 1e-2 --steps 32"
    found = cli("train", "pong", *flags.split(), "--json").json
    settings = qlearn.load(found["run"]).settings
    assert (settings.hidden, settings.learning_rate) == ((8, 4), 0.01)
    assert (settings.double, settings.dueling, settings.prioritized) == (False, False, True)
    assert 0 < found["hit_rate"] < 0.5


def test_solve_and_tasks(cli):
    assert cli("solve", "CliffWalking-v1", "--gamma", 1, "--json").json["optimal_value"] == -13
    assert "44 points" in cli("solve", "maze").out
    assert {"maze", "pong", "Taxi-v4"} <= cli("tasks", "--json").json["tasks"].keys()


@pytest.mark.parametrize(
    ("task", "settings", "algo"),
    [
        ("Taxi-v4", {}, "q"),
        ("Blackjack-v1", {}, "q"),
        (lambda: Toy(None, states=10**9), {}, "q"),
        (lambda: Match(spaces.MultiBinary(30), spaces.Discrete(2), []), {}, "dqn"),
        ("CartPole-v1", {}, "dqn"),
        ("pong-pixels", {}, "dqn"),
        ("CartPole-v1", {"bins": 4}, "q"),
        ("Taxi-v4", {"dueling": True}, "dqn"),
        ("pong-blind", {"burn_in": 2}, "drqn"),
    ],
)
def test_the_learner_is_picked_from_the_task_and_the_settings(task, settings, algo):
    agent = create(task, steps=1000, **settings)
    assert agent.algo == algo
    assert agent.recipe["algo"].origin == "chosen"


@given(
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.from_regex("[a-z0-9]+", fullmatch=True)
    | st.tuples(st.integers(), st.integers())
)
def test_values_survive_a_command_line(value):
    assert from_text(to_text(value)) == value


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [(["--help"], {"numba", "jax", "matplotlib"}), (["train", "maze"], {"jax", "matplotlib"})],
)
def test_heavy_libraries_load_only_when_needed(tmp_path, arguments, unloaded):
    code = (
        "import atexit, sys; from qlearn.cli.main import main;"
        f"atexit.register(lambda: print(*sys.modules)); main({arguments})"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "qlearn.cli.main" in loaded
    assert not unloaded & loaded
