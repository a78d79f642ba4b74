"""qlearn beside d3rlpy's DiscreteCQL and DiscreteFQE, on the same logs, by processor time.

python -m venv peer && peer/bin/pip install torch d3rlpy
python benchmarks/logs/peer.py peer/bin/python machines dosing inventory
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import worlds

import qlearn
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.verdict import conclude

OTHERS = {"episode", "step", "action", "reward", "done"}


def inputs(columns: worlds.Columns, log: worlds.Columns) -> np.ndarray:
    """d3rlpy takes only numbers, so discrete columns are one-hot, and the rest standardised."""
    pieces = []
    for name in (name for name in log if name not in OTHERS):
        cells, logged = columns[name], log[name]
        if logged.dtype.kind == "f":
            pieces.append(np.nan_to_num((cells - np.nanmean(logged)) / np.nanstd(logged))[:, None])
        else:
            pieces.append(cells[:, None] == np.unique(logged))
    return np.concatenate(pieces, axis=1, dtype=np.float32)


def theirs(python: str, log: worlds.Columns, updates: int, horizon: int) -> tuple:
    """With a `horizon`, it also times a small network and DiscreteFQE."""
    log = {name: cells[np.lexsort([log["step"], log["episode"]])] for name, cells in log.items()}
    last = np.append(np.diff(log["episode"]) != 0, True)
    with tempfile.TemporaryDirectory() as folder:
        steps = {
            "observations": inputs(log, log),
            "actions": log["action"],
            "rewards": log["reward"],
        }
        np.savez(f"{folder}/log.npz", **steps, terminals=log["done"], timeouts=last & ~log["done"])
        side = [python, Path(__file__).with_name("d3rlpy_side.py"), folder, str(updates)]
        subprocess.run([*side, str(horizon)], check=True, stdout=subprocess.DEVNULL)
        layers = list(np.load(f"{folder}/weights.npz").values())
        rates = json.loads(Path(folder, "rates.json").read_text())

    def act(columns: worlds.Columns) -> np.ndarray:
        x = inputs(columns, log)
        for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            x = np.maximum(x @ weight.T + bias, 0)
        return (x @ layers[-2].T + layers[-1]).argmax(axis=1)

    return act, rates


def our_rate(data: qlearn.Dataset, updates: int, **settings: object) -> float:
    agent = qlearn.DQN(data, conservatism=1, steps=10**6, **settings).learn(256)
    agent.q_values(data.values[:1])  # which compiles
    began = time.process_time()
    agent.learn(updates).q_values(data.values[:1])
    return updates / (time.process_time() - began)


def our_estimate(data: qlearn.Dataset, act: Callable) -> tuple[float, float]:
    """All that `qlearn.estimate` does, and its time. As in DiscreteFQE, the policy gets its rows
    in a batch."""
    began = time.process_time()
    evidence = Evidence(data)
    cells = zip(data.columns, data.values[evidence.observations].T, strict=True)
    chosen = act({c.name: np.array(c.shown(x)) if c.categories else x for c, x in cells})
    value = evidence.value(np.eye(len(data.actions), dtype=np.float32)[chosen])
    found = conclude(evidence, value, evidence.logged, "the log", 0)
    return found.mean, time.process_time() - began


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python")
parser.add_argument("tasks", nargs="+")
parser.add_argument("--behaviour", default="mediocre")
parser.add_argument("--rows", type=int, default=50_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--updates", type=int, default=10_000, help="d3rlpy has no default for this.")
given = parser.parse_args()
for name in given.tasks:
    world, first = worlds.WORLDS[name](), name == given.tasks[0]
    log = world.log(given.behaviour, given.rows, given.seed)
    data = qlearn.Dataset(log, **worlds.ROLES)
    act, rates = theirs(given.python, log, given.updates, world.horizon * first)
    agent = qlearn.train(data, seed=given.seed, quiet=True)
    print(
        f"{name}: behaviour {world.value_of_behaviour(given.behaviour):.3f}, d3rlpy "
        f"{world.value_of(act):.3f}, qlearn {world.value_of(agent.act):.3f}, optimum "
        f"{world.value_of_behaviour('optimal'):.3f}",
        flush=True,
    )
    if first:
        large = our_rate(data, 10_000, hidden=(256, 256), batch_size=32)
        print(
            f"  256x256, batch 32: {large:,.0f} updates a second; d3rlpy {rates['defaults']:,.0f}"
        )
        print(f"  64x64, batch 128: {our_rate(data, 10_000):,.0f}; d3rlpy {rates['64x64']:,.0f}")
        mean, seconds = our_estimate(data, act)
        print(
            f"  {world.horizon} backups of d3rlpy's policy: {mean:.2f} in {seconds:.2f} s; "
            f"DiscreteFQE {rates['estimate']:.2f} in {rates['fqe updates'] / rates['fqe']:.2f} s"
        )
