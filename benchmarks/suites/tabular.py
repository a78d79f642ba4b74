"""The tabular learners, compiled already."""

from collections.abc import Iterator

from harness.report import RATE, Row, cost, limit, speedup
from harness.sides import BETTERMDPTOOLS, QLEARN, Side

TABLES = Side("harness.tables")
# bettermdptools has none of these, so they stand beside its SARSA, which does less for each step.
VARIATIONS = {
    "Expected SARSA": {"algo": "expected-sarsa"},
    "SARSA(0.9)": {"algo": "sarsa", "trace_decay": 0.9},
    "Q(0.9)": {"trace_decay": 0.9},
    "Dyna-Q, 5 planning steps": {"planning_steps": 5},
    "Prioritized sweeping, 5 planning steps": {"planning_steps": 5, "prioritized": True},
}


def measure() -> Iterator[Row]:
    for task in ("Taxi-v4", "FrozenLake8x8-v1"):
        ours, peer = (side.call("table_rate", task=task) for side in (QLEARN, BETTERMDPTOOLS))
        yield speedup(task, RATE, ours, {"bettermdptools": peer}, least=500)

    sarsa = {
        "bettermdptools' SARSA": BETTERMDPTOOLS.call("table_rate", task="Taxi-v4", rule="sarsa")
    }
    yield speedup("Taxi-v4, SARSA", RATE, TABLES.call("rate", algo="sarsa"), sarsa, least=500)
    for name, settings in VARIATIONS.items():
        yield speedup(f"Taxi-v4, {name}", RATE, TABLES.call("rate", **settings), sarsa, least=100)
    own, built_in = TABLES.call("own_rule_rate"), {"built in": TABLES.call("rate", epsilon=0.1)}
    yield speedup("Taxi-v4, examples/pessimistic.py", RATE, own, built_in, least=0.9)

    step = QLEARN.call("step_microseconds")
    label = "Added by learning to a step of a Python environment"
    yield limit(label, "µs", step["learning"], most=1.5)
    yield cost(label, "µs", step["learning"], {"FrozenLake's step": step["frozen_lake"]}, most=0.5)
    loops = TABLES.call("own_loop_microseconds")
    label = "A step of CliffWalking through act and update"
    yield cost(label, "µs", loops["own"], {"learn": loops["learn"]}, most=2)
