"""The habits of real exports. Each truth is worked out by hand from how the log was made."""

import numpy as np
import pandas as pd
import pytest

import qlearn
from qlearn import Dataset, estimate

PLAIN = {"action": "action", "reward": "reward"}
WEEKLY = PLAIN | {"episode": "customer", "time": "week"}


def holds(found, gain):
    """With half as much room again, so that one interval in twenty doesn't fail a test."""
    low, high = found.gain_interval
    return abs(gain - found.gain) <= 0.75 * (high - low)


def weekly(mailed, reward, **more):
    """From arrays with a row for each customer, and a column for each week."""
    customer, week = np.indices(mailed.shape)
    columns = {"customer": customer, "week": week, "action": np.where(mailed, "mail", "none")}
    columns |= {"segment": np.array(list("abc"))[customer % 3], "reward": reward, **more}
    return pd.DataFrame({name: np.ravel(cells) for name, cells in columns.items()})


def single(mailed, reward, **more):
    return pd.DataFrame({"action": np.where(mailed, "mail", "none"), "reward": reward, **more})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_uneven_episodes_cover_the_truth_and_the_log_gets_its_own_return(rng):
    mailed, lengths = rng.random((600, 30)) < 0.5, rng.integers(20, 31, 600)
    log = weekly(mailed, 100 + 15 * mailed + rng.normal(0, 20, mailed.shape))
    data = Dataset(log[log.week < lengths[log.customer]], **WEEKLY)
    found = estimate("mail", data)
    assert (found.verdict, found.units) == ("better than the log", "reward per customer")
    assert holds(found, 7.5 * lengths.mean())
    assert holds(estimate("mail", data, against="none"), 15 * lengths.mean())
    own = estimate(lambda row: {"mail": 0.5, "none": 0.5}, data)
    assert own.mean == pytest.approx(data.returns.mean(), rel=0.003)


@pytest.mark.parametrize("cause", ["score", "date", "time", "branch"])
def test_a_recorded_confounder_misleads_neither_judge_nor_learner(rng, cause):
    known = {"score": rng.normal(size=3000), "branch": rng.integers(100, size=3000)}
    known["date"] = np.datetime64("2024-01-01") + rng.integers(700, size=3000)
    known["time"] = known["date"].astype(int)
    good = {
        "score": abs(known["score"]) > 1,
        "date": known["date"] > np.datetime64("2025-01-01"),
        "time": known["date"] > np.datetime64("2025-01-01"),
        "branch": (rng.random(100) < 0.5)[known["branch"]],  # numbers that are mere codes
    }[cause]
    mailed = rng.random(3000) < np.where(good, 0.8, 0.2)
    log = single(mailed, 4 * good - mailed + rng.normal(size=3000), **{cause: known[cause]})
    data = Dataset(log, **PLAIN)
    assert holds(estimate("mail", data, against="none"), -1)
    assert set(qlearn.train(data).act(log)) == {"none"}


def test_the_learner_corrects_for_logged_propensities(rng):
    ill = rng.random(2000) < 0.5
    chance = np.where(ill, 0.85, 0.15)
    mailed = rng.random(2000) < chance
    log = single(mailed, 2 * mailed - 6 * ill, p=np.where(mailed, chance, 1 - chance))
    for how in ("rules", "transitions"):
        assert qlearn.train(Dataset(log, propensity="p", **PLAIN), learn_from=how).act({}) == "mail"


@pytest.mark.parametrize("lag", [1, 3])
def test_a_mail_that_costs_more_later_is_not_sent(rng, lag):
    mailed = rng.random((500, 15)) < 0.3
    earlier = np.pad(mailed, [(0, 0), (lag, 0)])[:, :-lag]
    log = weekly(mailed, 5 + 2 * mailed - 5 * earlier + rng.normal(size=mailed.shape))
    data = Dataset(log, **WEEKLY)
    found = estimate("none", data)
    assert found.verdict == "better than the log"
    assert holds(found, -0.3 * (2 * 15 - 5 * (15 - lag)))
    assert set(qlearn.train(data).act(log)[log.week < 8]) == {"none"}


def test_staff_who_react_to_the_last_reward_are_allowed_for(rng):
    level, (mailed, reward) = rng.normal(0, 3, 800), np.zeros((2, 800, 12))
    for week in range(12):
        mailed[:, week] = rng.random(800) < np.where(reward[:, week - 1] < 0, 0.75, 0.2)
        reward[:, week] = level + 0.4 * mailed[:, week] + rng.normal(0, 2, 800)
    found = estimate("none", Dataset(weekly(mailed, reward), **WEEKLY))
    assert holds(found, -0.4 * mailed.sum(axis=1).mean())
    assert found.verdict != "better than the log"


def test_a_column_that_singles_out_each_customer_does_not_hide_a_later_cost(rng):
    mailed = rng.random((1500, 10)) < 0.25
    earlier = np.pad(mailed, [(0, 0), (1, 0)])[:, :-1]
    level, spend = rng.normal(0, 2, (1500, 1)), rng.random((1500, 1)).repeat(10, axis=1)
    reward = level + 2.5 * mailed - 4 * earlier + rng.normal(0, 3, mailed.shape)
    data = Dataset(weekly(mailed, reward, spend=spend), **WEEKLY)
    assert holds(estimate("mail", data, against="none"), 2.5 * 10 - 4 * 9)


def test_repeated_rows_and_groups_are_no_more_evidence(rng):
    log = single(rng.random(400) < 0.5, rng.normal(size=400), x=rng.normal(size=400))
    fivefold = log.loc[log.index.repeat(5)]
    grouped = fivefold.assign(house=fivefold.index, x=rng.normal(size=2000))
    once, *others = (
        np.ptp(estimate("mail", Dataset(rows, **PLAIN, **more)).gain_interval)
        for rows, more in [(log, {}), (fivefold, {}), (grouped, {"group": "house"})]
    )
    assert others == pytest.approx([once] * 2, rel=0.25)


def test_a_stop_on_the_exports_date_is_censoring(rng):
    mailed, joined = rng.random((1500, 24)) < 0.5, rng.integers(20, size=(1500, 1))
    leaves = rng.random(mailed.shape) < np.where(mailed, 0.01, 0.15)
    log = weekly(mailed, 10 - 2 * mailed, gone=leaves.cumsum(axis=1) - leaves > 0)
    log["week"] += joined[log.customer, 0]
    data = Dataset(log[~log.pop("gone") & (log.week < 24)], **WEEKLY)
    found = estimate("mail", data, against="none")
    assert found.horizon == 24
    assert holds(found, 8 * (1 - 0.99**24) / 0.01 - 10 * (1 - 0.85**24) / 0.15)
    assert qlearn.train(data).act({"segment": "a"}) == "mail"


def test_a_state_that_is_never_left_is_an_ending(rng):
    rows, place = [], 0
    for step in rng.choice([-1, 1], 600):
        rows.append({"at": place, "action": step, "reward": -1, "to": max(0, place + step)})
        place = rows[-1]["to"] % 3
    agent = qlearn.train(Dataset(rows, observation="at", next_observation="to", **PLAIN))
    assert agent.act({"at": [0, 1, 2]}).tolist() == [1, 1, 1]


def test_a_column_that_may_have_come_later_gets_both_answers(rng):
    mailed = rng.random(3000) < 0.5
    visited = rng.random(3000) < np.where(mailed, 0.6, 0.3)
    log = single(mailed, 10 * visited - mailed + rng.normal(0, 3, 3000), visited=visited)
    (doubt,) = estimate("mail", Dataset(log, **PLAIN)).doubts
    assert "'visited' as known before" in doubt
    assert "If filled in after it, the policy is better than the log" in doubt
    told = estimate("mail", Dataset(log, ignore="visited", **PLAIN))
    assert holds(told, 1)
    assert not told.doubts


def test_a_column_that_fixes_the_action_is_no_input_whatever_its_name(rng):
    x = rng.integers(2, size=2000)
    mailed = rng.random(2000) < 0.3 + 0.5 * x
    more = {"u": mailed * rng.integers(1, 9, 2000), "v": abs(mailed - 0.7 + 0.5 * x).round(1)}
    data = Dataset(single(mailed, rng.normal(size=2000), x=x, **more), **PLAIN)
    assert [column.name for column in data.columns] == ["x"]
    assert [text.split("'")[1] for text in data.warnings] == ["u", "v"]


def test_outcomes_that_an_export_has_zeroed_or_copied_are_mended(rng):
    day = rng.integers(100, size=1000)
    log = single(day % 2, (1 + rng.random(1000)) * (day < 90), on=np.datetime64("2024-01-01") + day)
    assert len(Dataset(log, **PLAIN)) == (day < 90).sum()
    survived = rng.random(100) < 0.7
    log = weekly(rng.random((100, 4)) < 0.5, np.repeat(1 * survived, 4))
    assert Dataset(log, **WEEKLY).returns.tolist() == survived.tolist()


def test_a_state_that_sets_the_reward_raises_no_alarm(rng):
    renewed, wear = rng.random((20, 60)) < 0.1, np.zeros((20, 60))
    for week in range(1, 60):
        wear[:, week] = ~renewed[:, week - 1] * (wear[:, week - 1] + rng.integers(2, size=20))
    assert not Dataset(weekly(renewed, -0.1 * wear - renewed, wear=wear), **WEEKLY).warnings


def test_noise_does_not_lead_the_policy_from_the_best_fixed_action(rng):
    x, arm = rng.normal(size=(2000, 8)), rng.integers(4, size=2000)
    reward = np.array([336, 403, 372, 374])[arm] + 85 * x[:, 0] + rng.normal(0, 110, 2000)
    agent = qlearn.train(Dataset({"x": x, "action": arm, "reward": reward}, **PLAIN))
    assert set(agent.act({"x": x})) == {1}


def test_costs_come_off_the_actions_of_several_columns(rng):
    log = {"channel": rng.choice(["mail", "call"], 1000), "discount": rng.choice([0, 10], 1000)}
    log["reward"] = 2 * (log["channel"] == "call") + log["discount"] / 10 + rng.normal(size=1000)
    roles = {"action": ["channel", "discount"], "reward": "reward"}
    assert qlearn.train(Dataset(log, **roles)).act({}) == ("call", 10)
    data = Dataset(log, cost={("call", 0): 3, ("call", 10): 3}, **roles)
    assert qlearn.train(data).act({}) == ("mail", 10)
    assert holds(estimate(("mail", 10), data, against=("call", 10)), 1)


def test_the_sensitivity_is_cinelli_and_hazletts_robustness_value(rng):
    mailed = rng.random(4000) < 0.5
    data = Dataset(single(mailed, mailed + rng.normal(size=4000)), **PLAIN)
    found = estimate("mail", data, against="none")
    f = 0.5 - 1.96 / 4000**0.5  # the partial Cohen's f of the interval's end
    assert found.robustness == pytest.approx((np.sqrt(f**4 + 4 * f**2) - f**2) / 2, abs=0.03)
    assert "doesn't record" in found.sensitivity
