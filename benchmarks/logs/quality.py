"""Train on logs whose truth is known, and hold each policy and its estimate against that.

python benchmarks/logs/quality.py                     # every task, behaviour and size
python benchmarks/logs/quality.py sepsis --behaviours clinicians --episodes 2000 20000
"""

import argparse
import itertools
import time

import numpy as np
import worlds

import qlearn


def measure(world: worlds.World, behaviour: str, log: worlds.Columns, seed: int) -> dict:
    began = time.process_time()
    data = qlearn.Dataset(log, **worlds.ROLES)
    agent = qlearn.train(data, seed=seed, quiet=True)
    found = qlearn.estimate(agent, data)
    seconds = time.process_time() - began
    random, best, theirs = map(world.value_of_behaviour, ("random", "optimal", behaviour))
    ours = world.value_of(agent.act)
    # An estimate is for the log's own horizon, which may be shorter than the task's.
    same = found.horizon >= world.horizon
    truth = ours if same else world.value_of(agent.act, found.horizon)
    logged = theirs if same else world.value_of_behaviour(behaviour, found.horizon)
    slip = 1e-6 * abs(truth)
    return {
        "learner": f"{agent.algo} {agent.settings.conservatism:g}",
        "true": ours,
        "closed": (ours - random) / (best - random),
        "gain": (ours - theirs) / (best - random),
        "estimate": found,
        "truth": truth,
        "covered": found.interval[0] - slip <= truth <= found.interval[1] + slip,
        "width": (found.interval[1] - found.interval[0]) / (best - random),
        "false claim": found.verdict == "better than the log" and truth <= logged,
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*worlds.DEVELOPMENT, *worlds.KEPT_ASIDE])
    parser.add_argument("--behaviours", nargs="+", default=worlds.BEHAVIOURS)
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 3000, 12_000, 50_000])
    parser.add_argument("--episodes", nargs="+", type=int, help="In place of --rows.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    given = parser.parse_args()
    results = []
    for name in given.tasks:
        world = worlds.WORLDS[name]()
        sizes = given.episodes or given.rows
        for behaviour, size, seed in itertools.product(given.behaviours, sizes, given.seeds):
            sample = world.episodes if given.episodes else world.log
            one = measure(world, behaviour, sample(behaviour, size, seed), seed)
            results.append(one | {"key": behaviour == "mediocre" and size == 50_000})
            print(
                f"{name:11} {behaviour:10} {size:6} seed {seed} {one['learner']:8} "
                f"true {one['true']:8.3f} closed {one['closed']:5.2f} gain {one['gain']:5.2f} | "
                f"{one['truth']:8.3f} {'in ' if one['covered'] else 'OUT'} {one['estimate']}"
                f"{' FALSE' * one['false claim']} ({one['seconds']:.0f} s)",
                flush=True,
            )
    total = {key: sum(one[key] for one in results) for key in ("covered", "false claim")}
    claims = sum(one["estimate"].verdict == "better than the log" for one in results)
    told = [one["width"] for one in results if one["estimate"].verdict != "the log can't tell"]
    print(f"{len(results)} logs; the interval covers the truth in {total['covered']}")
    print(f"'better than the log' {claims} times, of which {total['false claim']} are wrong")
    print(f"'can't tell' {len(results) - len(told)} times")
    if told:
        print(
            "Other widths over the gap, quartiles:", np.quantile(told, [0.25, 0.5, 0.75]).round(2)
        )
    print(f"Worst gain over the behaviour: {min(one['gain'] for one in results):.2f} of the gap")
    if closed := [one["closed"] for one in results if one["key"]]:
        print(f"Median gap closed from 50,000 mediocre rows: {np.median(closed):.3f}")


if __name__ == "__main__":
    main()
