"""Estimates, against returns that are worked out by hand."""

import numpy as np
import pytest

from qlearn import QlearnError
from qlearn.logs.dataset import Dataset
from qlearn.logs.estimation import estimate
from qlearn.logs.judging import folds
from qlearn.logs.sketch import Hashes, Sketch

PLAIN = {"action": "action", "reward": "reward"}


def covers(found, truth):
    return found.interval[0] <= truth <= found.interval[1]


def confounded(rows, seed, smooth):
    """The ill get the drug more often, and do worse. For all, the drug adds 1."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) if smooth else rng.integers(2, size=rows)
    drug = rng.random(rows) < 0.1 + 0.8 * ill
    reward = drug - 4 * ill + rng.normal(size=rows)
    return {"ill": ill, "action": np.where(drug, "drug", "rest"), "reward": reward}


@pytest.mark.parametrize("smooth", [False, True])
def test_what_the_log_records_is_adjusted_for(smooth):
    data = Dataset(confounded(4000, 0, smooth), **PLAIN)
    drug, rest = estimate("drug", data), estimate("rest", data)
    assert covers(drug, -1)
    assert covers(rest, -2)
    assert drug.interval[1] - drug.interval[0] < 0.35
    assert (drug.verdict, rest.verdict) == ("better than the log", "worse than the log")
    assert drug.logged == pytest.approx(data.reward.mean())
    assert covers(estimate(lambda row: "drug" if row["ill"] > 0.5 else "rest", data), -1.5)
    assert covers(estimate(lambda row: {"drug": 0.25, "rest": 0.75}, data), -1.75)


def test_the_interval_covers_as_often_as_it_says():
    found = [
        estimate("drug", Dataset(confounded(300, seed, False), **PLAIN)) for seed in range(100)
    ]
    assert sum(covers(each, -1) for each in found) >= 90
    assert np.mean([np.ptp(each.interval) for each in found]) < 0.9  # by theory, 0.7


def corridor(episodes, length, seed):
    """Each step right of 0 is a step up, to at most 3, and each step pays its place."""
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=(episodes, length))
    place = np.zeros((episodes, length), int)
    for t in range(1, length):
        place[:, t] = np.clip(place[:, t - 1] + 2 * action[:, t - 1] - 1, 0, 3)
    who = np.repeat(np.arange(episodes), length)
    reward = place.ravel() + rng.normal(0, 0.1, place.size)
    return {"who": who, "place": place.ravel(), "action": action.ravel(), "reward": reward}


@pytest.mark.parametrize("length", [4, 30, 2500])
def test_the_return_is_for_the_logs_own_horizon(length):
    found = estimate(
        1, Dataset(corridor(max(3, 6000 // length), length, 0), episode="who", **PLAIN)
    )
    assert found.mean == pytest.approx(0 + 1 + 2 + 3 * (length - 3), rel=0.01)
    assert (found.horizon, found.verdict) == (length, "better than the log")


def test_records_of_different_lengths_weigh_each_step_as_the_log_does():
    log = corridor(400, 20, 0)
    kept = np.tile(np.arange(20), 400) < np.where(log["who"] % 2, 20, 10)
    log = {name: column[kept] for name, column in log.items()} | {"end": np.zeros(kept.sum())}
    found = estimate(1, Dataset(log, episode="who", terminated="end", **PLAIN))
    assert found.mean == pytest.approx((24 + 54) / 2, rel=0.01)


def test_an_outcome_at_the_last_visit_is_not_spread_over_the_others():
    log = corridor(1000, 12, 0)
    log["reward"] *= np.tile(np.arange(12), 1000) == 11
    assert estimate(1, Dataset(log, episode="who", **PLAIN)).mean == pytest.approx(3, abs=0.05)


def test_rare_large_rewards_count_in_full():
    rng = np.random.default_rng(0)
    log = {"x": rng.random(20_000), "action": rng.integers(2, size=20_000)}
    log["reward"] = 100.0 * log["action"] * (rng.random(20_000) < 0.01)
    found = estimate(1, Dataset(log, **PLAIN))
    assert covers(found, 1)
    assert found.interval[0] > 0.5


@pytest.mark.parametrize("smooth", [False, True])
def test_the_log_cannot_tell_where_it_never_went(smooth):
    log = confounded(2000, 0, smooth)
    log["action"] = np.where(log["ill"] > 0.5, "drug", log["action"])
    found = estimate("rest", Dataset(log, **PLAIN))
    assert found.verdict == "the log can't tell"
    assert found.unsupported == pytest.approx(0.5, abs=0.15)
    assert "goes where the data don't" in found.explanation


def test_a_wrong_move_that_the_log_never_made_is_not_smoothed_over():
    rng = np.random.default_rng(0)
    code, step = rng.integers(2, size=(40, 8)), np.tile(np.arange(8), 400)
    lock = np.repeat(rng.integers(40, size=400), 8)
    log = {"who": np.arange(3200) // 8, "lock": lock, "pin": step, "action": code[lock, step]}
    data = Dataset(log | {"reward": step == 7}, episode="who", **PLAIN)
    assert estimate(lambda row: code[row["lock"], row["pin"]], data).mean == pytest.approx(1)
    found = estimate(lambda row: code[row["lock"], row["pin"]] ^ (row["pin"] == 3), data)
    assert found.unsupported == pytest.approx(1 / 8)
    assert covers(found, 0)


def test_logged_propensities_correct_for_what_the_columns_lack():
    log = confounded(6000, 0, False)
    taken = np.where(log["action"] == "drug", 0.1 + 0.8 * log["ill"], 0.9 - 0.8 * log["ill"])
    hidden = {"action": log["action"], "reward": log["reward"], "p": taken}
    assert covers(estimate("drug", Dataset(hidden, propensity="p", **PLAIN)), -1)
    assert not covers(estimate("drug", Dataset(hidden, observation=[], **PLAIN)), -1)


def test_the_units_of_reward_change_nothing():
    log = confounded(1000, 0, True)
    one = estimate("drug", Dataset(log, **PLAIN))
    other = estimate("drug", Dataset(log | {"reward": 1e6 * log["reward"]}, **PLAIN))
    assert np.divide(other.interval, 1e6) == pytest.approx(one.interval)


def test_a_policy_that_is_none_is_refused():
    data = Dataset(confounded(100, 0, False), **PLAIN)
    with pytest.raises(QlearnError, match=r"never took 'drugs'\. Did you mean drug"):
        estimate("drugs", data)
    with pytest.raises(QlearnError, match="probabilities that sum to 1"):
        estimate(lambda row: {"drug": 2}, data)
    with pytest.raises(QlearnError, match=r"needs a qlearn\.Dataset"):
        estimate("drug", "visits.csv")


def test_folds_part_the_episodes():
    data = Dataset(corridor(41, 12, 0), episode="who", **PLAIN)
    dealt = folds.Sample(data)
    inside = [np.flatnonzero(dealt.fold == fold) for fold in range(folds.COUNT)]
    assert sorted(np.concatenate(inside)) == list(range(len(data)))
    for fold, rows in enumerate(inside):
        others = dealt.outside(fold)
        assert len(rows) + len(others) == len(data)
        assert not set(data.episodes.number[rows]) & set(data.episodes.number[others])


def test_a_sketch_knows_rows_of_its_own_log_and_no_others():
    def found(log, rows=slice(None)):
        data = Dataset({name: column[rows] for name, column in log.items()}, **PLAIN)
        return Hashes.of(data, data.values, data.action)

    log = confounded(3000, 0, True)
    sketch = Sketch.of(found(log, slice(2000)))
    assert sketch.is_same(found(log, slice(1999, None, -1)))
    assert sketch.may_overlap(found(log, slice(1950, None)))
    assert not sketch.may_overlap(found(log, slice(2000, None)))
