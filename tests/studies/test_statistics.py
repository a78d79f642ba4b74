from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from qlearn.studies.comparison import Comparison, Difference, Variant
from qlearn.studies.statistics import Sample, interquartile_mean
from qlearn.studies.trial import Outcome, Trial


def variant(scores, number):
    outcomes = [Outcome({"mean_return": x, "steps": 1, "stopped": None}) for x in scores]
    return Variant("", [(Trial("", {}, 0), outcome) for outcome in outcomes], number)


def verdict(first, second):
    return Difference(variant(first, 0), variant(second, 1), "score").verdict


def test_the_interquartile_mean_ignores_both_tails():
    assert interquartile_mean([1000, 1, 2, 3, 6, -1000, 0, 9]) == 3
    for count in range(1, 12):
        values = np.random.default_rng(count).normal(size=count)
        assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_intervals_agree_with_scipy():
    first, second = np.random.default_rng(0).exponential(size=(2, 20))

    def gap(a, b, axis):
        return stats.trim_mean(a, 0.25, axis=axis) - stats.trim_mean(b, 0.25, axis=axis)

    wanted = stats.bootstrap((first, second), gap, method="percentile", rng=0).confidence_interval
    assert Sample(first, 0).minus(Sample(second, 1))[1:] == pytest.approx(wanted, abs=0.07)


def test_equal_scores_have_an_interval_of_no_width():
    assert Sample([500] * 10, 0).estimate == (500, 500, 500)
    assert verdict([0.1] * 5, [0.1] * 8) == "within the noise"


def test_verdicts():
    assert verdict(range(20, 30), range(10)) == "higher"
    assert verdict(range(10), range(20, 30)) == "lower"
    assert verdict(range(1, 11), range(10)) == "within the noise"
    assert verdict([20, 21, 22], range(10)) == "too few seeds to tell"


@pytest.mark.parametrize(("variants", "seeds"), [(2, 5), (2, 10), (5, 5)])
def test_equal_variants_seldom_pass_for_different(variants, seeds):
    def finds_a_difference(scores):
        found = Comparison("", Path(), [variant(*each[::-1]) for each in enumerate(scores)])
        return any(each.verdict != "within the noise" for each in found.differences)

    draws = np.random.default_rng(0).normal(size=(100, variants, seeds))
    assert sum(map(finds_a_difference, draws)) <= 9
