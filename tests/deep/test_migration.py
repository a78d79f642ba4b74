import itertools
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import qlearn

FIXTURES = Path(__file__).parents[1] / "runs/fixtures/format-1"


@pytest.mark.parametrize("name", ["dqn", "drqn"])
def test_a_format_1_replay_keeps_its_transitions_and_priorities(name):
    old, agent = load_file(FIXTURES / name / "checkpoint.safetensors"), qlearn.load(FIXTURES / name)
    vectors, steps = old["state/replay/rows/seen/vector"], old["state/replay/rows/step"]
    envs, wanted = agent.settings.envs, set()
    weights = old.get("state/training/tree/levels/0", np.zeros(len(steps))).ravel()
    for env, (cursor, filled) in enumerate(
        zip(old["state/replay/cursor"], old["state/replay/filled"], strict=True)
    ):
        places = (np.arange(cursor - filled, cursor) * envs + env) % len(steps)
        for now, later in itertools.pairwise(places):
            wanted.add((*vectors[now], *steps[now, :3], weights[now], *vectors[later]))

    state = jax.device_get(agent.learner.state)
    rows, following, tree = state.replay.rows, state.replay.following, state.training.priorities
    weights = tree.levels[0].ravel() if tree else np.zeros(len(steps))
    vectors, found = rows.observation.vector, set()
    for now, later in enumerate(following[: state.replay.filled]):
        if later != now:
            step = rows.action[now], rows.reward[now], rows.discount[now] == 0
            found.add((*vectors[now], *step, weights[now], *vectors[later]))
            assert later > now == state.replay.preceding[later]
    assert len(wanted) > 100
    assert found == wanted
    assert state.training.optimizer.updates == old["state/training/optimiser/count"] > 0
