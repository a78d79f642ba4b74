"""Learning from a log, and using the run."""

import csv
import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import qlearn
from qlearn import Dataset, QlearnError
from qlearn.agent.recipe import Recipe
from qlearn.algorithms import pick
from qlearn.errors import DivergedError
from qlearn.export import formats
from qlearn.logs.judging.fqe import Value
from qlearn.recipe.logs import Trial

PLAIN = {"action": "action", "reward": "reward"}
LABELS = np.array(["=1+1", "<b>rest</b>", "drug"])
ROLES = ["--action", "dose", "--reward", "outcome"]


def ward(rows, seed=0):
    """The old need the drug and the young rest. The third action is never taken in ward B."""
    rng = np.random.default_rng(seed)
    age, in_a = rng.uniform(20, 80, rows).round(3), rng.random(rows) < 0.5
    dose = np.where(in_a, rng.integers(3, size=rows), rng.integers(1, 3, size=rows))
    outcome = np.choose(dose, [3, age < 50, age >= 50]) + rng.normal(0, 0.3, rows)
    age[rng.random(rows) < 0.05] = np.nan
    columns = {"age": age, "ward": np.where(in_a, "A", "B"), "dose": LABELS[dose]}
    return pd.DataFrame(columns | {"outcome": outcome.round(4)})


@pytest.fixture(scope="module", params=["q", "dqn"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    ward(3000).to_csv(folder / "ward.csv", index=False)
    data = Dataset(folder / "ward.csv", action="dose", reward="outcome")
    bins = {"bins": 6} if request.param == "q" else {"learn_from": "scores"}
    return qlearn.train(data, out=folder / "run", **bins), data, folder


def test_it_acts_in_the_logs_own_terms(run):
    for agent in (run[0], qlearn.load(run[2] / "run")):
        assert agent.act({"age": 70, "ward": "B", "other": [1, 2]}) == "drug"
        assert agent.act({"AGE": "25", "ward": "b"}) == "<b>rest</b>"
        assert agent.act({"age": None, "ward": "A"}) == "=1+1"
        rows = pd.DataFrame({"ward": ["B", "A"], "age": [70, 70]})
        assert (
            agent.act(rows).tolist()
            == agent.act(rows.to_dict("records")).tolist()
            == ["drug", "=1+1"]
        )
        assert agent.q_values(rows.iloc[1]) == pytest.approx([0, 3, 1], abs=0.35)  # sorted labels
        with pytest.raises(QlearnError, match="no column 'ward'"):
            agent.act({"age": 70})
        with pytest.raises(QlearnError, match=r"qlearn\.estimate"):
            agent.evaluate()


def test_an_action_is_never_recommended_on_no_evidence(run):
    ages = np.linspace(20, 80, 200)
    assert "=1+1" not in run[0].act({"age": ages, "ward": ["B"] * 200})


def test_its_estimate_is_cross_fitted_on_its_own_rows_only(run):
    _, data, folder = run
    truth = (3 + 0.95 + 0.05 / 2) / 2
    grown = Dataset(pd.concat([ward(3000), ward(500, 1)]), action="dose", reward="outcome")
    fresh = Dataset(ward(3000, 2), action="dose", reward="outcome")
    for log, learned in ((data, True), (grown, True), (fresh, False)):
        found = qlearn.estimate(qlearn.load(folder / "run"), log)
        assert (found.cross_fitted, found.verdict) == (learned, "better than the log")
        assert found.interval[0] - 0.03 < truth < found.interval[1] + 0.03


def test_a_run_keeps_no_rows(run):
    _, data, folder = run
    kept = b"".join(path.read_bytes() for path in (folder / "run").iterdir())
    for array in (data.reward[:4], data.reward[:4].astype("f4")):
        assert array.tobytes() not in kept
    assert len(kept) < 250_000
    assert str(folder).encode() not in kept
    with pytest.raises(QlearnError, match="keeps none of its rows"):
        qlearn.load(folder / "run").learn(10)
    with pytest.raises(QlearnError, match="not that log"):
        qlearn.load(folder / "run", ward(3000, 1))


def test_the_commands_keep_cell_text_as_text(run, cli):
    agent, _, folder = run
    rows = list(csv.DictReader(cli("act", folder / "run", folder / "ward.csv").out.splitlines()))
    assert [row["action"].removeprefix("'") for row in rows] == agent.act(ward(3000)).tolist()
    assert {row["action"] for row in rows} == {"'=1+1", "<b>rest</b>", "drug"}
    found = cli("estimate", folder / "run", folder / "ward.csv", "--json").json
    assert found["logged_return"] == pytest.approx(ward(3000).outcome.mean())
    page = qlearn.report(folder / "run", "page.html").read_text("utf-8")
    assert "&lt;b&gt;rest" in page
    assert "<b>rest" not in page
    assert "The policy is better than the log" in page


def test_an_export_takes_the_columns(run, tmp_path):
    agent, rows = run[0], ward(200, 3)
    rows.loc[0, "ward"] = "new"
    formats.write(agent, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    given = {"obs.age": rows.age.to_numpy("f4"), "obs.ward": rows.ward.to_numpy(object)}
    values, actions = session.run(["q_values", "action"], given)
    assert actions.tolist() == agent.act(rows).tolist()
    assert values == pytest.approx(agent.q_values(rows), abs=1e-4)


def test_a_tables_spreadsheet_names_the_columns(tmp_path):
    log = {
        "=plan": ["@a", "b"] * 2,
        "size": [7, 9] * 2,
        "action": list("xxyy"),
        "reward": [1, 2, 3, 0],
    }
    for _ in range(2):  # an earlier export is replaced
        formats.write(qlearn.train(Dataset(log, **PLAIN), "q"), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines() == [
        "observation.=plan,observation.size,best action,Q(x),Q(y)",
        "'@a,7,y,1.0,3.0",
        "b,9,x,2.0,0.0",
    ]


@pytest.mark.parametrize("algo", ["q", "dqn"])
def test_a_time_limit_is_not_learned_as_an_ending(algo):
    who = np.repeat(np.arange(20), 5)
    log = {"who": who, "x": np.zeros((100, 4)), "reward": np.ones(100)}
    log["action"] = (who + np.arange(100) // 2) % 2
    log["stop"] = np.tile([0, 0, 0, 0, 1], 20)
    settings = {"gamma": 0.9, "conservatism": 0} | ({"steps": 3000} if algo == "dqn" else {})
    limited = qlearn.train(Dataset(log, episode="who", truncated="stop", **PLAIN), algo, **settings)
    assert limited.q_values([0] * 4) == pytest.approx([10] * 2, rel=0.03)
    ended = qlearn.train(Dataset(log, episode="who", terminated="stop", **PLAIN), algo, **settings)
    assert ended.q_values([0] * 4) == pytest.approx([1 / (1 - 0.9 * 0.8)] * 2, rel=0.1)


def test_luck_in_the_rows_that_it_learned_from_is_not_claimed():
    rng = np.random.default_rng(0)
    log = {"state": rng.integers(50, size=5000), "action": rng.integers(5, size=5000)}
    data = Dataset(log | {"reward": rng.normal(size=5000)}, **PLAIN)
    agent = qlearn.train(data, conservatism=0, learn_from="transitions")
    learned = agent.act({"state": np.arange(50)})
    assert qlearn.estimate(lambda row: learned[row["state"]], data).verdict == "better than the log"
    found = qlearn.estimate(agent, data)
    assert qlearn.estimate(agent.act, data) == found
    assert found.verdict == "not distinguishable"
    assert found.interval[0] < 0 < found.interval[1]


def matching(seed, lift):
    """Every log of this kind has the same few rows. Matching x adds `lift` to a reward of 0.5."""
    rng = np.random.default_rng(seed)
    x, action = rng.integers(3, size=(2, 3000))
    return pd.DataFrame(
        {"x": x, "action": action, "reward": 1 * (rng.random(3000) < 0.5 + lift * (x == action))}
    )


def test_a_fresh_log_of_the_same_few_rows_judges_the_agent_itself():
    old, new = matching(0, 0.3), matching(1, -0.3)
    agent = qlearn.train(Dataset(old, **PLAIN))
    found = qlearn.estimate(agent, Dataset(new, **PLAIN))
    assert found.mean == pytest.approx(0.2, abs=0.04)
    assert found.verdict == "worse than the log"
    for shared in (old[:1000], old.sample(frac=1, random_state=0), pd.concat([new, old])):
        assert qlearn.estimate(agent, Dataset(shared, **PLAIN)).cross_fitted


def test_its_own_decisions_are_known_with_other_rewards():
    log = matching(0, 0.3)
    agent = qlearn.train(Dataset(log, **PLAIN))
    found = qlearn.estimate(agent, Dataset(log.assign(reward=100 * log.reward), **PLAIN))
    assert (found.cross_fitted, found.mean) == (True, pytest.approx(80, abs=4))
    other = Dataset(log.assign(cost=-log.reward), action="action", reward="cost", observation="x")
    with pytest.raises(QlearnError, match="learned from these very decisions"):
        qlearn.estimate(agent, other)


def test_a_new_state_does_not_get_an_action_that_is_kept_for_a_few_others(tmp_path):
    stage = np.tile([0, 1, 3, 4], 30)
    log = {"stage": stage, "action": np.where(stage == 4, "sell", "wait"), "reward": stage == 4}
    agent = qlearn.train(Dataset(log, **PLAIN))
    agent.save(tmp_path)
    for each in (agent, qlearn.load(tmp_path)):
        assert each.act({"stage": [2, 4]}).tolist() == ["wait", "sell"]


def test_a_trial_is_not_given_up_for_a_loss_that_cannot_happen():
    for least, replaces in [(-1, True), (0, False)]:
        unsure, imitation = (
            Trial(Recipe.of("given", "", learn_from="transitions"), gain, False, least)
            for gain in (Value(0.1, np.array([0.2])), Value(0.01, np.array([0.02])))
        )
        assert imitation.replaces(unsure, deviation=0.1) == replaces


def test_a_network_follows_a_thin_log_of_a_good_rule():
    rng = np.random.default_rng(0)
    x, slips = rng.normal(size=(400, 4)), rng.random(400) < 0.04
    action = (x[:, 0] > 0) ^ slips
    log = {"x": x, "action": action, "reward": rng.normal(size=400) - 0.5 * slips}
    fresh = rng.normal(size=(1000, 4))
    agent = qlearn.train(Dataset(log, **PLAIN))
    assert (agent.act({"x": fresh}) == (fresh[:, 0] > 0)).mean() > 0.92


@pytest.mark.parametrize("algo", ["q", "dqn"])
def test_a_resumed_run_equals_an_unbroken_one(algo, tmp_path):
    rows = ward(1000).assign(who=np.arange(1000) // 20)
    data = Dataset(rows, action="dose", reward="outcome", episode="who")
    settings = {"conservatism": 0.1, "steps": 1000 if algo == "dqn" else 20_000}
    whole = qlearn.train(data, algo, **settings)
    qlearn.train(data, algo, callback=lambda row: row["steps"] > 400, **settings).save(tmp_path)
    half = qlearn.load(tmp_path, pickle.loads(pickle.dumps(data)))
    assert half.steps < whole.steps == settings["steps"]
    assert np.array_equal(half.learn().q_values(rows), whole.q_values(rows))


def test_the_learner_follows_from_the_log():
    def chosen(log):
        return pick(Dataset(log, **PLAIN), {"learn_from": "transitions", "conservatism": 1})[
            "algo"
        ].value

    rng = np.random.default_rng(0)
    log = {"action": rng.integers(2, size=3000), "x": rng.integers(40, size=3000)}
    log["reward"] = (2 * log["action"] - 1) * (log["x"] - 20) / 10 + rng.normal(size=3000)
    assert chosen(log) == "q"
    assert chosen(log | {"y": rng.normal(size=3000)}) == "dqn"
    with pytest.raises(QlearnError, match="epsilon plays no part"):
        qlearn.train(Dataset(log, **PLAIN), epsilon=0.1)


def test_a_mask_bars_actions_in_learning_and_in_acting():
    log = {"x": [0] * 4, "action": list("abab"), "reward": [5, 1] * 2, "ok": [[1, 1], [0, 1]] * 2}
    agent = qlearn.train(Dataset(log, mask="ok", **PLAIN))
    assert agent.act({"x": 0, "ok": [1, 1]}) == "a"
    assert agent.act({"x": 0, "ok": [0, 1]}) == agent.act({"x": 0}, [False, True]) == "b"
    with pytest.raises(QlearnError, match="learned with a mask"):
        agent.act({"x": 0})


@pytest.mark.parametrize("name", ["play.csv", "play.parquet"])
def test_recorded_play_leads_back_into_the_environment(cli, name):
    cli("train", "CliffWalking-v1", "--steps", 20_000, "--out", "first")
    recorded = cli("record", "first", name, "--episodes", 300, "--epsilon", 0.3, "--json").json
    assert "exists already" in cli("record", "first", name).err
    flags = [word for role, column in recorded["roles"].items() for word in (f"--{role}", column)]
    found = cli("train", name, *flags, "--out", "second", "--json").json
    assert (found["logged_episodes"], found["logged_steps"]) == (300, recorded["rows"])
    assert found["logged_return"] == pytest.approx(recorded["mean_return"])
    assert found["mean_return"] == pytest.approx(-13, abs=0.5)
    first = cli("estimate", "first", name, *flags, "--json").json
    assert (first["mean_return"], first["cross_fitted"]) == (pytest.approx(-13), False)
    warm = qlearn.train("CliffWalking-v1", start_from="second", steps=1)
    assert warm.evaluate(1).mean == -13


def test_a_network_goes_from_a_log_into_an_environment_or_another_log():
    rng = np.random.default_rng(0)
    log = {"obs": rng.normal(size=(500, 4)), "action": rng.integers(2, size=500)}
    data = Dataset(log | {"reward": log["obs"][:, 2] * log["action"]}, **PLAIN)
    old, states = (
        qlearn.train(data, conservatism=0.1, steps=200, learn_from="transitions"),
        log["obs"][:9],
    )
    for task in ("CartPole-v1", data):
        new = qlearn.learners.create(task, start_from=old)
        assert new.q_values(states) == pytest.approx(old.q_values(states), abs=1e-5)
    assert new.learn(100).steps == 100
    with pytest.raises(QlearnError, match="observation is 6 numbers"):
        qlearn.train("Acrobot-v1", start_from=old)


def test_the_command_line_names_what_a_log_needs(cli):
    ward(300).assign(tax=lambda rows: rows.outcome / 5).to_csv("ward.csv", index=False)
    refused = cli("train", "ward.csv")
    assert refused.code == 2
    assert "columns age, ward, dose, outcome, tax" in refused.err
    found = cli("train", "ward.csv", *ROLES, "--algo", "q")
    assert "'tax' gives away" in found.out
    assert json.loads(cli("eval", "runs/ward-1", "--json").out)["logged_steps"] == 300


def test_compare_and_tune_take_a_log(cli):
    ward(600).to_csv("ward.csv", index=False)
    study = ["ward.csv", *ROLES, "--algo", "q", "--workers", 1, "--json"]
    compared = cli("compare", *study, "--vary", "bins=1,4", "--seeds", 2).json
    one, four = (
        each["score"] for each in sorted(compared["variants"], key=lambda each: each["variant"])
    )
    assert four > one + 0.1
    assert "conservatism" in cli("tune", *study, "--trials", 2).out


def test_a_log_with_no_observation_gives_the_best_single_action():
    agent = qlearn.train(Dataset({"action": list("abab"), "reward": [0, 1, 0, 1]}, **PLAIN))
    assert agent.act({}) == "b"


def test_a_trial_that_diverges_is_ruled_out(monkeypatch):
    learn = qlearn.TabularQ.learn

    def diverge_unless_cautious(agent, *arguments, **keywords):
        if agent.settings.conservatism < 100:
            raise DivergedError("The values diverged.")
        return learn(agent, *arguments, **keywords)

    monkeypatch.setattr(qlearn.TabularQ, "learn", diverge_unless_cautious)
    data = Dataset(matching(0, 0.3).assign(who=np.arange(3000) // 10), episode="who", **PLAIN)
    agent = qlearn.train(data, "q")
    assert agent.settings.conservatism >= 100
