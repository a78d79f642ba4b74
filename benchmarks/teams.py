"""Several agents, and many streams: `python benchmarks/teams.py NAME... [--seeds 3]`.

The published tasks need mpe2, lbforaging, and sumo-rl with eclipse-sumo and libsumo. Rates are
steps for each second of processor time.
"""

import argparse
import ast
import itertools
import os
import time
from pathlib import Path

import numpy as np
from environments.teams import Crew
from gymnasium import spaces

import qlearn
from qlearn.tasks.task import Task

PUBLISHED = {
    "spread": ("mpe2.simple_spread_v4:parallel_env", 300_000),
    "speaker": ("mpe2.simple_speaker_listener_v4:parallel_env", 100_000),
    "foraging": ("lbforaging:Foraging-8x8-2p-2f-coop-v3", 2_000_000),
}


def bare_rate(name, steps=2000):
    team_env = Task.open(name).env
    env, team = team_env.game, team_env.team
    moves = [
        team.named(dict(enumerate(x.sample() for x in team.action_spaces))) for _ in range(steps)
    ]
    began, is_over = time.process_time(), True
    for move in moves:
        if is_over:
            env.reset()
        flags = env.step(move)[2:4]
        is_over = any(flags) if team.form == "tuples" else not env.agents
    return steps / (time.process_time() - began)


def published(name, seed, settings):
    task, steps = PUBLISHED[name]
    began = time.process_time()
    settings = {"steps": steps, "parallel": "none"} | settings
    agent = qlearn.train(task, seed=seed, quiet=True, **settings)
    rate, score = agent.steps / (time.process_time() - began), agent.evaluate(200)
    curve = [round(row["train_return"], 2) for row in agent.metrics[3::4] if "train_return" in row]
    return (
        f"{score}; random play {score.baseline.mean:.4g}; {agent.title}, cooperative "
        f"{agent.settings.cooperative}; {rate:,.0f} steps a second, bare {bare_rate(task):,.0f}; "
        f"in training {curve}"
    )


def generated(name, seed, settings):
    shares = []
    for case, algo in itertools.product(range(1, 4), ("q", "dqn")):
        given = {"steps": 20_000, "task_args": {"case": case}} | settings
        score = qlearn.train(Crew, algo, seed=seed, quiet=True, **given).evaluate(2000)
        shares.append(f"case {case} {algo} {Crew(case).share_of_gap(score.mean):.0%}")
    return ", ".join(shares)


def streams(name, seed, settings, cues=4, delay=8):
    """A cue must be repeated after a delay. Gives the share of late training episodes that did."""
    found = []
    for count in (1, 100):
        task, given = (
            (spaces.Discrete(cues + 2), spaces.Discrete(cues)),
            {"steps": 20_000} | settings,
        )
        agent, rng, episodes = (
            qlearn.DRQN(task, seed=seed, **given),
            np.random.default_rng(seed),
            {},
        )
        for who in rng.integers(count, size=given["steps"]).tolist():
            cue, age = episodes.pop(who, None) or (int(rng.integers(cues)), 0)
            shown = [cue, *[cues] * (delay - 1), cues + 1, cues]
            action, is_last = agent.act(shown[age], explore=True, stream=who), age == delay
            reward = float(is_last and action == cue)
            agent.update(shown[age], action, reward, shown[age + 1], is_last, stream=who)
            episodes |= {} if is_last else {who: (cue, age + 1)}
        returns = [row["return"] for row in agent.episodes]
        quarters = [f"{part.mean():.2f}" for part in np.array_split(np.array(returns), 4)]
        right = 0
        for cue in range(cues):
            shown = [cue, *[cues] * (delay - 1), cues + 1]
            right += [agent.act(each, stream=f"test {cue}") for each in shown][-1] == cue
        found.append(f"{count} streams: {right} of {cues} cues; training, by quarter, {quarters}")
    return "; ".join(found)


def traffic(name, seed, settings):
    """sumo-rl's 2x2 grid for an hour, beside the network's own fixed-time programs."""
    import sumo

    os.environ |= {"SUMO_HOME": sumo.SUMO_HOME, "LIBSUMO_AS_TRACI": "1"}
    import sumo_rl

    grid = Path(sumo_rl.__file__).parent / "nets/2x2grid"
    files = {"net_file": str(grid / "2x2.net.xml"), "route_file": str(grid / "2x2.rou.xml")}
    files |= {"num_seconds": 3600, "sumo_warnings": False, "additional_sumo_cmd": "--no-step-log"}

    def waiting(env, choose):
        """The mean number of vehicles that stand still."""
        stopped = []
        for episode in range(3):
            observations, _ = env.reset(seed=episode)
            while env.agents:
                observations, *_, infos = env.step(choose(observations))
                stopped.append(next(iter(infos.values()))["system_total_stopped"])
        env.close()
        return np.mean(stopped)

    env = sumo_rl.parallel_env(**files)  # libsumo runs one simulation at a time
    agent = qlearn.train(env, seed=seed, quiet=True, **{"steps": 20_000} | settings)
    learned = waiting(env, agent.act)
    fixed = waiting(
        sumo_rl.parallel_env(**files, fixed_ts=True), lambda seen: dict.fromkeys(seen, 0)
    )
    return f"{learned:.1f} vehicles stand still on average; with fixed times {fixed:.1f}"


RUNS = dict.fromkeys(PUBLISHED, published) | {
    run.__name__: run for run in (generated, streams, traffic)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=RUNS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    pairs = (each.split("=") for each in arguments.set)
    settings = {name: ast.literal_eval(value) for name, value in pairs}
    for name, seed in itertools.product(arguments.names, range(arguments.seeds)):
        print(f"{name}, seed {seed}: {RUNS[name](name, seed, settings)}", flush=True)
