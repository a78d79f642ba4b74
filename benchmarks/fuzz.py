"""Feeds damaged mazes, models and logs to their readers, which may raise only QlearnError.

    python benchmarks/fuzz.py --seconds 600

Each case is a valid file with a few random edits, and follows from its number. A failure prints
that number, which `--first NUMBER --seconds 0` repeats.
"""

import argparse
import gzip
import io
import itertools
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import polars as pl

import qlearn
from qlearn.logs.reading.files import looks_like_log
from qlearn.tasks.task import Task

LOG = pl.DataFrame(
    {
        "who": [2**60 + i // 3 for i in range(12)],
        "day": [f"2024-03-{i + 10}" for i in range(12)],
        "size": [1234.5, None, -2e-3] * 4,
        "note": ['a "b", c', "line\nbreak", "Süd", None] * 3,
        "ok": [True, False, None] * 4,
        "action": ["low", "high"] * 6,
        "reward": [i % 5 - 0.5 for i in range(12)],
    }
)
NESTED = LOG.with_columns(
    place=pl.struct("size", "ok"), pair=pl.concat_list("size", "reward"), wait=pl.duration(days=1)
)
TASKS = [
    "A..F.\n.H..L\n.F.H.\nL..F.\n..H.G\n",
    "My maze\n\nstep: -0.04\nsideways: 20%\nwind: 0 1 0 0\n\n. . . +1\n. # . -1\nS . .  .\n",
    "step,-1,,\nS,0,0,X\n0,C,-8,6\n",
    "+--+\n|S |\n| E|\n+--+\n",
    "from,action,to,p,reward,done\n0,a,0,1,1,\n0,b,1,1/4,8,true\n0,b,0,.75,0,0\n",
]
PIECES = [
    *"\"',;\t| \n\r#.:=-+%\\[]{}()0019AGSe\0\ufeff\u2212²٣",
    *("nan", "inf", "null", "true", "1e999", "9" * 30, "1,234", "01/02/2024", "25:61", "[]", "{}"),
    *("[[1],2]", '{"a":1}', "5 kg", "Total", "\\ud800", "+99:00", "1 days 00:00:01", "max_steps: "),
]


def samples() -> list[tuple[str, bytes]]:
    NESTED.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    plain = NESTED.drop("wait")
    texts = [("task.txt", text) for text in TASKS] + [
        ("log.csv", LOG.write_csv()),
        ("log.csv", "Visits\n\n" + LOG.write_csv(separator=";", decimal_comma=True)),
        ("log.csv.gz", LOG.write_csv(separator="\t")),
        ("log.json", plain.write_json()),
        ("log.jsonl", plain.write_ndjson()),
    ]
    return [(name, text.encode()) for name, text in texts] + [("log.parquet", parquet.getvalue())]


def edited(data: bytes, rng: random.Random, keeps_length: bool) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        start, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        pieces = [rng.choice(PIECES).encode()] * 6 + [b"", data[source:][:20], rng.randbytes(1)]
        piece = rng.choice(pieces)
        removed = len(piece) if keeps_length else rng.choice([0, 0, 1, 1, 2, 5, 40])
        data = data[:start] + piece + data[start + removed :]
    return data


def read(path: Path, rng: random.Random) -> None:
    is_log = looks_like_log(str(path))
    if path.stem == "task" or (not is_log and rng.random() < 0.2):
        Task.open(path)
    else:
        roles = rng.choice([{}, {"episode": "who"}, {"episode": "who", "time": "day"}])
        qlearn.Dataset(path, action="action", reward="reward", **roles)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("error")
    end, valid, counts, places = time.monotonic() + given.seconds, samples(), Counter(), set()
    with tempfile.TemporaryDirectory() as folder:
        for case in itertools.count(given.first):
            rng = random.Random(case)
            name, data = rng.choice(valid)
            data, path = edited(data, rng, name.endswith(".parquet")), Path(folder, name)
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
            try:
                read(path, rng)
                counts["read"] += 1
            except qlearn.QlearnError:
                counts["refused"] += 1
            except Exception as error:
                counts["failed"] += 1
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in places:
                    places.add(place)
                    print(f"Case {case}, {name}:", traceback.format_exc(-3), flush=True)
            if time.monotonic() > end:
                break
    print(dict(counts), f"in {time.process_time():.0f} s of processor time")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
