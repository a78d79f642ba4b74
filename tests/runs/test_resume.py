import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from runs.common import STEPS, TASKS, WALKS, assert_same_runs, flags, new, observations
from runs.walks import Walk
from safetensors.numpy import load_file

import qlearn
from qlearn.agent import interrupts
from qlearn.deep.learning import checkpoint


@pytest.fixture
def signal_at(monkeypatch):
    """Sends signals at the nth time that one is looked for: between chunks, or in evaluation."""
    check = interrupts.check

    def arm(count, *numbers):
        turns = iter(range(1, 10**9))

        def counted():
            learning = signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            if learning and next(turns) == count:
                for number in numbers:
                    signal.raise_signal(number)
            check()

        monkeypatch.setattr(interrupts, "check", counted)

    return arm


def test_uneven_stops_change_nothing(algo, sample, tmp_path):
    new(algo).save(tmp_path)
    for steps in (1, 7, 123, 4, 389, 51):
        qlearn.load(tmp_path).learn(steps).save(tmp_path)
    agent = qlearn.load(tmp_path)
    agent.learn().save(tmp_path)
    assert agent.steps == STEPS
    assert_same_runs(tmp_path, sample(algo))


def test_a_new_process_ends_as_the_unbroken_run(algo, half, sample):
    with pytest.raises(AssertionError):
        assert_same_runs(half, sample(algo))
    code = "import qlearn, sys; qlearn.load(sys.argv[1]).learn().save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, half], check=True)
    assert_same_runs(half, sample(algo))


def test_a_replay_in_many_blocks_resumes_exactly(sample, tmp_path, monkeypatch):
    whole = sample("dqn")
    monkeypatch.setattr(checkpoint, "PIECE_BYTES", 1300)
    new("dqn").learn(140).save(tmp_path)
    assert sum("vector" in name for name in load_file(tmp_path / "checkpoint.safetensors")) > 2
    agent = qlearn.load(tmp_path).learn()
    monkeypatch.undo()
    agent.save(tmp_path)
    assert_same_runs(tmp_path, whole)


def test_resume_finishes_the_plan_and_then_goes_further(cli, half):
    assert cli("resume", half, "--json").json["steps"] == STEPS
    assert cli("resume", half, "--json").json["steps"] == STEPS
    assert cli("resume", half, "--steps", 40, "--json").json["steps"] == STEPS + 40


def test_signals_anywhere_print_a_command_that_ends_as_the_unbroken_run(
    cli, algo, sample, signal_at
):
    whole = sample(algo)
    command = ["train", TASKS[algo], *flags(algo), "--out", "my run"]
    for count, number in enumerate([signal.SIGINT, signal.SIGTERM] * 2, start=3):
        signal_at(count, number)
        stopped = cli(*command)
        assert stopped.code == 128 + number
        steps = qlearn.load("my run").steps
        assert f"saved at step {steps:,}." in stopped.err
        program, *command = shlex.split(stopped.err.splitlines()[-1])
        assert (program, command) == ("qlearn", ["resume", "my run"])
    assert 0 < steps < STEPS
    assert cli(*command).code == 0
    assert_same_runs("my run", whole)


def test_the_printed_command_names_the_users_task_again(cli, signal_at):
    signal_at(3, signal.SIGINT)
    stopped = cli("train", f"{WALKS}:Walk", "--task-arg", "at=3", "--steps", 50)
    assert cli(*shlex.split(stopped.err.splitlines()[-1])[1:], "--json").json["steps"] == 50


def test_after_ctrl_c_the_agent_acts_and_learns_on(algo, sample, tmp_path, signal_at):
    whole, agent = sample(algo), new(algo)
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    signal_at(5, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        agent.learn()
    assert handlers == (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
    assert 0 < agent.steps < STEPS
    assert agent.task.actions.space.contains(agent.act(observations(agent)[0]))
    agent.learn().save(tmp_path)
    assert_same_runs(tmp_path, whole)


def test_train_returns_the_agent_at_ctrl_c(signal_at):
    signal_at(3, signal.SIGINT)
    assert 0 < qlearn.train("maze", steps=STEPS).steps < STEPS


@pytest.mark.parametrize(("echo", "saved"), [(1e9, True), (-1, False)])
def test_a_second_signal_skips_the_save_unless_it_is_an_echo(
    cli, signal_at, monkeypatch, echo, saved
):
    monkeypatch.setattr(interrupts, "_ECHO_SECONDS", echo)
    signal_at(3, signal.SIGTERM, signal.SIGTERM)
    assert cli("train", "maze", "--out", "run").code > 128
    assert (qlearn.load("run").steps > 0) == saved


def test_a_real_process_keeps_others_out_and_saves_at_sigterm(cli):
    Path("slow.py").write_text(
        "import pathlib\nfrom walks import Walk\n"
        "class Slow(Walk):\n"
        "    def reset(self, **given):\n"
        "        if pathlib.Path('run/checkpoint.safetensors').exists():\n"
        "            pathlib.Path('learning').touch()\n"
        "        return super().reset(**given)\n"
    )
    command = [sys.executable, "-m", "qlearn", "train", "slow.py:Slow", "--steps=1e12", "--out=run"]
    command.append("--algo=q")
    environment = os.environ | {"PYTHONPATH": str(Path(WALKS).parent)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as child:
        try:
            while not os.path.exists("learning") and child.poll() is None:
                time.sleep(0.02)
            second = cli("resume", "run", "--task", f"{WALKS}:Walk", "--steps", 5)
            child.terminate()
            told = child.communicate(timeout=120)[1]
        finally:
            child.kill()
    assert (second.code, child.returncode) == (2, 128 + signal.SIGTERM)
    assert "in use by another process" in second.err
    assert told.endswith("qlearn resume run --task slow.py:Slow\n")
    assert f"saved at step {qlearn.load('run').steps:,}." in told


def test_a_table_closes_a_python_environments_open_episode(tmp_path):
    new("q", Walk).learn(4).save(tmp_path)
    agent = qlearn.load(tmp_path, task=Walk).learn(3)
    assert agent.table.visits.sum(axis=1).tolist() == [2, 2, 2, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("algo", ["dqn", "drqn"])
def test_a_network_closes_a_python_environments_open_episode(algo, tmp_path):
    new(algo, Walk(), envs=1).learn(4).save(tmp_path)
    agent = qlearn.load(tmp_path, task=Walk()).learn(3)
    rows = agent.learner.state.replay.rows
    steps = np.flatnonzero(rows.is_step)
    assert np.ravel(rows.observation.vector)[steps].tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert np.array(rows.first)[steps].nonzero()[0].tolist() == [0, 4]
    assert np.array(rows.discount)[steps].all()
    assert agent.learn().steps == STEPS
