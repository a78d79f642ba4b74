"""Environments from other packages start with no wrapper, and their runs come back."""

import numpy as np
import pytest

from qlearn.tasks.observations import read_many
from qlearn.tasks.task import Task


@pytest.mark.parametrize(
    "name", ["popgym-AutoencodeEasy-v0", "pettingzoo.classic.tictactoe.tictactoe:env"]
)
def test_a_table_trains_and_resumes(cli, name):
    trained = cli("train", name, "--algo", "q", "--steps", 300, "--out", "run", "--json").json
    again = ["--task", name] if ":" in name else []
    assert cli("eval", "run", *again, "--json").json["mean_return"] == trained["mean_return"]
    assert cli("resume", "run", *again, "--steps", 100, "--json").json["steps"] == 400


def test_minigrids_missions_are_told_apart():
    task = Task.open("MiniGrid-GoToDoor-5x5-v0")
    observations = [task.env.reset(seed=seed)[0] for seed in range(30)]
    *_, missions = read_many(task.leaves, observations)
    assert len(np.unique(missions, axis=0)) == len({each["mission"] for each in observations}) == 6
