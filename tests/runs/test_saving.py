import importlib.util
import itertools
import os
import resource
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from runs.common import (
    TASKS,
    WALKS,
    assert_refused,
    assert_same_runs,
    contents,
    flags,
    new,
    one_environment,
)
from runs.walks import Walk
from safetensors.numpy import load_file

import qlearn
from qlearn.agent import arrays
from qlearn.agent.runs.run import RunFolder
from qlearn.agent.training import driver


def test_a_new_run_overwrites_nothing(cli, algo, half):
    Path("notes").mkdir()
    Path("notes/metrics.csv").write_text("mine")
    before = contents(".")
    causes = {half: "qlearn resume", "notes": "other files", "notes/metrics.csv": "is a file"}
    for out, cause in causes.items():
        assert_refused(cli("train", TASKS[algo], *flags(algo), "--out", out), cause)
        with pytest.raises(qlearn.QlearnError, match=cause):
            new(algo).save(out)
    assert contents(".") == before
    assert os.listdir("notes") == ["metrics.csv"]


def test_unnamed_runs_get_folders_of_their_own(cli):
    found = [cli("train", "maze", "--steps", 50, "--json").json["run"] for _ in range(2)]
    assert found == ["runs/maze-1", "runs/maze-2"]


def test_a_run_in_use_has_one_writer(cli, half):
    (half / "notes.txt").write_text("mine")
    agent = qlearn.load(half)
    agent.checkpoint_to(half)
    tried = []
    agent.learn(callback=lambda row: tried.append(cli("resume", half)) or True)
    assert_refused(tried[0], "in use by another process")
    assert qlearn.load(half).steps == agent.steps
    assert (half / "notes.txt").read_text() == "mine"


def test_an_agent_never_overwrites_progress_made_since_it_loaded(half):
    stale = qlearn.load(half)
    qlearn.load(half).learn(40).save(half)
    before = contents(half)
    with pytest.raises(qlearn.QlearnError, match="has changed since"):
        stale.learn(4).save(half)
    assert contents(half) == before


def test_a_save_cut_short_between_any_two_files_resumes_exactly(algo, half, sample, tmp_path):
    later = tmp_path / "later"
    agent, names, replace = qlearn.load(half).learn(200), [], os.replace
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", lambda old, new: (replace(old, new), names.append(new.name)))
        agent.save(later)
    assert len(names) >= 4
    for count in range(1, len(names)):
        torn = shutil.copytree(half, tmp_path / f"torn-{count}")
        for place, name in enumerate(names):
            shutil.copy(later / name, torn / (name if place < count else f".{name}.partial"))
        qlearn.load(torn).learn().save(torn)
        assert_same_runs(torn, sample(algo))
        assert not list(torn.glob("*.partial"))


def test_a_few_kills(tmp_path):
    spec = importlib.util.spec_from_file_location(
        "kills", Path(__file__).parents[2] / "benchmarks" / "kills.py"
    )
    kills = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kills)
    counts = kills.campaign(tmp_path, ["TabularQ", "DQN", "DRQN"], seed=0)  # raises at a fault
    assert [count["kills"] for count in counts.values()] == [1, 1, 1]


@pytest.mark.parametrize("room", [0.01, 0.9])
def test_a_full_disk_leaves_the_last_checkpoint(cli, algo, half, sample, monkeypatch, room):
    before, write = contents(half), RunFolder.write
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    most = int(room * (half / "checkpoint.safetensors").stat().st_size)

    def cramped(folder, saved):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, usual[1]))
        try:
            write(folder, saved)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    agent = qlearn.load(half)
    agent.checkpoint_to(half)
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write", cramped)
        assert_refused(cli("resume", half, "--steps", 20), "Can't save", "at step", "too large")
        with pytest.raises(qlearn.QlearnError, match="at step 520"):
            agent.learn(20)
    assert contents(half) | {Path("metrics.csv"): b""} == before | {Path("metrics.csv"): b""}
    agent.learn()  # nothing was lost from memory either
    assert_same_runs(half, sample(algo))


def assert_finite(run):
    saved = load_file(run / "checkpoint.safetensors")
    assert all(np.isfinite(array).all() for array in saved.values())


@pytest.mark.parametrize("fault", ["nan", "infinity"])
def test_a_bad_reward_names_its_step_and_leaves_a_finite_checkpoint(algo, fault, tmp_path):
    agent = new(algo, Walk(fault), **one_environment(algo))
    agent.checkpoint_to(tmp_path)
    with pytest.raises(qlearn.QlearnError, match=r"At step 7: .*reward"):
        agent.learn()
    assert_finite(tmp_path)
    assert qlearn.load(tmp_path).steps == 6
    assert qlearn.load(tmp_path, task=Walk()).learn(10).steps == 16


def test_an_environments_exception_keeps_its_traceback_and_the_work(cli, algo):
    arguments = ["--task-arg", "fault=exception", "--task-arg", "at=23", "--out", "run"]
    with pytest.raises(RuntimeError, match="the simulator broke") as caught:
        cli("train", f"{WALKS}:Walk", *flags(algo, **one_environment(algo)), *arguments)
    assert "step 23" in caught.value.__notes__[0]
    assert qlearn.load("run").steps == 22


@pytest.mark.parametrize("algo", ["dqn", "drqn"])
def test_diverging_values_are_never_saved(algo, tmp_path, eager_saves):
    agent = new(algo, learning_rate=1e6, warmup=600)
    agent.checkpoint_to(tmp_path)
    with pytest.raises(qlearn.QlearnError, match=r"diverged by step \d"):
        agent.learn()
    for again in (agent.learn, lambda: agent.save(tmp_path)):
        with pytest.raises(qlearn.QlearnError, match="by step"):
            again()
    assert 500 <= qlearn.load(tmp_path).steps < agent.steps
    assert_finite(tmp_path)


@pytest.mark.parametrize("small_file", [0, 2**26])
def test_saving_works_where_an_open_file_cant_be_replaced(half, monkeypatch, small_file):
    """As on Windows, with metrics.csv open in a spreadsheet."""
    replace = os.replace

    def strictly(old, new):
        if str(new) in [file.path for file in psutil.Process().open_files()]:
            raise PermissionError(13, "Access is denied")
        replace(old, new)

    monkeypatch.setattr(os, "replace", strictly)
    monkeypatch.setattr(arrays, "_SMALL_FILE", small_file)
    idle, agent = qlearn.load(half), qlearn.load(half)
    agent.checkpoint_to(half)
    with (half / "metrics.csv").open():
        agent.learn()
    assert qlearn.load(half).metrics == agent.metrics != idle.metrics


def test_arrays_in_any_memory_order_are_kept(tmp_path):
    table = np.arange(24.0).reshape(4, 6)
    given = {"turned": table.T, "strided": table[::2, ::3], "scalar": np.float32(3)}
    arrays.write(tmp_path / "file", given, {})
    np.testing.assert_equal(dict(arrays.ArrayFile(tmp_path / "file")), given)


@pytest.mark.parametrize(
    ("disk", "largest", "seconds"),
    [(1e9, 1e5, 60), (1e8, 1e7, 600), (1e9, 7e9, 3600), (1e8, 7e9, 36_000)],
)
def test_checkpoints_keep_coming_and_take_under_a_twentieth(monkeypatch, disk, largest, seconds):
    """On a pretend clock, with a replay that grows by 7 MB a second as Atari's does."""
    clock = SimpleNamespace(learning=0.0, saving=0.0, saves=[0.0])
    now = SimpleNamespace(perf_counter=lambda: clock.learning + clock.saving)
    monkeypatch.setattr(driver, "time", now)

    def size():
        return min(largest, 1e5 + 7e6 * clock.learning)

    def save():
        clock.saving += 0.02 + size() / disk
        clock.saves.append(clock.learning)

    saver = driver.Saver(save, size)
    while clock.learning < seconds:
        clock.learning += 0.25
        if saver.is_due:
            saver.save()
    saver.save()
    assert clock.saving < 0.05 * seconds
    assert clock.saves[1] < 5
    assert max(b - a for a, b in itertools.pairwise(clock.saves)) < seconds / 9
