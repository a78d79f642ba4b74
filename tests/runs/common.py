"""One small configuration of each learner, shared so that each compiles once."""

from pathlib import Path

from safetensors.numpy import load_file

import qlearn
from qlearn.agent.settings import to_text
from qlearn.algorithms import ALGORITHMS

DEEP = {"prioritized": True, "hidden": (8,), "batch_size": 4, "envs": 4, "replay_size": 200}
MEMORY = {"memory_size": 4, "sequence_length": 3, "burn_in": 1}
SETTINGS = {"q": {}, "dqn": DEEP, "drqn": DEEP | MEMORY}
TASKS = {"q": "FrozenLake-v1", "dqn": "pong", "drqn": "pong-blind"}
STEPS = 1000
WALKS = str(Path(__file__).with_name("walks.py"))


def new(algo, task=None, **settings):
    """On a known model or a compiled task, unless given another."""
    chosen = SETTINGS[algo] | {"steps": STEPS} | settings
    return ALGORITHMS[algo].agent_type(task or TASKS[algo], **chosen)


def flags(algo, **settings):
    chosen = SETTINGS[algo] | {"algo": algo, "steps": STEPS} | settings
    return [f"--{name}={to_text(value)}" for name, value in chosen.items()]


def one_environment(algo):
    """The settings that make a run's step the environment's own."""
    return {} if algo == "q" else {"envs": 1}


def observations(agent):
    agent.task.observation_space.seed(0)
    return [agent.task.observation_space.sample() for _ in range(6)]


def untimed(rows):
    return [row | {"seconds": 0} for row in rows]


def assert_same_runs(one, other):
    """Bit for bit, in all but the time taken."""
    found, expected = (
        {
            (path.name, name): array.tobytes()
            for path in Path(run).glob("*.safetensors")
            for name, array in load_file(path).items()
            if name != "metrics.csv"
        }
        for run in (one, other)
    )
    assert found.keys() == expected.keys()
    assert not [key for key in found if found[key] != expected[key]]
    assert untimed(qlearn.load(one).metrics) == untimed(qlearn.load(other).metrics)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def assert_refused(result, *words):
    assert (result.code, result.out) == (2, ""), result.err
    assert len(result.err.splitlines()) <= 2
    assert "Traceback" not in result.err
    for word in words:
        assert word in result.err
