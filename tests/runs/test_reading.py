import csv
import json
import os
import shutil
import tempfile
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs.common import STEPS, WALKS, assert_refused, new, observations
from runs.walks import Endless, Walk
from safetensors.numpy import load_file

import qlearn

FILES = {"run.json", "metrics.csv", "policy.safetensors", "checkpoint.safetensors"}


def edit(run, change):
    """As someone would who means it, and so drops the checksum."""
    description = json.loads((run / "run.json").read_text())
    del description["checksum"]
    change(description)
    (run / "run.json").write_text(json.dumps(description))


def test_the_folder_holds_what_the_docs_say(algo, sample):
    run = sample(algo)
    tables = {"snapshots.safetensors"} if algo == "q" else set()
    assert {name for name in os.listdir(run) if name != ".lock"} == FILES | tables
    description = json.loads((run / "run.json").read_text())
    assert (description["format"], description["algo"]) == (3, algo)
    assert description["settings"]["steps"] == STEPS
    assert description["versions"]["numpy"] == np.__version__
    with (run / "metrics.csv").open() as file:
        steps = [int(row["steps"]) for row in csv.DictReader(file)]
    assert steps == sorted(set(steps))
    assert steps[-1] == STEPS


def test_snapshots_are_bounded(tmp_path):
    agent = qlearn.train("maze", steps=200_000, out=tmp_path)
    snapshots = load_file(tmp_path / "snapshots.safetensors")
    assert len(snapshots) <= 40 < len(agent.metrics)
    np.testing.assert_array_equal(snapshots["200000"], agent.q_table.astype(np.float32))


def test_the_policy_and_the_description_are_enough_to_act(half):
    whole = qlearn.load(half)
    for name in set(os.listdir(half)) - {"run.json", "policy.safetensors"}:
        os.remove(half / name)
    agent, seen = qlearn.load(half), observations(whole)
    np.testing.assert_array_equal(agent.q_values(seen), whole.q_values(seen))
    with pytest.raises(qlearn.QlearnError, match="can act but not learn on"):
        agent.learn()


def test_batches_equal_single_calls(algo, sample):
    agent = qlearn.load(sample(algo))
    seen, singly = observations(agent), []
    for each in seen:
        agent.reset()
        singly.append((agent.q_values(each), agent.act(each)))
    agent.reset()
    np.testing.assert_allclose(agent.q_values(seen), [q for q, _ in singly], atol=1e-5)
    assert agent.act(seen).tolist() == [action for _, action in singly]


@pytest.mark.parametrize("kind", ["own", "registered", "atari", "maze"])
@pytest.mark.parametrize("name", ["trap.py:Walk", "trap:Walk-v0", "trap"])
def test_a_run_that_names_code_never_runs_it(cli, sample, monkeypatch, kind, name):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    monkeypatch.syspath_prepend(".")
    run = shutil.copytree(sample("q"), Path("run"))
    named = dict.fromkeys(["name", "id", "maze"], name)
    edit(run, lambda description: description["task"].update(named, kind=kind))
    assert qlearn.load(run).act(0) in range(4)
    for command in ("eval", "resume"):
        assert_refused(cli(command, run))
    assert not os.path.exists("sprung")


def test_the_users_task_is_named_again(cli, algo):
    new(algo, Walk).save("run")
    assert qlearn.load("run").act(3) in (0, 1)
    assert_refused(cli("eval", "run"), "--task")
    assert_refused(cli("resume", "run"), "--task")
    assert qlearn.load("run", task=Walk).evaluate(2).lengths.tolist() == [9, 9]


def test_the_users_encoder_is_named_again(cli):
    def encoder(width):
        return eqx.nn.Linear(10, width, key=jax.random.key(0))

    new("dqn", Walk, encoder=encoder(3)).save("run")
    assert_refused(cli("eval", "run", "--task", f"{WALKS}:Walk"), "--encoder")
    assert qlearn.load("run", encoder=encoder(3)).act(3) in (0, 1)
    with pytest.raises(qlearn.QlearnError):
        qlearn.load("run", encoder=encoder(4))


def test_a_newer_format_asks_for_an_upgrade(cli, half):
    text = (half / "run.json").read_text()
    (half / "run.json").write_text(text.replace('"format": 3', '"format": 4'))
    assert_refused(cli("eval", half), "format 4", "Upgrade")


def test_a_later_setting_or_metric_needs_no_new_format(half):
    agent = qlearn.load(half)
    agent.metrics[-1]["novel"] = 3.5
    agent.save(half)
    edit(half, lambda description: [description["settings"].pop(k) for k in ("epsilon", "seconds")])
    later = qlearn.load(half)
    assert (later.settings, later.metrics[-1]["novel"]) == (agent.settings, 3.5)
    assert later.learn().steps == STEPS


def test_the_eval_task_comes_back(cli):
    given = ["--task-arg", "is_slippery=no", "--eval-task", "FrozenLake-v1", "--out", "run"]
    trained = cli("train", "FrozenLake-v1", "--steps", 20_000, *given, "--json").json
    assert cli("eval", "run", "--json").json["mean_return"] == trained["mean_return"] < 0.5


def test_an_eval_task_of_ones_own_is_asked_for_again(cli):
    new("q", Walk, eval_task=Endless).save("run")
    with pytest.raises(qlearn.QlearnError, match=r"Endless.*eval.task"):
        qlearn.load("run", task=Walk).evaluate(1)
    assert qlearn.load("run", eval_task=Endless).evaluate(1, max_steps=20).mean == 20


def test_the_wrong_task_is_refused(cli, half):
    for command in ("eval", "resume"):
        assert_refused(cli(command, half, "--task", "Taxi-v4"), "The run learned")


def test_the_same_task_with_other_rules_is_refused(cli, sample):
    given = ["--task", "FrozenLake-v1", "--task-arg", "is_slippery=false"]
    assert_refused(cli("eval", sample("q"), *given), "other rules")


@pytest.mark.parametrize("name", sorted(FILES - {"metrics.csv"}))
def test_a_damaged_file_is_named(cli, half, name):
    data = (half / name).read_bytes()
    altered = (
        data.replace(b'"seed": 0', b'"seed": 1') if name == "run.json" else data[:-4] + b"ABCD"
    )
    for damaged in (data[: len(data) // 2], altered):
        (half / name).write_bytes(damaged)
        assert_refused(cli("resume", half), name, "damaged", "Restore")


def test_the_checkpoint_restores_the_metrics(half):
    before = (half / "metrics.csv").read_bytes()
    (half / "metrics.csv").write_text("saved;by;a;spreadsheet")
    qlearn.load(half).save(half)
    assert (half / "metrics.csv").read_bytes() == before


def use(run, seen):
    """All that a user may ask of a run. What it refuses with its own error gives None."""

    def attempt(action):
        try:
            return action()
        except qlearn.QlearnError as error:
            assert len(str(error).splitlines()) <= 2
            return None

    agent = attempt(lambda: qlearn.load(run))
    return agent and [
        attempt(lambda: agent.q_values(seen).tolist()),
        attempt(lambda: agent.act(seen).tolist()),
        attempt(lambda: agent.evaluate(2).returns.tolist()),
        attempt(lambda: agent.learn(8).policy.arrays()),
    ]


def test_damage_gives_our_own_error_or_the_right_answer(algo, sample):
    whole = sample(algo, STEPS // 2)
    seen = observations(qlearn.load(whole))
    right = use(whole, seen)
    assert all(answer is not None for answer in right)
    names = sorted(set(os.listdir(whole)) - {".lock"})

    @settings(max_examples=40)
    @given(st.sampled_from(names), st.data())
    def fuzz(name, data):
        with tempfile.TemporaryDirectory() as folder:
            path = shutil.copytree(whole, Path(folder, "run")) / name
            old = path.read_bytes()
            start = data.draw(st.randoms()).randrange(len(old))
            new_bytes = data.draw(st.binary(max_size=8))
            harm = data.draw(st.sampled_from(["over", "into", "cut", "gone", "folder", "swap"]))
            rest = {"over": old[start + len(new_bytes) :], "into": old[start:]}.get(harm, b"")
            path.write_bytes(old[:start] + new_bytes + rest)
            if harm in ("gone", "folder"):
                path.unlink()
            if harm == "folder":
                path.mkdir()
            if harm == "swap":
                shutil.copy(whole / data.draw(st.sampled_from(names)), path)
            for found, expected in zip(use(path.parent, seen) or [], right, strict=False):
                if found is not None:
                    np.testing.assert_equal(found, expected)

    fuzz()


def places(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from places(inner, (*path, key))


def test_an_edited_description_gives_only_our_own_error(algo, sample):
    whole = sample(algo, STEPS // 2)
    seen = observations(qlearn.load(whole))
    description = json.loads((whole / "run.json").read_text())
    paths = [path for path in places(description) if path and path != ("checksum",)]
    # None of these is a valid setting, which would only compile another learner.
    nonsense = st.sampled_from([..., "", "x", -1, 1e200, float("nan"), [[]], {"x": []}])

    @settings(max_examples=60)
    @given(st.sampled_from(paths), nonsense)
    def fuzz(path, value):
        def change(holder):
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = value
            if value is ...:
                del holder[path[-1]]

        with tempfile.TemporaryDirectory() as folder:
            run = shutil.copytree(whole, Path(folder, "run"))
            edit(run, change)
            use(run, seen)

    fuzz()
