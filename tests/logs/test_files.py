"""A file gives the log that its frame does, with every row, or is refused with the row."""

import csv
import gzip
import json
import sys
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import fuzz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlearn import QlearnError
from qlearn.logs.dataset import Dataset
from qlearn.logs.reading import files

ROLES = {"action": "a", "reward": "r"}
BODY = "".join(f"{i % 5},{i % 2},{i}\n" for i in range(100))  # the rewards sum to 4,950


def read(tmp_path, contents, name="log.csv", **roles):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return Dataset(path, **ROLES | roles)


def contents(source, exact=()):
    """Each column's kind and cells, as a log reads them."""

    def cells(column):
        if column.name in exact or column.kind == "category":
            codes, words = column.categories()
            return [words[code] for code in codes]
        readers = {"number": column.numbers, "flag": column.flags, "date": column.days}
        return column.kind, [None if x != x else x for x in readers[column.kind]().tolist()]

    with files.opened(source, ["a", "r"], exact) as table:
        return {name: cells(table[name]) for name in table.fetchers}


@st.composite
def frames(draw):
    rows = draw(st.integers(1, 8))

    def column(cells):
        return draw(st.lists(cells, min_size=rows, max_size=rows))

    text = st.text("ab\"',;\t|\\\n\r é", max_size=6).map("w{}".format)
    numbers = st.floats(-1e6, 1e6)
    columns = {
        "a": column(text),
        "r": column(numbers),
        "R": column(st.none() | st.integers(-9, 9)),
        "id": column(st.integers(2**62, 2**62 + 3)),
        draw(text).strip(): column(st.none() | text | text.map('"{}'.format)),
        "ok": column(st.none() | st.booleans()),
    }
    return {name: columns[name] for name in draw(st.permutations(list(columns)))}


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(frames(), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_random_frames_read_back_from_every_format(tmp_path_factory, columns, separator, quoting):
    folder, frame = tmp_path_factory.mktemp("frames"), pl.DataFrame(columns)
    with (folder / "python.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            [frame.columns, *frame.rows()]
        )
    frame.write_csv(folder / "polars.csv")
    frame.write_parquet(folder / "log.parquet")
    frame.write_json(folder / "rows.json")
    frame.write_ndjson(folder / "rows.jsonl")
    (folder / "columns.json").write_text(json.dumps(columns))
    expected = contents(frame, ["id"])
    assert expected["id"] == list(map(str, columns["id"]))
    assert expected["r"] == ("number", columns["r"])
    for path in folder.iterdir():
        try:
            found = contents(path, ["id"])
        except QlearnError as error:
            found = str(error).lower()
        assert found == expected or (path.suffix == ".csv" and "data row" in found)


@pytest.mark.parametrize("rows", [30, 30_000])
@pytest.mark.parametrize(
    "notes",
    [
        {10: '"great'},
        {10: r'"a 5\" pipe"'},
        {10: '"great', 20: '"wow'},
        {10: '"great', 20: 'pipe of 5"'},  # valid CSV, with ten rows in one cell
        {10: '"great', 20: 'pipe of 5"', 25: '"two\nlines"'},
        {10: '"', 11: '"'},  # ditto marks
        {10: "a line\nbreak"},
        {10: "one, two"},
    ],
)
def test_a_slip_that_would_lose_rows_is_refused_with_its_row(tmp_path, notes, rows):
    text = "x,a,r,note\n" + "".join(f"1,{i % 2},1,{notes.get(i, 'ok')}\n" for i in range(rows))
    with pytest.raises(QlearnError, match=r"Data row 1[12] of log.csv \(line 1[23]\)"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", '"weight\n(kg)",a,r\n' + BODY),
        ("log.csv", '\ufeff"weight\n(kg)",a,r\r\n' + BODY.replace("\n", "\r\n")),
        ("log.csv", '"Title\nsecond line"\nx,a,r\n' + BODY),
        ("log.csv", "x,a,r\n" + BODY[:60] + "\ufeffx,a,r\n" + BODY[60:]),
        ("r=0.5/log.csv", "x,a,r\n" + BODY),
        ("log.txt", "# x a r\n" + BODY.replace(",", "  ")),
        ("log.csv.gz", gzip.compress(f"x,a,r\n{BODY}".encode())),
    ],
    ids=range(7),
)
def test_every_row_is_read(tmp_path, name, text):
    assert read(tmp_path, text, name).reward.tolist() == list(range(100))


def test_a_category_keeps_its_spelling_far_from_any_word(tmp_path):
    rows = ["007,0,1"] * 1000 + ["north,0,1"] * 1500 + ["007,0,1", "7,0,1"]
    data = read(tmp_path, "\n".join(["x,a,r", *rows]), observation="x")
    assert list(data.columns[0].categories) == ["007", "7", "north"]
    assert np.bincount(data.values[:, 0].astype(int)).tolist() == [1001, 1, 1500]


@pytest.mark.parametrize("orient", ["records", "columns", "table"])
def test_json_is_read_as_pandas_writes_it(tmp_path, orient):
    frame = pd.DataFrame({"a": ["call", "mail", "call"], "r": [1.5, 2, 3]})
    assert read(tmp_path, frame.to_json(orient=orient), "log.json").reward.tolist() == [1.5, 2, 3]


def test_rows_may_be_wrapped_under_any_key(tmp_path):
    text = '{"count": 2, "results": [{"a": 0, "r": 1}, {"a": 1, "r": 2}]}'
    assert read(tmp_path, text, "log.json").reward.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("row", "cause"), [("1.23457E+15,1,$2", "has rounded"), ("8,1,€2", "one currency")]
)
def test_a_cell_that_has_lost_its_meaning_is_refused(tmp_path, row, cause):
    (tmp_path / "log.csv").write_text(f"id,a,r\n7,0,$1\n{row}\n", encoding="utf-8")
    with pytest.raises(QlearnError, match=f"data row 2, .*{cause}"):
        Dataset(tmp_path / "log.csv", action="a", reward="r", episode="id")


def test_a_folder_is_read_in_order_with_the_columns_in_its_paths(tmp_path):
    read(tmp_path, "a,r\nmail,3\n", "ward=B/10.csv")
    read(tmp_path, '{"r": 2.5, "a": "call"}', "ward=B/2.jsonl")
    read(tmp_path, "r,a\n1,call\n", "ward=A/1.csv")
    (tmp_path / "_SUCCESS").touch()
    assert contents(tmp_path) == {
        "r": ("number", [1, 2.5, 3]),
        "a": ["call", "call", "mail"],
        "ward": ["A", "B", "B"],
    }
    read(tmp_path, "a,r,x\nmail,3,0\n", "ward=B/11.csv")
    with pytest.raises(QlearnError, match=r"only one of 1.csv and 11.csv has the column 'x'"):
        contents(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.csv", "0.0,0.25,1.0\n" + BODY, "no header"),
        ("log.txt", "0.0e+00 2.5e-01\n1.0e+00 3.5e-01\n", "no header"),
        ("log.xlsx", b"PK\x03\x04\xff", "seems to be a workbook"),
        ("log.jsonl", '{"a": 1, "r": 2}\n{"a": 1, "r"', "isn't valid JSON .*line 2"),
        ("log.json", '[{"a": 1, "r": 2}, 7]', "holds 7 in data row 2"),
        ("log.csv.gz", gzip.compress(BODY.encode())[:-9], "Can't read log.csv.gz"),
        ("log.parquet", b"PAR1", "Can't read log.parquet"),
    ],
    ids=range(7),
)
def test_the_message_says_what_a_file_seems_to_be(tmp_path, name, text, message):
    with pytest.raises(QlearnError, match=message):
        read(tmp_path, text, name)


def test_a_row_of_totals_is_refused():
    actions, rewards = ["call", "total knee"] * 10, [3.5, 1, 4, 1, 5] * 4  # they sum to 58
    assert len(Dataset({"a": [*actions, "call"], "r": [*rewards, 58]}, **ROLES)) == 21
    for a, r, row in (
        ([*actions, "Total"], [*rewards, 58], 21),
        ([*actions, "合計"], [*rewards, 58], 21),
        ([*actions, "Average"], [*rewards, 2.9], 21),
        (["Grand total:", *actions], [58, *rewards], 1),
        ([*actions, "May subtotal"] * 2, [*rewards, 58] * 2, 21),
    ):
        with pytest.raises(QlearnError, match=f"data row {row}, whose reward is a total"):
            Dataset({"a": a, "r": r}, **ROLES)


def test_parquet_keeps_what_its_frame_knew(tmp_path):
    frame = pl.DataFrame(
        {
            "R": [50, 50],
            "r": [1, 2],
            "id": pl.Series([Decimal(10**30), Decimal(10**30 + 1)], dtype=pl.Decimal(38, 0)),
            "wait": [timedelta(seconds=1.5), None],
            "code": pl.Series(["10115", "80331"], dtype=pl.Categorical),
            "place": [{"u": 1.0, "v": "north"}, None],
            "grid": [[[1, 2], [3, 4]], [[5, 6], [7, None]]],
        }
    )
    frame.with_columns(__index_level_0__=7).write_parquet(tmp_path / "log.parquet")
    expected = {
        "R": ("number", [50, 50]),
        "r": ("number", [1, 2]),
        "id": [str(10**30), str(10**30 + 1)],
        "wait": ("number", [1.5, None]),
        "code": ["10115", "80331"],
        "place_u": ("number", [1, None]),
        "place_v": ["north", ""],
    } | {f"grid_{i}": ("number", [i + 1, [5, 6, 7, None][i]]) for i in range(4)}
    assert contents(frame, ["id"]) == contents(tmp_path / "log.parquet", ["id"]) == expected


def test_a_dict_may_hold_more_than_columns():
    log = {"rounds": 3, "by_action": np.eye(2), "x": [4, 5, 6], "a": [0, 1, 0], "r": [1, 2, 3]}
    assert len(Dataset(log, observation="x", **ROLES)) == 3
    with pytest.raises(QlearnError, match="'by_action' has 2 rows, and most have 3"):
        Dataset(log, **ROLES)


@pytest.mark.parametrize("inside", [False, True])
def test_a_minari_dataset_keeps_its_masks(inside):
    masks = {"action_mask": np.array([[1, 0], [1, 1], [0, 0]], np.int8)}
    episode = SimpleNamespace(
        observations={"place": np.arange(3)} | (masks if inside else {}),
        infos={} if inside else masks,
        actions=np.array([0, 1]),
        rewards=np.ones(2),
        terminations=np.array([False, True]),
        truncations=np.zeros(2, bool),
    )
    data = Dataset(SimpleNamespace(iterate_episodes=lambda: [episode]))
    assert data.legal.tolist() == [[True, False], [True, True]]
    assert [column.name for column in data.columns] == ["place"]


def test_a_minari_datasets_actions_may_be_a_dict():
    episode = SimpleNamespace(
        observations=np.arange(4),
        infos={},
        actions={"gear": np.array([0, 1, 0]), "brake": np.array([1, 1, 1])},
        rewards=np.ones(3),
        terminations=np.array([False, False, True]),
        truncations=np.zeros(3, bool),
    )
    first, second, third = Dataset(SimpleNamespace(iterate_episodes=lambda: [episode])).action
    assert first == third != second


@pytest.mark.parametrize("case", [8103, 14282])
def test_a_damaged_parquet_file_raises_only_our_error(case, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fuzz.py", "--first", str(case), "--seconds", "0"])
    assert fuzz.main() == 0
