"""One greedy action for one observation: qlearn's `act` and SB3's `predict`."""

from collections.abc import Iterator

from harness.report import Row, speedup
from harness.sides import QLEARN, SB3

from suites.deep import SMALL, TASK


def measure() -> Iterator[Row]:
    ours, peer = (1e6 * side.call("act_seconds", task=TASK, work=SMALL) for side in (QLEARN, SB3))
    yield speedup("CartPole, 64x64", "µs", ours, {"SB3": peer}, least=4)
