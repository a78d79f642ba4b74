"""A log reads as its clean file does, or is refused with the column and the row."""

from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlearn import QlearnError
from qlearn.logs.dataset import Dataset
from qlearn.logs.reading.cells import number
from qlearn.logs.reading.files import looks_like_log

CLEAN = """\
patient,day,income,ward,smoker,dose,outcome
b,2024-03-14,1234.5,North,true,low,-0.5
a,2024-03-13,980.25,Süd,false,none,2
b,2024-03-02,,North,true,high,1.25
a,2024-03-05,12000,,false,low,0
"""
ROLES = {"action": "dose", "reward": "outcome", "episode": "patient", "time": "day"}
PLAIN = {"action": "action", "reward": "reward"}


def read(tmp_path, text, name="visits.csv", **roles):
    (tmp_path / name).write_bytes(text.encode())
    return Dataset(tmp_path / name, **(roles or ROLES))


def assert_is_the_clean_log(data):
    columns = {c.name.lower(): c.shown(v) for c, v in zip(data.columns, data.values.T, strict=True)}
    assert columns == {
        "income": [12000, 980.25, None, 1234.5],
        "ward": [None, "Süd", "North", "North"],
        "smoker": [False, False, True, True],
    }
    assert data.actions == ["high", "low", "none"]
    assert data.action.tolist() == [1, 2, 0, 1]
    assert data.reward.tolist() == [0, 2, 1.25, -0.5]
    assert data.episodes.next.tolist() == [1, -1, 3, -1]
    assert data.returns.tolist() == [2, 0.75]


def swapped(text, *pairs):
    for old, new in pairs:
        text = text.replace(old, new)
    return text


GERMAN = swapped(CLEAN, (",", ";"), (".", ","))
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark and Windows lines": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "decimal commas": GERMAN,
    "thousands points": swapped(GERMAN, ("1234,5", "1.234,5"), ("12000", "12.000")),
    "thousands commas": swapped(CLEAN, ("1234.5", '"$1,234.50"'), ("12000", '"12,000"')),
    "tabs": CLEAN.replace(",", "\t"),
    "a title": "Visits, spring,,,,,\n,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\na,", "\n\n,,,,,,\n   \na,") + ",,,,,,\n",
    "spaces": CLEAN.replace(",", ", "),
    "a last separator": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace(CLEAN[:43], CLEAN[:43].upper()),
    "yes and no": swapped(CLEAN, ("true", "Yes"), ("false", "NO")),
    "n/a": CLEAN.replace("02,,", "02,n/a,"),
    "negatives in brackets": CLEAN.replace("-0.5", "(0.5)"),
    "day first": swapped(
        CLEAN, *((f"2024-03-{d}", f"{d}.03.2024 01:00") for d in ("14", "13", "02", "05"))
    ),
    "month first": swapped(
        CLEAN, *((f"2024-03-{d}", f"3/{d}/2024") for d in ("14", "13", "02", "05"))
    ),
    "month names": swapped(
        CLEAN, *((f"2024-03-{d}", f"{d} Mar 2024") for d in ("14", "13", "02", "05"))
    ),
    "a separate accent": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, spelling):
    assert_is_the_clean_log(read(tmp_path, SPELLINGS[spelling], "visits [1].csv"))


def test_every_kind_of_source_gives_the_same_log(tmp_path):
    clean = read(tmp_path, CLEAN)
    frame = pd.read_csv(tmp_path / "visits.csv", parse_dates=["day"])
    duckdb.read_csv(str(tmp_path / "visits.csv")).write_parquet(str(tmp_path / "visits.parquet"))
    sources = [
        frame,
        frame.convert_dtypes(),
        pl.read_csv(tmp_path / "visits.csv", try_parse_dates=True),
        frame.to_dict("list"),
        tmp_path / "visits.parquet",
    ]
    for source in sources:
        data = Dataset(source, **ROLES)
        assert_is_the_clean_log(data)
        assert data.fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("980.25", "about 980", r"'income' holds 'about 980' in data row 2, which is not a number"),
        ("980.25", "inf", "'income' holds 'inf' in data row 2"),
        ("1.25", "", "'outcome' holds nothing in data row 3, and every row needs a reward"),
        (",high", ",", "'dose' holds nothing in data row 3"),
        ("a,2024-03-05", ",2024-03-05", "'patient' holds nothing in data row 4"),
        ("2024-03-02", "soon", "'day' holds 'soon' in data row 3, which is not a date"),
        ("low,0", "low,0,7", "Data row 4 .* more cells than the header"),
        ("dose", "doses", "no column 'dose' for action. Did you mean doses"),
        ("ward", "income", "two columns named 'income'"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, old, new, message):
    with pytest.raises(QlearnError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_a_late_word_among_plain_numbers_is_named(tmp_path):
    rows = ["x,action,reward", *(f"{i % 7}.5,{i % 2},1" for i in range(1500))]
    with pytest.raises(QlearnError, match="'x' holds '#REF!' in data row 1,501"):
        read(tmp_path, "\n".join([*rows, "#REF!,0,1"]), **PLAIN)
    data = read(tmp_path, "\n".join([*rows, "N/A,0,1", '"1,000.5",0,1']), **PLAIN)
    assert np.array_equal(data.values[-3:, 0], [1.5, np.nan, 1000.5], equal_nan=True)


def test_what_is_ambiguous_is_not_guessed(tmp_path):
    with pytest.raises(QlearnError, match=r"'x' holds '1.234' in data row 1.*thousands"):
        read(tmp_path, "x;action;reward\n1.234;a;1\n2.500;b;0\n", **PLAIN)
    with pytest.raises(QlearnError, match=r"'t' holds '01/02/2024'.*day or the month"):
        read(tmp_path, "t,action,reward\n01/02/2024,a,1\n02/01/2024,b,0\n", time="t", **PLAIN)


@settings(derandomize=True, max_examples=200, database=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_is_the_same_with_any_marks(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert number(text, marks[1]) == cents / 100


def test_a_log_with_no_roles_lists_its_columns(tmp_path):
    (tmp_path / "visits.csv").write_text(GERMAN, "utf-8")
    (tmp_path / "maze.csv").write_text("A,.,.\n#,.,G\n")
    with pytest.raises(QlearnError, match=r"columns patient, day, income.*--action and --reward"):
        Dataset(tmp_path / "visits.csv")
    assert looks_like_log(str(tmp_path / "visits.csv"))
    assert not looks_like_log(str(tmp_path / "maze.csv"))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("10 5 10", [5, 10]),
        ("2.5 10 0", [0.0, 2.5, 10.0]),
        ("007 010 007", ["007", "010"]),
        ("none 5 10", ["10", "5", "none"]),
        ("5% 10% 5%", ["10%", "5%"]),
        ("1 2 3+", ["1", "2", "3+"]),
        ("5mg 10mg", ["10mg", "5mg"]),
        ("9007199254740993 9007199254740992", ["9007199254740992", "9007199254740993"]),
        ("1 2 refer " * 5, ["1", "2", "refer"]),
        ("no yes Yes", ["no", "yes"]),
        ("true false true", [False, True]),
    ],
)
def test_actions_keep_their_labels(tmp_path, cells, labels):
    text = "action,reward\n" + "".join(f"{cell},1\n" for cell in cells.split())
    found = read(tmp_path, text, **PLAIN).actions
    assert [(type(x), str(x).lower()) for x in found] == [(type(x), str(x).lower()) for x in labels]


def test_what_is_no_set_of_actions_is_refused():
    for action, message in (
        (np.linspace(0, 1, 100), "so it is continuous"),
        (["1", "2"] * 49 + ["2", "l"], "'l' in data row 100"),
    ):
        with pytest.raises(QlearnError, match=message):
            Dataset({"action": action, "reward": np.ones(100)}, **PLAIN)
    with pytest.raises(QlearnError, match="both the action and the reward"):
        Dataset({"x": [1]}, action="x", reward="X")


def column_of(cells):
    rest = {"action": [0] * len(cells), "reward": [0] * len(cells)}
    data = Dataset(pd.DataFrame(rest | {"x": cells}), observation="x", **PLAIN)
    return data.columns[0].shown(data.values[:, 0])


def test_numbers_never_pass_for_categories():
    weights = [f"{70 + i},5 kg" for i in range(20)]
    assert column_of([*weights, "60", ""]) == [*(70.5 + np.arange(20)), 60, None]
    with pytest.raises(QlearnError, match="'150 lb' in data row 21"):
        column_of([*weights, "150 lb"])
    with pytest.raises(QlearnError, match="'#DIV/0!' in data row 1"):
        column_of(["#DIV/0!", "#DIV/0!", "1.5"])
    assert column_of(["1st", "2nd", "1st"]) == ["1st", "2nd", "1st"]


def test_codes_are_categories_where_a_frame_says_so():
    assert column_of(pd.Categorical([10115, None, 80331])) == ["10115", None, "80331"]


def test_frames_are_read_as_their_libraries_hold_them(tmp_path):
    log = {"who": [1, 1], "x": [None, [1, None]], "ok": [None, True], "action": [0, 1]}
    frame = pl.DataFrame(log | {"reward": [1, 2]})
    frame.write_parquet(tmp_path / "log.parquet")
    indexed = pd.DataFrame(frame.to_dicts()).set_index("who")
    for source in (frame, frame.lazy(), frame.to_dicts(), indexed, tmp_path / "log.parquet"):
        data = Dataset(source, episode="who", observation=["x", "ok"], **PLAIN)
        assert [column.kind for column in data.columns] == ["number", "number", "flag"]
        np.testing.assert_equal(data.values, [[np.nan] * 3, [1, np.nan, 1]])


def episodes(count, length, seed=0, **more):
    rng, rows = np.random.default_rng(seed), count * length
    log = {"who": np.repeat(np.arange(count), length), "t": np.tile(np.arange(length), count)}
    log |= {"x": rng.normal(size=rows), "action": rng.integers(2, size=rows)}
    return log | {"reward": rng.normal(size=rows)} | more


def test_the_order_of_rows_changes_nothing():
    log = episodes(30, 7)
    shuffled = pd.DataFrame(log).sample(frac=1, random_state=0)
    one, other = (Dataset(each, episode="who", time="t", **PLAIN) for each in (log, shuffled))
    assert one.fingerprint == other.fingerprint
    assert np.array_equal(other.reward, log["reward"])


def test_with_no_end_flag_the_reading_is_stated():
    def ends(log):
        data = Dataset(log, episode="who", time="t", **PLAIN)
        return int(data.episodes.terminated.sum()), " ".join(data.notes)

    log = episodes(40, 12)
    count, notes = ends(log)
    assert count == 0
    assert "0 last rows were read as real endings, and 40 as cut off" in notes
    # An outcome that only the last row has would be lost if that row were taken for a time limit.
    assert ends(log | {"reward": (log["t"] == 11) * (log["x"] > 0)})[0] == 40
    assert ends(log | {"left": 11 - log["t"]})[0] == 40
    assert ends(pd.DataFrame(log).query("t <= who % 12"))[0] == 40


def test_flags_and_named_next_observations_link_the_rows():
    log = {
        "s": [0, 1, 5, 6, 9],
        "next_s": [1, 2, 6, 7, 3],
        "action": [0] * 5,
        "reward": [1] * 5,
        "end": ["", "x", "", "", ""],
    }
    with pytest.raises(QlearnError, match="'end' holds 'x' in data row 2, which is neither"):
        Dataset(log, terminated="END", **PLAIN)
    data = Dataset(
        log | {"end": [0, 1, 0, 0, 0]}, terminated="END", next_observation="next_s", **PLAIN
    )
    after = [None if i < 0 else data.values[i, 0] for i in data.episodes.next]
    assert after == [1, None, 6, 7, 3]
    assert data.returns.tolist() == [2, 2, 1]


def test_the_horizon_follows_the_records_that_stop():
    who = [0, 1, 2, 2, 2, 3, 3, 3]
    log = {"who": who, "action": [0] * 8, "reward": [0] * 8, "end": [1, 0, 0, 0, 0, 0, 0, 1]}
    data = Dataset(log, episode="who", terminated="end", **PLAIN)
    # Of the three that were still going after a step, one's record stops.
    assert data.episodes.horizon == pytest.approx([1, 2 / 3, 2 / 3])


def test_identifiers_and_times_are_inputs_only_if_named():
    log = episodes(50, 4)
    log |= {
        "Unnamed: 0": np.arange(200),
        "name": [f"person {who}" for who in log["who"]],
        "visit_id": np.random.default_rng(0).permutation(10**6)[:200],
        "ward_id": log["who"] % 3,
        "seen": np.datetime64("2024-01-01") + log["t"],
        "done": log["t"] == 3,
    }
    data = Dataset(log, episode="who", time="t", **PLAIN)
    assert [column.name for column in data.columns] == ["x", "ward_id"]
    assert sum("is not an input" in note for note in data.notes) == 5
    named = Dataset(log, observation=["seen", "t"], **PLAIN)
    assert named.values[1].tolist() == [19724, 1]


def test_a_column_that_gives_away_the_reward_is_pointed_out():
    log = episodes(500, 1)
    bought = log["x"] + log["reward"] > 1
    log |= {"reward": bought * np.exp(log["reward"]), "bought": bought}
    log["tax"] = (0.2 * log["reward"]).round(2)
    warnings = Dataset(log, observation=["x", "bought", "tax"], **PLAIN).warnings
    assert [text.split("'")[1] for text in warnings] == ["bought", "tax"]


def test_other_columns_that_were_filled_in_afterwards_are_pointed_out():
    log = episodes(200, 4)
    log["revenue"] = log["reward"] + 5 * log["action"]
    log["price"] = 5 * log["action"]
    log["total"] = np.bincount(log["who"], log["reward"])[log["who"]]
    log["weight"] = np.random.default_rng(1).normal(size=200)[log["who"]]
    warnings = Dataset(log, episode="who", time="t", **PLAIN).warnings
    assert [text.split(",")[0] for text in warnings] == [
        "Column 'revenue' gives away the same row's reward",
        "Column 'price' gives away the same row's action",
        "Column 'total' gives away its episode's return",
    ]


def test_masks_and_propensities_are_checked():
    log = {
        "action": ["b", "a"],
        "reward": [0, 1],
        "ok": [[True, True], [False, True]],
        "p": [0.5, 0],
    }
    with pytest.raises(
        QlearnError, match=r"'ok_0' holds 'False' in data row 2, where 'a' was taken"
    ):
        Dataset(log, mask="ok", **PLAIN)
    with pytest.raises(QlearnError, match=r"'p' holds '0\.0' in data row 2"):
        Dataset(log, propensity="p", **PLAIN)


def test_limits_are_refused_before_the_rows_are_read():
    huge = np.broadcast_to(np.float32(0), 400_000_000)
    with pytest.raises(QlearnError, match="1,000,000,000 cells"):
        Dataset({"x": huge, "action": huge, "reward": huge}, **PLAIN)
    with pytest.raises(QlearnError, match=r"2,000 different actions.*Round or group"):
        Dataset({"action": np.arange(2000) / 7, "reward": np.zeros(2000)}, **PLAIN)


def test_a_minari_dataset_needs_no_roles():
    def episode(places, ended):
        steps = len(places) - 1
        last = np.arange(steps) == steps - 1
        return SimpleNamespace(
            observations={"place": np.array(places), "wind": np.ones((steps + 1, 2))},
            actions=np.arange(steps),
            rewards=np.ones(steps),
            terminations=last & ended,
            truncations=last & (not ended),
        )

    played = [episode([0, 1, 2], True), episode([5, 6], False)]
    data = Dataset(SimpleNamespace(iterate_episodes=lambda: played))
    assert [column.name for column in data.columns] == ["place", "wind_0", "wind_1"]
    assert [None if i < 0 else data.values[i, 0] for i in data.episodes.next] == [1, None, 6]
