"""Playback in a terminal, and recordings."""

import io
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from rich.console import Console

import qlearn
from qlearn.tasks.maze import COLOURS
from qlearn.views.play import film, playback


@pytest.fixture
def watch(monkeypatch):
    """Plays on a small terminal. Returns its frames and the last moment."""
    monkeypatch.setattr(playback.time, "sleep", lambda seconds: None)

    def play(agent):
        frames = []
        update = playback.Live.update
        monkeypatch.setattr(
            playback.Live,
            "update",
            lambda live, text, **how: frames.append(text.plain) or update(live, text, **how),
        )
        console = Console(file=io.StringIO(), force_terminal=True, width=40, height=20)
        last = playback.play(agent, console)
        assert all(len(frame.splitlines()) <= 20 for frame in frames)
        return frames, last

    return play


def test_a_maze_larger_than_the_terminal_is_followed(watch):
    frames, last = watch(qlearn.train(qlearn.Maze("A" + "." * 28 + "G"), steps=20_000))
    assert (len(frames), last.total) == (30, 50 - 29)
    assert frames[2].startswith("A o @ . ")
    assert frames[-1].splitlines() == ["o " * 19 + "@ ", "Step 29, return 21"]


def test_pong_s_ball_moves_beside_the_bars(watch, pong_run):
    frames, _ = watch(qlearn.load(pong_run))
    places = [next(line.index("●") for line in f.splitlines() if "●" in line) for f in frames[:9]]
    assert places == sorted(set(places), reverse=True)  # it is served toward the rival
    assert [line.split()[0] for line in frames[0].splitlines()[-3:]] == ["Up", "Stop", "Down"]


def test_a_pipe_gets_only_the_end(cli, maze_run):
    out = cli("play", maze_run).out
    assert out.count("@") == 1 and "\x1b" not in out
    assert out.endswith("Step 8, return 44\n")
    found = cli("play", maze_run, "--json").json
    assert (found["steps"], found["return"], found["terminated"]) == (8, 44, True)


def test_a_gif_shows_each_step(cli, maze_run):
    for _ in range(2):  # it may replace its own recording
        assert cli("play", maze_run, "--gif", "maze.gif", "--json").json["steps"] == 8
    tiles = []
    with Image.open("maze.gif") as gif:
        for frame in range(gif.n_frames):
            gif.seek(frame)
            centres = np.array(gif.convert("RGB"), int)[32::64, 32::64]
            tiles += np.argwhere(abs(centres - COLOURS["A"]).max(axis=2) < 16).tolist()
    assert tiles == cli("eval", maze_run, "--json").json["route"]

    Image.new("P", (2, 2)).save("mine.gif")
    mine = Path("mine.gif").read_bytes()
    assert cli("play", maze_run, "--gif", "mine.gif").code == 2
    assert Path("mine.gif").read_bytes() == mine


def test_an_endless_episode_s_gif_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(film, "GIF_STEPS", 5)
    last = film.record(qlearn.TabularQ("CliffWalking-v1"), tmp_path / "cliff.gif")
    assert (last.step, last.terminated) == (5, False)


def test_an_environment_object_is_recorded_as_it_is(tmp_path):
    env = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    assert film.record(qlearn.train(env, steps=50_000), tmp_path / "lake.gif").total == 1


def test_a_task_that_can_t_draw_says_how_to(corridor, tmp_path, monkeypatch):
    with pytest.raises(qlearn.QlearnError, match="render_mode"):
        film.record(qlearn.TabularQ(corridor, bins=5), tmp_path / "none.gif")
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(qlearn.QlearnError, match="render extra"):
        film.record(qlearn.TabularQ("FrozenLake-v1"), tmp_path / "none.gif")
    assert not (tmp_path / "none.gif").exists()
