"""Textbook DQN on CartPole at equal work, compiled already.

SB3 and SBX always step Gymnasium's environment, in rounds of 128 steps. rejax runs only
compiled environments. Its speed falls steeply as replay grows, so one row has a small replay.
"""

from collections.abc import Iterator
from dataclasses import replace

from harness.report import RATE, Row, cost, speedup
from harness.sides import QLEARN, REJAX, SB3, SBX
from harness.timing import Work

TASK = "CartPole-v1"
SMALL = Work(hidden=(64, 64), batch_size=32, envs=4, steps_per_update=4)
MEDIUM = Work(hidden=(120, 84), batch_size=128, envs=10, steps_per_update=10)
LARGE = Work(hidden=(256, 256), batch_size=64, envs=256, steps_per_update=2)


def compare(work: Work, least: float) -> Row:
    ours = QLEARN.call("rate", task=TASK, work=work)
    sides = {"SB3": SB3, "SBX": SBX, "rejax": REJAX}
    peers = {name: side.call("rate", task=TASK, work=work) for name, side in sides.items()}
    label = (
        f"{'x'.join(map(str, work.hidden))}, batch {work.batch_size}, {work.envs} envs, "
        f"an update per {work.steps_per_update} steps, replay {work.replay_size:,}"
    )
    return speedup(label, RATE, ours, peers, least)


def measure() -> Iterator[Row]:
    small = compare(SMALL, least=12)
    yield small

    ours = QLEARN.call("rate", task=TASK, work=SMALL, in_python=True)
    peers = {name: small.others[name] for name in ("SB3", "SBX")}
    yield speedup("The same, on Gymnasium's Python CartPole", RATE, ours, peers, least=5)

    yield compare(replace(SMALL, replay_size=10_000), least=5.5)
    yield compare(MEDIUM, least=4.5)
    yield compare(LARGE, least=1.6)

    prioritized = QLEARN.call("rate", task=TASK, work=SMALL, prioritized=True)
    uniform = {"qlearn, uniform": 1e6 / small.ours}
    yield cost("A step with prioritized replay, 64x64", "µs", 1e6 / prioritized, uniform, most=1.5)
