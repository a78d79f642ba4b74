"""What a report says, read as text."""

import base64
import errno
import html
import io
import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import qlearn
from qlearn.pages import charts
from qlearn.summary import summarise
from qlearn.views.play import film
from qlearn.views.report import report, tables
from qlearn.views.report.diagnosis import diagnose

OWN = """
import gymnasium as gym

class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, 7.0 * action, True, False, {}
"""


def words(path):
    page = re.sub(r"<(script|style)>.*?</\1>", "", Path(path).read_text(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def data(path, function):
    return json.loads(re.search(rf"^{function}\((.*)\);$", Path(path).read_text(), re.M)[1])


def titles(agent, found=None):
    return [finding.title for finding in diagnose(agent, found)]


def test_a_maze_s_report_leads_with_its_verdict(cli, maze_run):
    assert cli("report", maze_run).out == f"{maze_run / 'report.html'}\n"
    text = words(maze_run / "report.html")
    # Eight steps, two of them onto food, and the gold.
    assert "Score 44 one episode, repeated in all 100 plays Random play -" in text
    assert "Optimal play 44" in text
    assert "up 0.0% down 50.0% left 0.0% right 50.0%" in text
    assert "4, 3 " in text and "4, 4 " not in text  # the gold has no row in the Q-table
    assert cli("report", maze_run, "--json").json["warnings"] == []


def test_a_task_of_your_own_needs_no_pictures_and_need_not_be_given(cli):
    Path("own.py").write_text(OWN)
    cli("train", "own.py:Coin", "--steps", 2000, "--out", "run")
    assert "--task" in cli("report", "run", "--json").json["warnings"][0]
    assert "Learning curve" in words("run/report.html")
    assert "Score" not in words("run/report.html")

    assert cli("report", "run", "--task", "own.py:Coin").code == 0
    assert "Score 7 " in words("run/report.html")
    assert "gives no pictures" in words("run/report.html")
    assert data("run/report.html", "showFilm")["frames"][0]["values"] == [0, 7]


def test_pong_has_its_game_beside_the_agent_s_values(pong_run, tmp_path):
    shown = data(report(pong_run, tmp_path / "page.html"), "showFilm")
    assert shown["actions"] == ["Up", "Stop", "Down"]
    first = shown["frames"][0]
    assert first["action"] == shown["actions"][np.argmax(first["values"])]
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(first["scene"].split(",")[1]))))
    assert picture[120, 2].min() > 200 > picture[10, 2].max()  # a paddle, and the court above it


@pytest.mark.parametrize(
    "task", [qlearn.Maze("A.F\n.#G", slip=0.1), "FrozenLake-v1"], ids=["object", "name"]
)
def test_the_page_s_commands_repeat_the_run(cli, task):
    arguments = {"desc": ["SFF", "FHG"]} if isinstance(task, str) else None
    agent = qlearn.TabularQ(task, task_args=arguments, seed=3, double=True, steps=900)
    agent.learn().learn(200)
    page = report(agent, "page.html").read_text()
    for found in re.findall(r'href="data:text/plain;base64,([^"]*)"', page):
        Path("maze.txt").write_bytes(base64.b64decode(found))
    for command in html.unescape(re.search(r'id="commands">(.*?)<', page, re.S)[1]).splitlines():
        assert cli(*shlex.split(command)[1:]).code == 0
    assert np.array_equal(qlearn.load("runs/again").q_table, agent.q_table)


def test_only_a_page_of_its_own_is_replaced(cli, maze_run):
    Path("notes.html").write_text("mine")
    assert "didn't draw it" in cli("report", maze_run, "--out", "notes.html").err
    assert Path("notes.html").read_text() == "mine"
    assert cli("report", maze_run, "--out", ".").code == 2
    assert [cli("report", maze_run, "--out", "new/page.html").code for _ in range(2)] == [0, 0]


def test_a_large_maze_whose_values_don_t_pack_fits_in_five_megabytes(tmp_path):
    rng = np.random.default_rng(0)
    maze, values = qlearn.Maze.random(300, 300), rng.normal(size=(90_000, 4))
    agent = qlearn.TabularQ(maze, initial_q=values).learn(1000)
    agent.snapshots = {step: rng.normal(size=(90_000, 4)).astype("f4") for step in range(1, 12)}
    page = report(agent, tmp_path / "page.html")
    assert page.stat().st_size < 5e6
    assert data(page, "showMap")["frames"][-1]["step"] == 1000


def test_a_maze_too_large_for_the_map_gets_a_picture(maze_run, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_TILES", 24)
    page = report(maze_run, tmp_path / "page.html").read_text()
    assert "data:image/png" in page and "showMap" not in page


def test_a_slow_task_is_played_less_and_still_scored(tmp_path, monkeypatch):
    class Slow(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)
        now = 0.0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.age = 0
            return 0, {}

        def step(self, action):
            Slow.now, self.age = Slow.now + 1, self.age + 1
            return 0, self.np_random.normal(100 * action), self.age == 2, False, {}

    agent = qlearn.train(Slow, "q", steps=1000)
    monkeypatch.setattr(time, "perf_counter", lambda: Slow.now)
    Slow.now = 0.0
    text = words(report(agent, tmp_path / "page.html"))
    assert float(re.search(r"Score (\S+) 95% interval", text)[1]) == pytest.approx(200, abs=3)
    assert Slow.now < 30  # where 100 episodes of each kind would take 400


def test_a_full_disk_leaves_the_old_report(maze_run, tmp_path, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent = qlearn.load(maze_run)
    page = report(qlearn.TabularQ("maze"), tmp_path / "page.html")
    before = page.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(qlearn.QlearnError, match="No space"):
        report(agent, page)
    assert page.read_bytes() == before and list(tmp_path.iterdir()) == [page]


def test_a_report_holds_no_secret_and_no_folder(cli, tmp_path):
    Path("own.py").write_text(OWN + "    def __init__(self, url, data): pass\n")
    task = f"{tmp_path}/own.py:Coin"
    flags = ["--task-arg", "url=db://me:hunter22@host/x", "--task-arg", f"data={tmp_path}/rows.csv"]
    cli("train", task, *flags, "--steps", 100, "--out", tmp_path / "run")
    for again in ([], ["--task", task, *flags]):
        page = Path(cli("report", tmp_path / "run", *again, "--json").json["report"])
        assert "hunter22" not in page.read_text() and str(tmp_path) not in page.read_text()
        assert "own.py:Coin --task-arg data=rows.csv --task-arg url=VALUE" in words(page)


def test_a_loop_of_your_own_has_a_report_with_no_environment(tmp_path):
    agent = qlearn.TabularQ((gym.spaces.Discrete(1), gym.spaces.Discrete(2)), steps=400)
    for step in range(400):
        agent.update(0, step % 2, 3 if step < 200 else 5, 0, True, False)
    agent.save(tmp_path / "run")
    for source in (agent, tmp_path / "run"):
        text = words(report(source, tmp_path / "page.html"))
        assert "Return late in training 5 " in text and "Return early in training 3 " in text
        assert "Learning curve" in text and "The Q-table" in text
        assert "wasn't at hand" not in text and "qlearn train" not in text


def test_a_penalty_that_is_avoided_hides_no_wild_value():
    def two_doors(**settings):
        model = qlearn.MDP([[[0, 1], [0, 1]]] * 2, [[1, -1e6], [0, 0]], terminals=[1], starts=0)
        agent = qlearn.train(model, preset="textbook", epsilon=1, steps=20, **settings)
        return titles(agent, summarise(agent))

    far = "The values are far from the returns."
    assert far in two_doors(learning_rate=0.01, initial_q=500)
    assert far not in two_doors(learning_rate=1)


def test_a_renderer_that_fails_costs_only_the_pictures(corridor):
    class Blind(corridor):
        render_mode = "rgb_array"

        def render(self):
            raise RuntimeError("no OpenGL")

    shown = film.film_data(qlearn.TabularQ(Blind, bins=5))
    assert "RuntimeError: no OpenGL" in shown["note"] and shown["frames"][0]["scene"] == "[0]"


def test_a_slow_renderer_gives_fewer_frames(monkeypatch):
    times = iter(np.arange(0, 100, 0.1))
    agent = qlearn.TabularQ("CliffWalking-v1")  # untrained, so it never ends
    monkeypatch.setattr(film.time, "perf_counter", lambda: next(times))
    shown = film.film_data(agent)
    assert shown["drawn"] and not shown["is_whole"]
    assert len(shown["frames"]) < 15


def test_a_report_leaves_training_as_it_was(tmp_path):
    watched, alone = (qlearn.TabularQ("Blackjack-v1", steps=2000) for _ in range(2))
    assert "Nothing has been learned" in words(report(watched, tmp_path / "page.html"))
    report(watched.learn(1000), tmp_path / "page.html")
    assert np.array_equal(watched.learn().q_table, alone.learn().q_table)


def test_a_table_s_report_loads_neither_jax_nor_matplotlib(maze_run, tmp_path):
    code = "import sys; from qlearn.views.report import report; report(*sys.argv[1:]); "
    code += "print(sorted({'jax', 'matplotlib'} & set(sys.modules)))"
    command = [sys.executable, "-c", code, maze_run, tmp_path / "page.html"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


def test_no_reward_and_an_unvisited_table_are_named():
    agent = qlearn.train("FrozenLake8x8-v1", preset="textbook", steps=100)
    assert titles(agent) == ["No reward was ever seen.", "Much of the table was never visited."]
    assert "Of the 212 legal" in diagnose(agent, None)[1].text  # 64 less 10 holes and the goal
    assert "This is no better than random play." in titles(agent, summarise(agent))


@pytest.mark.parametrize("task", ["Taxi-v4", "Blackjack-v1", qlearn.Maze("A#...\n.#...\nG#...")])
def test_states_that_can_t_occur_are_not_missed(task):
    assert "Much of the table was never visited." not in titles(qlearn.train(task, steps=20_000))


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ({"score": np.arange(40.0)}, ["The score was still rising."]),
        # One early disaster hides nothing.
        ({"score": np.append(-1e6, np.arange(39.0))}, ["The score was still rising."]),
        ({"score": np.minimum(np.arange(40.0), 15)}, []),
        ({"score": np.random.default_rng(0).normal(size=40)}, []),
        ({"train_return": np.arange(40.0), "epsilon": np.linspace(1, 0, 40)}, []),
        ({"train_return": np.full(40, -200.0)}, ["Every episode scored the same."]),
        # Rewards of 1, discounted by 0.9, add up to 10 at most.
        ({"predicted": np.linspace(0, 12, 40)}, []),
        ({"predicted": np.linspace(0, 500, 40)}, ["The values diverged."]),
        ({"error": np.linspace(0, 1e9, 40)}, ["The values diverged."]),
    ],
)
def test_the_curves_are_read(maze_run, columns, found):
    agent = qlearn.load(maze_run)
    agent.metrics = [
        {"steps": 2500 * (i + 1), "largest_reward": 1.0} | {k: v[i] for k, v in columns.items()}
        for i in range(40)
    ]
    assert titles(agent) == found


def test_a_chart_places_points_by_its_ticks():
    line = charts.Line("a", [10, 1000, 10**5, 10**9], [-1e9, 5, np.nan, 10])
    at = charts.layout(charts.Chart("", "", [line], {"b": 8}, log_x=True, floor=0))
    assert at.lines[0].points == "0,100 25,50 100,0"
    assert at.levels == [("b", 8, 20)]
    assert at.x_ticks == [("10", 0), ("1k", 25), ("100k", 50), ("10M", 75), ("1B", 100)]
    assert at.y_ticks[:2] == [("0", 100), ("2", 80)]
