"""A policy as rules, and within a budget."""

import sqlite3

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import qlearn
from qlearn import Dataset, QlearnError
from qlearn.export import formats

OFFERS = np.array(["none", "it's 10%", "call'); DROP TABLE rows; --"])
AGE = 'the "age"'


def best(rows):
    return np.where(rows[AGE] < 45, np.where(rows.town == "L'Aquila", 1, 0), 2)


def customers(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({AGE: rng.uniform(18, 80, count).round(1), "x": rng.normal(size=count)})
    rows["town"] = rng.choice(["L'Aquila", "Évora", "York"], count)
    rows.loc[::50, AGE] = np.nan
    offer = rng.integers(3, size=count)
    profit = rows.x + 2 * (offer == best(rows)) + rng.normal(size=count)
    return rows.assign(offer=OFFERS[offer], profit=profit)


@pytest.fixture(scope="module")
def data():
    return Dataset(customers(3000, 0), action="offer", reward="profit")


def test_a_rule_of_depth_two_is_found_and_its_sql_acts_alike(data):
    rules, rows = qlearn.simplify(qlearn.train(data), data, depth=2), customers(1000, 1)
    assert (rules.act(rows) == OFFERS[best(rows)]).mean() > 0.97
    assert rules.estimate.gain == pytest.approx(4 / 3, abs=0.15)
    assert rules.estimate.cross_fitted
    assert sum(leaf.rows for leaf in rules.leaves) == 3000
    assert "town is L'Aquila, choose it's 10%" in str(rules)
    query, lite = f"SELECT {rules.sql()} FROM rows", sqlite3.connect(":memory:")
    rows.to_sql("rows", lite)
    for found in (lite.execute(query).fetchall(), duckdb.sql(query).fetchall()):
        assert [action for (action,) in found] == rules.act(rows).tolist()
    lite.close()


def test_the_command_gives_rules_with_or_without_the_file(cli):
    customers(1000, 0).to_csv("log.csv", index=False)
    roles = "--action", "offer", "--reward", "profit"
    cli("train", "log.csv", *roles, "--cost", "none=0.1", "--out", "run")
    assert "--cost none=0.1" in qlearn.report("run", "page.html").read_text("utf-8")
    assert cli("simplify", "run", "--sql").out.startswith("CASE")
    assert len(cli("simplify", "run", "log.csv", "--depth", 1, "--json").json["rules"]) == 2
    found = cli("estimate", "run", "log.csv", "--against", "none", "--json").json
    assert (found["verdict"], found["gain"] > 1) == ("better than always none", True)


def test_an_agent_from_an_environment_is_scored_there():
    agent = qlearn.train("CliffWalking-v1", steps=20_000)
    rules = qlearn.simplify(agent)
    assert rules.estimate.mean == rules.full_estimate.mean == -13
    assert [rules.act(state) for state in (36, 24, 35)] == [0, 1, 2]


@pytest.mark.parametrize("learner", [{}, {"algo": "q", "bins": 100}], ids=["usual", "table"])
def test_a_budget_is_kept_and_spent_where_the_gain_is_largest(tmp_path, learner):
    rng = np.random.default_rng(0)
    need, called = rng.random(4000), rng.random(4000) < 0.5
    log = {"need": need, "offer": np.where(called, "call", "none")}
    log["profit"] = 5 * need * called + rng.normal(0, 0.3, 4000)
    data = Dataset(log, action="offer", reward="profit")
    qlearn.train(data, budget={"call": 0.22}, out=tmp_path / "run", **learner)
    agent, fresh = qlearn.load(tmp_path / "run"), np.linspace(0, 1, 1000, dtype="f4")
    chosen = agent.act({"need": fresh})
    assert (chosen == "call").mean() == pytest.approx(0.22, abs=0.02)
    assert fresh[chosen == "call"].min() > 0.7
    formats.write(agent, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert session.run(["action"], {"obs.need": fresh})[0].tolist() == chosen.tolist()
    with pytest.raises(QlearnError, match="Did you mean call"):
        qlearn.train(data, budget={"cal": 0.2})
