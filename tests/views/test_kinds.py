"""Each kind of task and learner, through the summary, the report, play and explain."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from views.test_report import data, words

import qlearn
from qlearn.views import plots

TASKS = """
import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo.classic import tictactoe_v3

game = tictactoe_v3.env

def first_free(observation):
    return int(observation["action_mask"].argmax())

class Dials(gym.Env):
    observation_space = spaces.Dict(order=spaces.Text(9, charset="turn p"), x=spaces.Box(0, 1))
    action_space = spaces.MultiDiscrete([4] * 6)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"order": "turn up", "x": np.zeros(1, np.float32)}, {}
    def step(self, action):
        reward = action.sum() + 10 * self.np_random.integers(2)
        return self.reset()[0], reward, True, False, {"is_success": True}

def lakes():
    return gym.make_vec("FrozenLake-v1", 2, "sync")
"""


@pytest.fixture
def cli(cli):
    Path("tasks.py").write_text(TASKS)
    return cli


def test_a_game_is_shown_by_seat_and_played_against_the_opponent(cli):
    own = ["--opponent", "tasks.py:first_free"]
    out = cli("train", "tasks.py:game", "--algo", "q", "--steps", 3000, "--out", "run", *own).out
    assert re.search(r"Moving second +[\d.]+% won, [\d.]+% drawn, [\d.]+% lost", out)
    assert "against your opponent" in out
    again = ["run", "--task", "tasks.py:game", *own]
    page = cli("report", *again, "--json").json["report"]
    assert "Moving first" in words(page)
    frames = data(page, "showFilm")["frames"]
    assert [frame["mover"] for frame in frames[:2]] == ["Action", "The opponent"]
    assert frames[1]["action"] == ("1" if frames[0]["action"] == "0" else "0")
    played = cli("play", *again, "--json").json  # the first of the film's two games
    assert played["return"] == frames[played["steps"]]["total"]
    assert frames[played["steps"] + 1]["mover"] == "The opponent"
    first = cli("explain", *again, "--steps", 1)
    assert "the other player moves" in first.out
    total, target = re.search(r"Target +(.*) = (.*)", first.out).groups()
    assert eval(total) == pytest.approx(float(target), abs=1e-5)


def test_factored_actions_text_info_and_quantiles(cli):
    flags = ["--hidden", 8, "--quantiles", 4, "--steps", 1200, "--algo", "dqn", "--out", "run"]
    out = cli("train", "tasks.py:Dials", *flags).out
    assert re.search(r"is_success +1,", out) and "Actions are factored" in out
    again = ["run", "--task", "tasks.py:Dials"]
    page = cli("report", *again, "--json").json["report"]
    assert "Actions are factored" in words(page) and "The return's distribution" in words(page)
    first, last = data(page, "showFilm")["frames"]
    choices = re.findall(r"a\d=(\d)", first["action"])
    assert len(choices) == 6 and last["total"] - sum(map(int, choices)) in (0, 10)
    assert "order 'turn up'" in cli("play", *again).out
    (step,) = cli("explain", *again, "--steps", 1, "--json").json["steps"]
    chosen = np.reshape(step["values"], (6, 4))[range(6), step["action"]]
    assert step["predicted"] == pytest.approx(chosen.mean(), rel=1e-4)
    assert "the mean over the dimensions" in cli("explain", *again, "--steps", 1).out


def test_a_vector_environment_and_a_warm_start(cli):
    cli("train", "FrozenLake-v1", "--steps", 200_000, "--out", "old")
    found = cli(
        "train", "tasks.py:lakes", "--start-from", "old", "--steps", 2, "--out", "run", "--json"
    )
    assert found.json["mean_return"] > 0.4
    again = ["run", "--task", "tasks.py:lakes", "--json"]
    assert "--start-from RUN" in words(cli("report", *again).json["report"])
    assert cli("play", *again).json["steps"] > 1
    assert len(cli("explain", *again).json["steps"]) == 5


@pytest.mark.parametrize(
    ("flags", "label"),
    [
        ("maze --algo sarsa --epsilon 0.5", "Will take"),
        ("maze --algo expected-sarsa --epsilon 0.5", "Expected"),
        ("maze --algo expected-sarsa --double --exploration softmax", "Expected"),
        ("maze --trace-decay 0.9", "Also"),
        ("maze --planning-steps 3", "Also"),
        ("MountainCar-v0 --tilings 4", "Also"),
    ],
)
def test_every_printed_sum_of_a_table_adds_up(cli, flags, label):
    text = cli("explain", *flags.split(), "--steps", 40, "--gamma", 0.9).out
    assert f"\n  {label}" in text
    sums = re.findall(r"^  (?:Expected|Target|TD error|New value) +(.*) = (.*)", text, re.M)
    assert len(sums) > 100
    for total, result in sums:
        assert eval(total) == pytest.approx(float(result), rel=1e-4, abs=1e-3)


def test_tile_coding_has_a_report_with_no_table(tmp_path):
    text = words(
        qlearn.report(qlearn.train("CartPole-v1", tilings=4, steps=500), tmp_path / "a.html")
    )
    assert "Learning curve" in text and "The Q-table" not in text


def test_play_no_better_than_random_is_said_with_a_known_model_too(cli):
    assert "no better than random" in cli("train", "FrozenLake8x8-v1", "--steps", 10).out
    assert "no better than random" not in cli("train", "FrozenLake-v1").out
    flags = ["--vary", "steps=10,200000", "--seeds", 1, "--workers", 1]
    assert "most seeds: steps=10." in cli("compare", "FrozenLake8x8-v1", *flags).out


def test_the_step_at_which_the_route_was_first_right(cli):
    found = cli("train", "maze", "--steps", 5000, "--json").json
    assert f"first right at step {found['first_right']:,}." in cli("eval", found["run"]).out
    agent, right = qlearn.TabularQ("maze", steps=5000), []

    def check(row):
        route = agent.task.maze.route(agent.act(np.arange(25)))
        right.extend([row["steps"]] * ((route.ends_on, route.points) == ("gold", 44)))

    assert found["first_right"] == agent.learn(callback=check).steps - 5000 + right[0]


def test_an_mdp_with_a_grid_is_drawn(cli):
    """Two rooms and the way out, with a wall where no state is."""
    Path("rooms.py").write_text(
        "import qlearn\n"
        "right = [[0, 1, 0], [0, 1, 0], [0, 0, 1]]\n"
        "down = [[1, 0, 0], [0, 0, 1], [0, 0, 1]]\n"
        "rewards = [[0, 0], [0, 8], [0, 0]]\n"
        "grid = [[0, 1], [-1, 2]]\n"
        "rooms = qlearn.MDP([right, down], rewards, terminals=[2], starts=0, grid=grid)"
    )
    out = cli("train", "rooms.py:rooms", "--gamma", 0.5, "--out", "run").out
    assert [re.sub("[A-Z ]", "", row) for row in out.splitlines()[:2]] == ["⇒⇓", "███"]
    page = cli("report", "run", "--task", "rooms.py:rooms", "--json").json["report"]
    assert data(page, "showMap")["frames"][-1]["routes"] == [[0, 1, 3]]
    heat = plots.values(qlearn.load("run", "rooms.py:rooms")).axes[0].images[1].get_array()
    assert heat.round(2).tolist() == [[4, 8], [None, None]]


def test_a_log_is_compared_and_reported(cli):
    rng = np.random.default_rng(0)
    rows = [f"{x},{a},{int(x == a)}" for x, a in rng.integers(2, size=(300, 2))]
    Path("log.csv").write_text("\n".join(["x,offer,gain", *rows]))
    roles = ["--action", "offer", "--reward", "gain", "--algo", "q"]
    out = cli("compare", "log.csv", *roles, "--seeds", 1, "--workers", 1, "--out", "study").out
    assert "the same log" in out
    result = json.loads(Path("study/trials/q/seed-0/result.json").read_text())
    assert result["summary"]["mean_return"] == pytest.approx(1, abs=0.05)
    text = words(cli("report", "study/trials/q/seed-0", "--json").json["report"])
    assert "With the new policy" in text and "--action offer --reward gain" in text
    assert cli("play", "study/trials/q/seed-0").code == 2
