"""The commands that qlearn prints, run as they stand."""

import base64
import html
import io
import re
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from pettingzoo.classic.tictactoe import tictactoe

import qlearn
from qlearn.cli.main import main
from qlearn.pages import commands
from qlearn.pages.paths import without_folders
from qlearn.tasks.naming import load_module
from qlearn.views.play import film

MODULE = """
import os, signal
import gymnasium as gym

class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def __init__(self, prize=1, token=None):
        self.prize, self.steps = prize, 0
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        self.steps += 1
        if self.steps == 50 and os.path.exists("stop"):
            os.remove("stop")
            signal.raise_signal(signal.SIGINT)
        return 0, self.prize * action, True, False, {}

def held_out():
    return Coin(prize=9)

def plain(step):
    return step.reward

gym.register("PrintedCoin-v0", Coin)
"""


@pytest.mark.parametrize(
    ("task", "rules"),
    [
        ("printed_coins:PrintedCoin-v0", []),
        ("{}/my coins.py:Coin", ["--target", "my coins.py:plain"]),
    ],
)
def test_the_next_step_after_ctrl_c_works(cli, tmp_path, monkeypatch, task, rules):
    def forget_the_id():
        gym.registry.pop("PrintedCoin-v0", None)
        sys.modules.pop("printed_coins", None)

    Path("printed_coins.py").write_text(MODULE)
    Path("my coins.py").write_text(MODULE.rpartition("gym.register")[0])
    Path("stop").touch()
    monkeypatch.syspath_prepend(tmp_path)
    flags = ["--task-arg", "prize=3", "--task-arg", "token=SECRET-77", "--algo", "q"]
    flags += ["--eval-task", "my coins.py:held_out", *rules]
    stopped = cli(
        "train", task.format(tmp_path), *flags, "--steps", 20_000, "--out", tmp_path / "run"
    )
    assert stopped.code == 130
    assert "SECRET" not in stopped.err and str(tmp_path) not in stopped.err
    forget_the_id()
    line = stopped.err.splitlines()[-1].replace("=VALUE", "=SECRET-77")
    found = cli(*shlex.split(line)[1:], "--json").json
    forget_the_id()
    assert (found["steps"], found["mean_return"]) == (20_000, 9)
    assert qlearn.load("run").q_table[0].tolist() == pytest.approx([0, 3])


def test_windows_gets_its_own_quotes(monkeypatch):
    flags = {
        "task_arg": {"size": "(1,2)", "say": 'a "b"'},
        "out": "C:\\my runs\\",
        "gamma": "-1e-05",
    }
    assert shlex.split(commands.command("train", "-a b", flags))[2:5] == [
        "./-a b",
        "--task-arg",
        "size=(1,2)",
    ]
    monkeypatch.setattr(sys, "platform", "win32")
    assert commands.command("train", r"tasks\mine.py:Env", flags) == (
        r'qlearn train tasks\mine.py:Env --task-arg "size=(1,2)" --task-arg "say=a \"b\"" '
        r'--out "C:\my runs\\" --gamma=-1e-05'
    )


def test_a_console_with_no_arrows_still_shows_the_route(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), encoding="cp1252"))
    assert main(["solve", "CliffWalking-v1"]) == 0
    sys.stdout.flush()
    rows = raw.getvalue().decode("cp1252").splitlines()
    assert rows[2].split() == [*"R" * 11, "D"] and rows[3].split()[0] == "SU"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/ann lee/my work/env.py", line 3', 'File "env.py", line 3'),
        (r"can't open C:\Users\ann\rows.csv now", "can't open rows.csv now"),
        (r"No such file: 'C:\\Users\\ann lee\\rows.csv'", "No such file: 'rows.csv'"),
        ("data=/mnt/ann/rows.csv", "data=rows.csv"),
        ("ALE/Pong-v5 at https://host/a/b, runs/a/b, 1 / 2, </b>", None),
    ],
)
def test_only_absolute_paths_are_shortened(text, shown):
    assert without_folders(text) == (shown or text)


def printed_commands(text):
    """Those with arguments, in a terminal's output or on a page."""
    found = re.findall(r"(?m)(?:^|>|  |: )(qlearn (?:train|resume|export) [^<\n]+)", text)
    return [html.unescape(line) for line in found]


@pytest.mark.parametrize(
    "task",
    [
        lambda: tictactoe.env,
        lambda: "printed_coins:Coin",
        lambda: lambda: sys.modules["printed_coins"].Coin(),
        lambda: qlearn.Maze.random(25, 25),
        lambda: {"s": [0, 0], "a": [0, 1], "to": [1, 1], "p": [1, 1], "r": [2, 3]},
        lambda: qlearn.Dataset({"a": [0, 1] * 20, "r": [0, 1] * 20}, action="a", reward="r"),
    ],
    ids=["game", "module", "lambda", "maze", "model", "frame"],
)
def test_every_command_on_a_page_runs(cli, tmp_path, monkeypatch, task):
    Path("printed_coins.py").write_text(MODULE.rpartition("gym.register")[0])
    Path("FILE.py").write_text("from printed_coins import Coin as NAME")
    Path("log.csv").write_text("a,r\n" + "0,0\n1,1\n" * 20)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "printed_coins", load_module("printed_coins.py"))
    monkeypatch.setattr(film, "film_data", lambda agent: None)  # which takes a second
    given = task()
    length = {} if isinstance(given, qlearn.Dataset) else {"steps": 100}
    page = qlearn.report(qlearn.train(given, "q", out="RUN", **length)).read_text()
    for found in re.findall(r'href="data:text/plain;base64,([^"]*)"', page):
        Path("maze.txt").write_bytes(base64.b64decode(found))
    lines = printed_commands(page)
    assert lines
    for line in lines:
        result = cli(*shlex.split(line)[1:])
        assert result.code == 0, (line, result.err)


def test_the_command_that_record_prints_runs(cli):
    cli("train", "maze", "--steps", 100, "--out", "run")
    (line,) = printed_commands(cli("record", "run", "my log.csv", "--epsilon", 1).out)
    assert cli(*shlex.split(line)[1:]).code == 0
