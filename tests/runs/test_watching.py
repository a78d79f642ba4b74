import errno
import os
import sys

import numpy as np
import pytest
from runs.common import SETTINGS, STEPS, TASKS, assert_refused, assert_same_runs, new
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

import qlearn
from qlearn.agent import progress


def test_the_callback_sees_each_row_and_can_stop_the_run(algo, sample, tmp_path):
    rows = []

    def watch(row):
        rows.append(dict(row))
        row.clear()
        return np.int64(rows[-1]["steps"]) >= 400

    given = SETTINGS[algo] | {"steps": STEPS, "out": tmp_path}
    agent = qlearn.train(TASKS[algo], algo, callback=watch, **given)
    assert rows == agent.metrics
    assert rows[-2]["steps"] < 400 <= rows[-1]["steps"] == qlearn.load(tmp_path).steps < STEPS
    agent.learn()
    assert_same_runs(tmp_path, sample(algo))


def test_only_true_stops_the_run():
    assert new("q").learn(callback=lambda row: len(row)).steps == STEPS


def test_a_failing_callback_loses_no_work(tmp_path):
    with pytest.raises(KeyError):
        qlearn.train("maze", out=tmp_path, callback=lambda row: row["no such column"])
    assert len(qlearn.load(tmp_path).metrics) == 1


def test_a_terminal_is_told_of_saving(tmp_path, monkeypatch):
    from rich.progress import Progress

    notes = []
    monkeypatch.setattr(progress, "is_watched", lambda: True)
    monkeypatch.setattr(Progress, "update", lambda *_, note, **__: notes.append(note))
    qlearn.train("maze", steps=50, out=tmp_path)
    assert notes[-1].startswith("saving")


def events(folder):
    """In the order that TensorBoard reads them. A record is a length, a sum, data and a sum."""
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        while data:
            end = 12 + int.from_bytes(data[:8], "little")
            yield Event.FromString(data[12:end])
            data = data[end + 4 :]


def test_tensorboard_gets_every_row_once(cli, half):
    earlier = len(qlearn.load(half).metrics)
    assert cli("resume", half, "--tensorboard").code == 0
    assert cli("resume", half, "--tensorboard", "--steps", 600).code == 0
    logged = list(events(half / "tensorboard"))
    found = [(e.step, v.tag, v.simple_value) for e in logged for v in e.summary.value]
    rows = qlearn.load(half).metrics[earlier:]
    expected = [(row["steps"], k, np.float32(v)) for row in rows for k, v in row.items()]
    assert sorted(found) == sorted(expected)
    assert [step for step, *_ in found] == [step for step, *_ in expected]
    # From each of these steps on, TensorBoard drops what an earlier, killed process logged.
    assert [e.step for e in logged if e.HasField("session_log")] == [501, 1001]


def test_tensorboards_failures_are_short(cli, monkeypatch):
    def full(writer):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(EventsWriter, "flush", full)
    assert_refused(cli("train", "maze", "--tensorboard", "--out", "run"), "No space", "at step")
    assert qlearn.load("run").steps > 0
    monkeypatch.setitem(sys.modules, "tensorboardX.event_file_writer", None)
    assert_refused(cli("train", "maze", "--tensorboard"), ".[tensorboard]")
    with pytest.raises(qlearn.QlearnError, match="out="):
        qlearn.train("maze", tensorboard=True)
