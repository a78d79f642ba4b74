"""Time and peak memory of `qlearn train` on a CSV file of 20 columns, each in a new process.

python benchmarks/logs/scale.py 1000000 10000000

Any flags after the sizes go to `qlearn train`.
"""

import itertools
import os
import subprocess
import sys
import tempfile

import duckdb

NUMBERS = ", ".join(f"round(random() * 100, 2) AS x{i}" for i in range(14))
QUERY = f"""
    SELECT *, round((x0 - 50) * (dose - 1) / 50 + random(), 3) AS outcome FROM (
        SELECT i % $episodes AS patient, i // $episodes AS day, {NUMBERS},
            ['north', 'south', 'east'][1 + (random() * 2.49)::INT] AS ward,
            random() < 0.3 AS smoker, floor(random() * 4)::INT AS dose
        FROM range($episodes * 20) AS rows(i)
    )
"""
ROLES = ["--episode", "patient", "--time", "day", "--action", "dose", "--reward", "outcome"]

sizes = list(itertools.takewhile(str.isdigit, sys.argv[1:]))
flags = sys.argv[1 + len(sizes) :]
for rows in map(int, sizes):
    with tempfile.TemporaryDirectory() as folder:
        duckdb.sql(QUERY.replace("$episodes", str(rows // 20))).write_csv(f"{folder}/log.csv")
        began = os.times().elapsed
        command = [sys.executable, "-m", "qlearn", "train", "log.csv", *ROLES, *flags]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        print(
            f"{rows:,} rows ({os.path.getsize(f'{folder}/log.csv') / 1e6:,.0f} MB): exit {status}, "
            f"{os.times().elapsed - began:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of "
            f"processor time), {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most",
            flush=True,
        )
