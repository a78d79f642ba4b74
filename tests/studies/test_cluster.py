import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
from studies import own_task
from studies.loopback import cluster, kill, wait_until

import qlearn


def without_paths(trials):
    return [trial | {"run": None} for trial in trials]


def test_one_run_on_a_cluster_is_the_local_one_and_outlives_its_actors(tmp_path):
    with cluster() as ray:
        command = [sys.executable, Path(__file__).with_name("on_cluster.py"), ray.address]
        printed = subprocess.check_output(command, env=ray.environment, cwd=tmp_path, timeout=500)
    found = json.loads(printed.splitlines()[-1])
    assert found["same_values"] and found["same_episodes"]
    assert 400 / 8 <= found["trips"] <= 400 / 8 + 6  # an evaluation may cut a block short
    assert "2 died or hung" in " ".join(found["notes"])
    # Every step is in a finished episode, but for those of the two that are open.
    assert found["steps"] >= 1000
    assert 0 <= found["steps"] - sum(each["length"] for each in found["episodes"]) <= 2 * 6


def test_a_cluster_gives_the_local_results_and_outlives_a_node(cli, tmp_path):
    gate = tmp_path / "gate"
    command = ["compare", own_task.write(tmp_path / "mine"), "--task-arg", f"gate={gate}"]
    command += ["--algo", "q", "--steps", "5000", "--seeds", "2"]
    command += ["--vary", "double=true,false", "--json"]
    local = cli(*command, "--workers", 1).json

    gate.touch()
    with cluster() as ray:
        study = subprocess.Popen(
            [sys.executable, "-m", "qlearn", *command, "--ray", ray.address, "--out", "far"],
            env=ray.environment,
            stdout=subprocess.PIPE,
        )
        ray.ending.callback(study.kill)
        wait_until(lambda: (tmp_path / "far/study.json").exists() or study.poll() is not None)
        shutil.rmtree(tmp_path / "mine")

        def second_is_mid_trial():
            assert study.poll() is None
            workers = psutil.Process(ray.second_node).children(recursive=True)
            return any((tmp_path / f"gate-{worker.pid}").exists() for worker in workers)

        wait_until(second_is_mid_trial)
        kill(ray.second_node)
        gate.unlink()
        far = json.loads(study.communicate(timeout=180)[0])

    assert [trial["status"] for trial in far["trials"]] == ["finished"] * 4
    assert without_paths(far["trials"]) == without_paths(local["trials"])
    for ours, theirs in zip(local["trials"], far["trials"], strict=True):
        assert (qlearn.load(ours["run"]).q_table == qlearn.load(theirs["run"]).q_table).all()


def test_an_address_with_no_cluster_is_refused_and_leaves_nothing(cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli("compare", "maze", "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert result.code == 2
    assert "Can't reach a Ray cluster" in result.err
    assert not list(tmp_path.iterdir())
