from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from qlearn.studies.comparison import Comparison, Difference, Variant
from qlearn.studies.statistics import Sample, interquartile_mean
from qlearn.studies.trial import Outcome, Trial


def variant(scores):
    outcomes = [Outcome({"mean_return": x, "steps": 1, "stopped": None}) for x in scores]
    return Variant("", [(Trial("", {}, seed), outcome) for seed, outcome in enumerate(outcomes)])


def verdict(first, second):
    return Difference(variant(first), variant(second), "score").verdict


def test_the_interquartile_mean_ignores_both_tails():
    assert interquartile_mean([1000, 1, 2, 3, 6, -1000, 0, 9]) == 3
    for count in range(1, 12):
        values = np.random.default_rng(count).normal(size=count)
        assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_intervals_agree_with_scipy():
    first, second = np.random.default_rng(0).exponential(size=(2, 20))

    def gap(a, b, axis):
        return stats.trim_mean(a, 0.25, axis=axis) - stats.trim_mean(b, 0.25, axis=axis)

    ends = stats.bootstrap((first, second), gap, method="percentile", paired=True, rng=0)
    value, *found = Sample(dict(enumerate(first))).minus(Sample(dict(enumerate(second))))
    wanted = value + (np.array(ends.confidence_interval) - value) * stats.t.ppf(0.975, 19) / 1.96
    assert found == pytest.approx(wanted, abs=0.07)


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_interval_of_a_few_seeds_holds_the_truth(seeds):
    draws = np.random.default_rng(0).normal(size=(100, seeds))
    estimates = [Sample(dict(enumerate(scores))).estimate for scores in draws]
    assert sum(low < 0 < high for _, low, high in estimates) >= 90


def test_luck_that_a_seed_gives_every_variant_hides_no_difference():
    weather, noise = np.random.default_rng(0).normal(size=(2, 10))
    assert verdict(100 * weather + noise + 5, 100 * weather) == "higher"


def test_equal_scores_have_an_interval_of_no_width():
    assert Sample(dict.fromkeys(range(10), 500)).estimate == (500, 500, 500)
    assert verdict([0.1] * 5, [0.1] * 8) == "within the noise"


def test_verdicts():
    assert verdict(range(20, 30), range(10)) == "higher"
    assert verdict(range(10), range(20, 30)) == "lower"
    assert verdict(range(10, 0, -1), range(10)) == "within the noise"
    assert verdict([20, 21, 22], range(10)) == "too few seeds to tell"


@pytest.mark.parametrize(("variants", "seeds"), [(2, 5), (2, 10), (5, 5)])
def test_equal_variants_seldom_pass_for_different(variants, seeds):
    def finds_a_difference(scores):
        found = Comparison("", Path(), list(map(variant, scores)))
        return any(each.verdict != "within the noise" for each in found.differences)

    draws = np.random.default_rng(0).normal(size=(100, variants, seeds))
    assert sum(map(finds_a_difference, draws)) <= 9
