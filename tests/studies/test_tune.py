import shlex
import shutil
from pathlib import Path

import pytest
from studies import own_task

import qlearn
from qlearn.algorithms import ALGORITHMS
from qlearn.studies import space as spaces
from qlearn.studies.tune import tune

# With gamma near 0, the goal is too far off to be seen.
SEARCH = ("tune", "FrozenLake-v1", "--steps", 90_000, "--trials", 16, "--seeds", 5, "--json")
SEARCH += ("--space", "gamma=0,0.99", "--space", "learning_rate=0.01:0.5:log")


def test_a_search_prunes_wins_and_resumes(cli, tmp_path):
    found = cli(*SEARCH, "--out", "study", "--workers", 2).json
    search = found["search"]
    assert found["settings"]["gamma"] == 0.99
    assert all(0.01 <= row["settings"]["learning_rate"] <= 0.5 for row in search)
    pruned = [row for row in search if row["status"] == "pruned"]
    assert pruned and all(30_000 <= qlearn.load(row["run"]).steps < 45_000 for row in pruned)
    assert all(row["steps"] == 90_000 for row in search if row not in pruned)
    (best,) = [row for row in search if row["status"] == "best"]
    assert best["mean_return"] == max(r["mean_return"] for r in search if r not in pruned)

    assert found["variants"][0]["settings"] == {"algo": "q", "steps": 90_000}
    assert not {row["seed"] for row in found["trials"]} & {row["seed"] for row in search}
    last = found["trials"][-1]
    trained = cli(*shlex.split(found["command"])[1:], "--seed", last["seed"], "--json").json
    assert (qlearn.load(trained["run"]).q_table == qlearn.load(last["run"]).q_table).all()

    # One worker, with some of the work lost, comes to the same end.
    kept = tmp_path / search[0]["run"] / "policy.safetensors"
    stamp = kept.stat().st_mtime_ns
    for row in search[6:]:
        shutil.rmtree(row["run"])
    assert cli(*SEARCH, "--out", "study", "--workers", 1).json == found
    assert kept.stat().st_mtime_ns == stamp


def test_with_no_steps_trials_get_what_the_defaults_take(tmp_path):
    found = tune("maze", trials=2, seeds=1, out=tmp_path, workers=1, double=False)
    assert found.settings["steps"] == qlearn.train("maze", double=False).steps
    assert set(found.search[0]["settings"]) == {"learning_rate", "epsilon_start", "epsilon_end"}
    assert "did not clearly beat the defaults" in repr(found)


def test_rules_are_searched_and_the_evaluation_task_plays_no_part(cli):
    Path("rules.py").write_text("def halved(step): return step.reward / 2")
    task = own_task.write(Path("mine"))
    Path("mine/other.py").write_text(own_task.TASK.replace("PRIZE *", "-PRIZE *"))
    own = ["--eval-task", "mine/other.py:Levers", "--algo", "q"]
    flags = ["--space", "target=rules.py:halved", "--trials", 1, "--seeds", 1, "--workers", 1]
    found = cli("tune", task, *own, *flags, "--steps", 300, "--json").json
    assert found["search"][0]["mean_return"] == pytest.approx(7, abs=0.5)
    assert found["variants"][1]["score"] == pytest.approx(-7, abs=0.5)
    assert qlearn.load(found["trials"][1]["run"]).q_table.max() == pytest.approx(3.5, abs=0.5)
    rest = ["--steps", "300", "--target", "rules.py:halved"]
    assert shlex.split(found["command"]) == ["qlearn", "train", task, *own, *rest]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_usual_space_holds_valid_settings(algo):
    usual = spaces.usual(algo, {})
    assert spaces.checked(algo, usual).keys() == usual.keys() >= {"learning_rate"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("gamma=0.9:0.5", "is no range"),
        ("gamma=0:1:log", "is no range"),
        ("double=false:true", "is no range"),
        ("gamma=0:2", "from 0 to 1"),
        ("gama=0:1", "Did you mean gamma?"),
        ("steps=10:100", "keeps steps fixed"),
    ],
)
def test_a_wrong_space_is_refused(cli, tmp_path, space, message):
    result = cli("tune", "maze", "--space", space)
    assert result.code == 2
    assert message in result.err
    assert not list(tmp_path.iterdir())
