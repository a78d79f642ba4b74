"""What a study's page says and draws, from outcomes that are written out here."""

import html
import re
from pathlib import Path

import numpy as np

from qlearn.pages import charts
from qlearn.studies import report
from qlearn.studies.comparison import Comparison, Variant
from qlearn.studies.folder import StudyFolder
from qlearn.studies.trial import Outcome, Trial


def comparison(given={}, /, **scores):  # noqa: B006
    """Only the last variant has a curve of scores."""

    def trial(label, seed, score):
        curves = {name: [] for name in report.CURVES} | {"train_return": [[1, 0], [9, score]]}
        curves["score"] = curves["train_return"] * (label == list(scores)[-1])
        summary = {"mean_return": score, "steps": 9, "stopped": None}
        summary |= {"gain": score - 5, "baseline": "the rule"}
        return Trial(f"{label}/{seed}", {"algo": "q"} | given, seed), Outcome(summary, curves)

    variants = [
        Variant(label, [trial(label, *each) for each in enumerate(found)])
        for label, found in scores.items()
    ]
    return Comparison("a task", Path(), variants)


def page_of(found, folder):
    report.write(StudyFolder(folder, {}), found, [])
    return html.unescape((folder / "report.html").read_text())


def test_a_sentence_names_the_leader():
    clear = comparison(slow=[1, 2, 1, 2, 1], fast=[9] * 5)
    assert clear.conclusion == "fast leads, with 9. The lead is more than noise."
    close = comparison(slow=[0, 20, 1, 19, 2], fast=[9] * 5)
    assert close.conclusion == "fast leads, with 9. The lead over slow is within the noise."
    assert comparison(a=[3] * 5, b=[3] * 5).conclusion == "a and b tie for the lead, with 3."


def test_a_sentence_sets_the_leader_beside_a_given_baseline():
    def conclusion(**scores):
        return comparison({"baseline": "rule"}, **scores).conclusion

    assert conclusion(a=[7] * 5) == "a beats the rule by 2 (95% interval 2 to 2)."
    assert conclusion(a=[1] * 5, b=[4] * 5).startswith("b loses to the rule by 1 (95% ")
    assert conclusion(a=[1, 3, 5, 7, 9]).startswith("a is no better than the rule: its gain is 0")
    assert "too few seeds" in conclusion(a=[7] * 2)


def test_too_few_seeds_get_a_reason_and_no_interval(tmp_path):
    page = page_of(comparison(slow=[1] * 3, fast=[5] * 3), tmp_path)
    assert "It takes 5 seeds" in page and "this has 3" in page and "4 to 4" not in page


def test_a_variant_keeps_its_colour_and_is_named_where_it_is_missing(tmp_path):
    page = page_of(comparison(slow=[1, 2], fast=[5, 6]), tmp_path)
    assert re.findall(r'<i class="c(\d)"></i>fast', page) == ["1", "1"]
    assert "This wasn't measured for slow." in page


def test_one_wide_band_leaves_the_lines_their_room():
    line = charts.Line("", [1, 2], [0, 10], np.array([-1e6, 9]), np.array([1, 11]))
    ticks = charts.layout(charts.Chart("", "", [line])).y_ticks
    assert [label for label, _ in ticks] == ["-5", "0", "5", "10", "15"]
