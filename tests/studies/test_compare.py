import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from multiprocessing import parent_process
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from studies import own_task
from studies.loopback import wait_until

import qlearn
from qlearn.cli.studies import choices
from qlearn.studies import variants
from qlearn.studies.compare import compare
from qlearn.studies.folder import StudyFolder
from qlearn.summary import summarise
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.task import Task

LAKE = {"steps": 30_000, "seeds": 5, "vary": {"epsilon_start": [1, 0], "double": [False, True]}}


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("trials/*/*/*")}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return compare("FrozenLake-v1", out=tmp_path_factory.mktemp("lake"), workers=2, **LAKE)


def test_each_trial_is_the_run_that_train_gives(lake):
    assert len(lake.trials) == 20
    for variant in lake.variants:
        for trial, outcome in variant.trials:
            alone = qlearn.train("FrozenLake-v1", seed=trial.seed, **trial.settings)
            assert np.array_equal(qlearn.load(lake.folder / trial.name).q_table, alone.q_table)
            assert outcome.score == summarise(alone).score.mean
        assert variant.score.value == pytest.approx(np.mean(sorted(variant.scores)[1:4]))
    assert lake.variants[3].settings["double"] and lake.variants[3].settings["epsilon_start"] == 0


def test_the_table_the_files_and_the_page_agree(lake):
    assert len(lake.differences) == len(read_csv(lake.folder / "differences.csv")) == 6
    assert len(read_csv(lake.folder / "trials.csv")) == 20
    page = (lake.folder / "report.html").read_text()
    assert page.count("<polyline") == page.count("<polygon") == 4
    for variant, row in zip(lake.variants, read_csv(lake.folder / "variants.csv"), strict=True):
        assert tuple(float(row[name]) for name in ("score", "low", "high")) == variant.score
        interval = f"{variant.score.low:.4g} to {variant.score.high:.4g}"
        assert interval in page
        assert any(variant.label in line and interval in line for line in repr(lake).splitlines())


def test_more_seeds_repeat_no_finished_trial(lake, tmp_path):
    shutil.copytree(lake.folder, tmp_path, dirs_exist_ok=True)
    before = stamps(tmp_path)
    more = compare("FrozenLake-v1", out=tmp_path, workers=1, **LAKE | {"seeds": 6})
    assert before.items() < stamps(tmp_path).items()
    assert [v.scores[:5] for v in more.variants] == [v.scores for v in lake.variants]


def test_a_folder_that_holds_something_else_is_refused(lake, tmp_path):
    with pytest.raises(qlearn.QlearnError, match="different study: it differs in settings"):
        compare("FrozenLake-v1", out=lake.folder, **LAKE | {"steps": 10})
    with pytest.raises(qlearn.QlearnError, match="differs in task"):
        compare("FrozenLake-v1", task_args={"is_slippery": False}, out=lake.folder, **LAKE)
    description = json.loads((lake.folder / "study.json").read_text())
    claimed = StudyFolder(lake.folder, description).claimed()
    with claimed, pytest.raises(qlearn.QlearnError, match="in use"):
        compare("FrozenLake-v1", out=lake.folder, **LAKE)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(qlearn.QlearnError, match="other files"):
        compare("maze", out=tmp_path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_failure_is_shown_and_tried_again(tmp_path):
    def make():
        class Fragile(gym.Wrapper):
            def step(self, action):
                for file in tmp_path.glob("once-*"):
                    file.unlink()
                    if file.name == "once-crash":
                        os._exit(9)
                    raise RuntimeError("<b>the arm fell off</b>")
                return self.env.step(action)

        return Fragile(gym.make("FrozenLake-v1"))

    for name in ("crash", "raise"):
        (tmp_path / f"once-{name}").touch()
    keywords = {"seeds": 3, "steps": 200, "workers": 1, "out": tmp_path / "study"}
    found = compare(make, **keywords)
    assert [row["status"] for row in found.trials] == ["failed", "failed", "finished"]
    assert "2 failed" in repr(found) and "process died" in repr(found)
    raised = next(row for row in found.trials if "arm" in row["error"])
    assert raised["error"].startswith("RuntimeError: <b>the arm fell off</b>")
    assert "in step" in Path(raised["traceback"]).read_text()
    assert "&lt;b&gt;the arm" in (found.folder / "report.html").read_text()
    assert compare(make, **keywords).variants[0].failed == 0
    assert not Path(raised["traceback"]).exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_saves_and_the_same_command_resumes(cli, tmp_path, how):
    gate = tmp_path / "gate"
    gate.touch()
    command = ["compare", own_task.write(tmp_path / "mine"), "--task-arg", f"gate={gate}"]
    command += ["--algo", "q", "--steps", "5000", "--seeds", "2"]
    command += ["--workers", "1", "--json"]
    study = subprocess.Popen(
        [sys.executable, "-m", "qlearn", *command], stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        wait_until(lambda: list(tmp_path.glob("gate-*")))
        worker = psutil.Process(int(next(tmp_path.glob("gate-*")).name[5:]))
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if how == signal.SIGINT else os.kill)(study.pid, how)
        errors = study.communicate(timeout=120)[1].decode()
    finally:
        study.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    if how == signal.SIGINT:
        assert study.returncode == 130
        assert "run this again" in errors and "Traceback" not in errors
    (run,) = tmp_path.glob("runs/*/trials/*/*")
    half = qlearn.load(run)
    assert 100 < half.steps < 5000
    gate.unlink()
    found = cli(*command).json
    assert [trial["steps"] for trial in found["trials"]] == [5000, 5000]
    assert Path(found["trials"][0]["run"]).resolve() == run
    assert qlearn.load(run).metrics[: len(half.metrics)] == half.metrics


def test_a_task_reaches_workers_that_cannot_see_its_files(cli, tmp_path, monkeypatch):
    def packed_then_deleted(*arguments, pack=Payload.of):
        payload = pack(*arguments)
        shutil.rmtree(tmp_path / "mine")
        return payload

    monkeypatch.setattr(Payload, "of", packed_then_deleted)
    monkeypatch.delitem(sys.modules, "prizes", raising=False)
    flags = ("--seeds", 1, "--steps", 2000, "--json")
    found = cli("compare", own_task.write(tmp_path / "mine"), *flags).json
    assert found["variants"][0]["score"] == pytest.approx(7, abs=0.5)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/maze.txt").write_text(Task.open("maze").maze.text)
    found = cli("compare", "mine/maze.txt", "--seeds", 1, "--json").json
    assert found["variants"][0]["solved"] == 1


def test_a_script_with_no_guard_and_its_own_registered_task(tmp_path):
    script = own_task.TASK.replace("from prizes import PRIZE", "PRIZE = 3")
    script += """
from qlearn.studies.compare import compare
gym.register("Levers-v0", Levers)
print(compare("Levers-v0", seeds=1, steps=2000).variants[0].score.value)
import sys
assert not sys.modules.keys() & {"jax", "numba", "matplotlib"}, "only workers need these"
"""
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=120)
    assert float(printed) == pytest.approx(3, abs=0.5)


def test_a_changed_task_file_is_another_study(cli, tmp_path):
    command = ("compare", own_task.write(tmp_path), "--seeds", 1, "--out", "study")
    result = cli(*command, "--limits", "((0,1),(0,1),(0,1))")
    assert result.code == 2 and "Every trial failed" in result.err
    (tmp_path / "levers.py").write_text(own_task.TASK.replace("PRIZE *", "-PRIZE *"))
    assert "differs in task" in cli(*command, "--limits", "((0,1),(0,1),(0,1))").err


def test_varying_learners_gives_each_the_settings_that_it_has():
    vary = {"algo": ["q", "dqn"], "hidden": choices("hidden", "8x4,16")}
    combined = variants.combine({"bins": 4}, variants.named(None), vary, pick=None)
    assert combined == {
        "algo=q": {"algo": "q", "bins": 4},
        "algo=dqn hidden=8x4": {"algo": "dqn", "hidden": (8, 4)},
        "algo=dqn hidden=16": {"algo": "dqn", "hidden": (16,)},
    }


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    StudyFolder(tmp_path, {}).write_csv("rows.csv", [{"run": "=1+1", "score": -2}])
    assert read_csv(tmp_path / "rows.csv") == [{"run": "'=1+1", "score": "-2"}]


def test_an_environment_object_is_refused(tmp_path):
    with pytest.raises(qlearn.QlearnError, match="is one object"):
        compare(gym.make("CartPole-v1"), out=tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary doubel=true,false", "Did you mean double?"),
        ("--vary double", "NAME=VALUES"),
        ("--vary double=true,maybe", "true or false"),
        ("--vary double=true --vary double=false", "twice"),
        ("--vary double=true,false --double", "both set and varied"),
        ("--vary seed=1,2", "--seeds"),
        ("--vary algo=q,dq", "Did you mean dqn?"),
        ("--vary slip=0,0.1", "is written task.slip"),
        ("--vary task.slop=0,0.1", "Did you mean slip?"),
        ("--vary task.slip=0,0.1 --task-arg slip=0", "both set and varied"),
        ("--variant a --variant a double=true", "Two variants"),
        ("--variant a --variant A double=true", "differ only in case"),
        ("--variant a algo=q dueling=true --variant b algo=dqn", "no setting 'dueling'"),
        ("--vary target=soft", "a file and a name"),
        ("--seeds 0", "seeds must be"),
        ("--seeds 1000000000", "seeds must be"),
        ("--workers 0", "workers must be"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(cli, tmp_path, flags, message):
    result = cli("compare", "maze", *flags.split())
    assert result.code == 2
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_a_trial_may_start_processes_of_its_own(tmp_path):
    def make():
        return gym.make_vec("Blackjack-v1", 1, "async" if parent_process() else "sync")

    (trial,) = qlearn.compare(make, "q", seeds=1, steps=20, workers=1, out=tmp_path).trials
    assert (trial["status"], trial["steps"]) == ("finished", 20)


def test_a_task_that_crashes_in_the_first_steps_leaves_the_study_alive(tmp_path):
    def make():
        return gym.wrappers.TransformReward(gym.make("Blackjack-v1"), lambda reward: os._exit(9))

    (trial,) = qlearn.compare(make, seeds=1, steps=3000, workers=1, out=tmp_path).trials
    assert "process died" in trial["error"]
