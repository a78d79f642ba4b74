"""Textbook DQN on Atari at equal work, compiled already. A step is four frames."""

from collections.abc import Iterator

from harness.report import RATE, Row, speedup
from harness.sides import QLEARN, SB3
from harness.timing import Work

NATURE = Work(
    hidden=(512,), batch_size=32, envs=4, steps_per_update=4, replay_size=10_000, warmup=500
)


def measure() -> Iterator[Row]:
    ours, peer = (side.call("rate", task="ALE/Pong-v5", work=NATURE) for side in (QLEARN, SB3))
    label = "Pong, the Nature network, batch 32, an update per 4 steps"
    yield speedup(label, RATE, ours, {"SB3": peer}, least=2.2)
