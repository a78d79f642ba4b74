import csv
import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from export import agents
from gymnasium import spaces

import qlearn
from qlearn.export import write


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def run(cli):
    Path("maze.txt").write_text("A#G\n...\n")
    qlearn.train("maze.txt", steps=5000, gamma=0.5, out="run")
    return "run"


def test_a_maze_has_rows_columns_and_named_actions(cli, run):
    assert cli("export", run, "table.csv", "--json").json["rows"] == 4
    table = rows("table.csv")
    assert [(r["row"], r["column"], r["tile"], r["best action"]) for r in table] == [
        ("0", "0", "A", "down"),
        ("1", "0", ".", "right"),
        ("1", "1", ".", "right"),
        ("1", "2", ".", "up"),
    ]
    # A step costs 1 and the gold pays 50; there is no way right or down from the last tile.
    last = [table[-1][f"Q({name})"] for name in ("up", "down", "right")]
    assert last == ["49.0", "", ""]
    assert float(table[-2]["Q(right)"]) == -1 + 0.5 * 49


def test_bins_are_ranges_and_parts_are_named(tmp_path):
    space = spaces.Dict({"at": agents.box(2), "gear": spaces.Discrete(2, start=10)})
    agent = agents.table(space, bins=(4, 1), limits=[(-0.6, 0.6), (0, 1)])
    write(agent, tmp_path / "table.csv")
    table = rows(tmp_path / "table.csv")
    ranges = ["[-inf, -0.3)", "[-0.3, 0.0)", "[0.0, 0.3)", "[0.3, inf)"]
    assert [row["observation.at[0]"] for row in table[::2]] == ranges
    assert {row["observation.at[1]"] for row in table} == {"[-inf, inf)"}
    assert table[-1]["observation.gear"] == "11"
    seen = {"at": [9, 0], "gear": 11}
    assert [float(table[-1][f"Q({a})"]) for a in (-1, 0, 1)] == agent.q_values(seen).tolist()
    assert {row["best action"] for row in table} <= {"-1", "0", "1"}
    assert int(table[-1]["best action"]) == agent.act(seen)


def test_a_sparse_table_lists_the_states_that_it_met(tmp_path):
    agent = agents.table(spaces.Discrete(10**9), steps=5)
    write(agent, tmp_path / "table.csv")
    table = rows(tmp_path / "table.csv")
    assert len(table) == 6
    for row in table:
        assert float(row["Q(0)"]) == agent.q_values(int(row["observation"]))[1]


def test_names_are_never_formulas(tmp_path):
    env = agents.Noise(spaces.Discrete(30))
    env.action_names = ["=1+1", '@a,"b"', "-1+2"]
    write(qlearn.TabularQ(env).learn(300), tmp_path / "table.csv")
    found = {row["best action"] for row in rows(tmp_path / "table.csv")}
    assert found == {"'" + name for name in env.action_names}


def test_the_command_describes_the_model(cli, run):
    shown = cli("export", run, "models/policy.onnx").out
    assert "obs: int64 [batch]" in shown
    assert "mask: bool [batch, 4], optional" in shown
    session = onnxruntime.InferenceSession("models/policy.onnx")
    assert session.run(["action"], {"obs": np.array([0, 5])})[0].tolist() == [1, 0]


def test_a_table_is_exported_without_jax(run):
    code = "import sys; sys.modules['jax'] = None; from qlearn.cli.main import main; exit(main())"
    subprocess.run([sys.executable, "-c", code, "export", run, "policy.onnx"], check=True)
    assert onnx.load("policy.onnx").producer_name == "qlearn"


@pytest.mark.parametrize("name", ["table.csv", "policy.onnx"])
def test_an_earlier_export_is_replaced_whole_or_not_at_all(cli, run, name, monkeypatch):
    write(qlearn.TabularQ("maze"), name)
    before = Path(name).read_bytes()

    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        failed = cli("export", run, name)
    assert failed.code == 2
    assert "No space left" in failed.err
    assert Path(name).read_bytes() == before
    assert set(os.listdir()) == {"maze.txt", "run", name}
    assert cli("export", run, name).code == 0
    assert Path(name).read_bytes() != before


def test_no_other_file_is_replaced(cli, run):
    cli("export", run, "theirs.onnx")
    model = onnx.load("theirs.onnx")
    model.producer_name = "another"
    onnx.save(model, "theirs.onnx")
    cli("export", run, "annotated.csv")
    annotated = Path("annotated.csv").read_text().replace("\n", ",notes\n")
    Path("annotated.csv").write_text(annotated)
    Path("text.onnx").write_text("Not a model.")
    Path("binary.csv").write_bytes(bytes(range(256)) * 1000)
    for name in ("theirs.onnx", "annotated.csv", "text.onnx", "binary.csv", "run/metrics.csv"):
        before = Path(name).read_bytes()
        refused = cli("export", run, name)
        assert refused.code == 2
        assert "not an earlier export" in refused.err
        assert Path(name).read_bytes() == before


def test_mistakes_name_their_fix(cli, run, monkeypatch):
    qlearn.DQN("CartPole-v1").save("network")
    os.mkdir("folder.csv")
    assert "End the name in .onnx or .csv" in cli("export", run, "policy.pt").err
    assert "Only a table" in cli("export", "network", "table.csv").err
    assert "Choose another name" in cli("export", run, "folder.csv").err
    assert "another place" in cli("export", run, "maze.txt/table.csv").err
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert ".[onnx]" in cli("export", run, "policy.onnx").err
