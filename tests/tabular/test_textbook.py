"""The examples, against the numbers in the books."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        path = EXAMPLES / "textbook" / f"{name}.py"
        found = runpy.run_path(str(path))
        assert len(path.read_text().splitlines()) < 30
        assert (tmp_path / f"{name}.png").stat().st_size
        return found

    return run


def test_four_by_three(run):
    found = run("four_by_three")
    assert found["exact"].values[[0, 1, 2, 8]].round(3).tolist() == [0.812, 0.868, 0.918, 0.705]
    assert found["agent"].q_values(8).max() == pytest.approx(0.705, abs=0.01)


def test_grid_world(run):
    found = run("grid_world")
    assert found["best"].values[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    assert found["at_random"].values[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]


def test_gambler(run):
    """Bold play wins from 25 by two heads, and from 75 by one head or else from 50."""
    found, bold = run("gambler"), [0.4**2, 0.4, 0.4 + 0.6 * 0.4]
    assert found["exact"].values[25:100:25] == pytest.approx(bold)
    assert found["agent"].q_table.max(axis=1)[25:100:25] == pytest.approx(bold, abs=0.03)
    assert found["agent"].evaluate(20_000).mean > 0.37
    assert np.unique(found["curves"]["Sweep 1"]).tolist() == [0, 0.4]


def test_windy(run):
    assert run("windy")["agent"].evaluate(1).mean == -15


def test_cliff_walking(run):
    found = run("cliff_walking")
    assert found["while_training"]["SARSA"] > found["while_training"]["Q-learning"] + 15
    assert found["path"]["Q-learning"] == 13 < found["path"]["SARSA"]


def test_dyna_maze(run):
    """The book finds about 25, 5 and 3 episodes."""
    none, some, many = run("dyna_maze")["episodes_needed"].values()
    assert 18 <= none <= 35
    assert 1 < many <= 3 < some <= 7


def test_mountain_car(run):
    assert run("mountain_car")["score"] >= -120
