"""Tabular Q-learning with default settings, compiled already."""

from collections.abc import Iterator

from harness.report import RATE, Row, cost, limit, speedup
from harness.sides import BETTERMDPTOOLS, QLEARN


def measure() -> Iterator[Row]:
    for task in ("Taxi-v4", "FrozenLake8x8-v1"):
        ours, peer = (side.call("table_rate", task=task) for side in (QLEARN, BETTERMDPTOOLS))
        yield speedup(task, RATE, ours, {"bettermdptools": peer}, least=500)

    step = QLEARN.call("step_microseconds")
    label = "Added by learning to a step of a Python environment"
    yield limit(label, "µs", step["learning"], most=1.5)
    yield cost(label, "µs", step["learning"], {"FrozenLake's step": step["frozen_lake"]}, most=0.5)
