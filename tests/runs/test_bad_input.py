import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from runs.common import WALKS, assert_refused, flags, new, observations, one_environment
from runs.walks import Endless

import qlearn
from qlearn import errors

MISTAKES = {
    "trian maze": "Did you mean train?",
    "train CartPol-v1": "Did you mean CartPole-v1?",
    "train Taxi-v3": "Did you mean Taxi-v4?",
    "train mazes/none.txt": "no maze file",
    "train none.py:Env": "no file none.py",
    "train WALKS:Wlak": "Did you mean Walk?",
    "train maze --gama 0.9": "Did you mean --gamma?",
    "train maze --algo dqm": "Did you mean dqn?",
    "train maze --task-arg slipp=0.1": "Did you mean slip?",
    "train maze --task-arg slip": "KEY=VALUE",
    "train maze --gamma 1.5": "from 0 to 1",
    "train maze --gamma nan": "must be a number",
    "train maze --steps -5": "from 1 to",
    "train maze --steps many": "whole number",
    "train maze --preset textbok": "default or textbook",
    "train maze --algo q --dueling": "TabularQ has no setting 'dueling'",
    "train pong --algo dqn --bins 5": "DQN has no setting 'bins'",
    "train pong --algo dqn --burn-in 5": "DQN has no setting 'burn_in'",
    "train pong --steps 1000 --warmup 5000": "Lower warmup",
    "train pong --replay-size 2": "Make it at least",
    "train pong --hidden 65536 65536": "past the limit",
    "train maze --action-bins 5": "is for amounts",
    "train WALKS:OldGym": "old-style Gym",
    "train maze --out /dev/null/run": "Choose another folder",
    "eval none": "no such folder",
    "eval .": "has no run.json",
    "resume none": "no such folder",
    "export none policy.onnx": "no such folder",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_its_fix_and_leaves_nothing(cli, command):
    words = [word.replace("WALKS", WALKS) for word in shlex.split(command)]
    assert_refused(cli(*words), MISTAKES[command])
    assert not os.listdir()


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("Walk --task-arg fault=outside", ["step 7", "outside its space"]),
        ("Walk --task-arg fault=shape", ["step 7", "shape (3,)"]),
        ("Walk --task-arg fault=nan", ["step 7", "NaN", "The action was"]),
        ("FourValues", ["old-style Gym"]),
    ],
)
def test_an_environments_mistake_is_named(cli, algo, task, words):
    name, *arguments = task.split()
    settings = flags(algo, **one_environment(algo))
    assert_refused(cli("train", f"{WALKS}:{name}", *arguments, *settings), *words)


def test_act_refuses_bad_observations_and_masks(algo, sample):
    agent = qlearn.load(sample(algo))
    seen, count = observations(agent)[0], agent.task.actions.count
    for given, cause in [
        ((seen * np.nan,), "NaN"),
        ((np.zeros((2, 2, 2)),), "shape"),
        (("left",), "as numbers"),
        ((seen, [0] * count), "allows no action"),
        ((seen, [1] * (count + 1)), "one entry for each action"),
    ]:
        with pytest.raises(qlearn.QlearnError, match=cause):
            agent.act(*given)


def test_a_mistyped_keyword_names_the_nearest(algo):
    with pytest.raises(qlearn.QlearnError, match="Did you mean gamma"):
        new(algo, gama=0.9)
    for theirs, ours in {"alpha": "learning_rate", "discount": "gamma"}.items():
        with pytest.raises(qlearn.QlearnError, match=f"Did you mean {ours}"):
            new(algo, **{theirs: 0.9})


@pytest.mark.parametrize(
    "files",
    [
        ("memory.max", "memory.current", "inactive_file"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_a_containers_memory_limit_counts(files, tmp_path, monkeypatch):
    limit, usage, cached = files
    (tmp_path / "memory").mkdir()
    (tmp_path / limit).write_text("900000000\n")
    (tmp_path / usage).write_text("700000000\n")
    (tmp_path / limit).with_name("memory.stat").write_text(f"anon 5\n{cached} 100000000\n")
    monkeypatch.setattr(errors, "CGROUP_ROOT", tmp_path)
    with pytest.raises(qlearn.QlearnError, match=r"0\.3 GB are free"):
        qlearn.DQN("pong", replay_size=10**7).prepare()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("pong --replay-size 1e8", "Lower replay_size"),
        ("pong --algo drqn --replay-size 1e8", "Lower replay_size"),
        ("huge.txt", "maze"),
    ],
)
def test_too_large_is_refused_before_it_is_allocated(cli, monkeypatch, command, cause):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e9))
    Path("huge.txt").write_text("AG\n" + ("." * 2000 + "\n") * 2000)
    assert_refused(cli("train", *command.split()), cause)
    assert os.listdir() == ["huge.txt"]


def test_a_table_too_large_for_memory_is_refused_before_it_grows(monkeypatch):
    class Wide(Endless):
        observation_space, action_space = spaces.Discrete(10**6), spaces.Discrete(100_000)

        def step(self, action):
            self.steps += 1
            return self.steps, 0.0, False, False, {}

    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    agent = qlearn.TabularQ(Wide)
    with pytest.raises(qlearn.QlearnError, match=r"A table of .* GB are free"):
        agent.learn(1000)
    assert agent.table.cells.nbytes < 1e8


def test_a_read_only_install_with_no_home_trains(tmp_path):
    # A file where a folder must go keeps even root from writing.
    site = tmp_path / "site"
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(qlearn.__file__).parent, site / "qlearn", ignore=skip)
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    before = set(site.rglob("*"))
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "JAX_"))}
    code = (
        "import qlearn; print(qlearn.__file__);"
        "qlearn.train('maze', steps=9, preset='textbook', out='table', quiet=True);"
        "qlearn.train('CartPole-v1', steps=9, preset='textbook', hidden=4, out='network',"
        "quiet=True)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=kept | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(site)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(str(site))
    assert [qlearn.load(tmp_path / run).steps for run in ("table", "network")] == [9, 9]
    assert set(site.rglob("*")) == before
