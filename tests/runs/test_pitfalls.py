"""Ways in which runs go wrong in other libraries."""

import dataclasses
import gc
import json
import random

import jax
import numpy as np
import pytest
from runs.common import STEPS, assert_same_runs, new, observations
from runs.walks import Endless

import qlearn
from qlearn.agent.runs.run import RunFolder
from qlearn.deep import rng


def target_weights(agent):
    leaves = jax.tree.leaves(agent.learner.state.training.target_weights)
    return b"".join(np.array(leaf).tobytes() for leaf in leaves)


@pytest.mark.parametrize("envs", [1, 7])
def test_a_period_is_counted_in_environment_steps(envs):
    given = {"preset": "textbook", "hidden": 2, "batch_size": 2, "replay_size": 100, "warmup": 0}
    agent = qlearn.DQN("CartPole-v1", steps=5020, target_period=501, envs=envs, **given)
    targets = set()
    while agent.steps < 5020:
        targets.add(target_weights(agent))
        agent.learn(min(56, 5020 - agent.steps))
    targets.add(target_weights(agent))
    assert len(targets) == 1 + 10


def test_saving_and_loading_leave_the_settings_alone(algo, half):
    for _ in range(5):
        qlearn.load(half).learn(4).save(half)
    assert qlearn.load(half).settings == new(algo).settings
    assert json.loads((half / "run.json").read_text())["given"] == list(new(algo).given)


def test_a_short_run_makes_updates(algo, sample):
    trained, fresh = qlearn.load(sample(algo)), new(algo, "maze" if algo == "q" else None)
    if algo == "q":
        assert (fresh.learn().q_table > 0).any()
    else:
        assert trained.q_values(observations(fresh)).any()
        assert not fresh.q_values(observations(fresh)).any()


def test_always_up_on_cliff_walking_is_cut_off(cli):
    qlearn.TabularQ("CliffWalking-v1").save("run")
    assert qlearn.load("run").act(36) == 0
    found = cli("eval", "run", "--episodes", 2, "--json").json
    assert (found["mean_return"], found["cut_off"]) == (-10_000, 2)
    assert "cut off" in cli("eval", "run", "--episodes", 2).out


def test_endless_episodes_stop_at_the_cap_with_an_exact_interval(algo):
    played = new(algo, Endless).evaluate(3, max_steps=500)
    assert (played.cut_off, played.interval) == (3, (500, 500))
    assert "cut off at 500 steps" in repr(played)


def test_evaluation_leaves_training_unchanged(algo, sample, tmp_path):
    agent = new(algo).learn(STEPS // 2)
    agent.evaluate(3)
    agent.learn().save(tmp_path)
    assert_same_runs(tmp_path, sample(algo))


def test_evaluation_leaves_training_in_python_unchanged():
    plain, evaluated = (new("q", "Blackjack-v1").learn(333) for _ in range(2))
    evaluated.evaluate(5)
    np.testing.assert_array_equal(plain.learn().q_table, evaluated.learn().q_table)


def test_agents_share_no_random_state(algo, sample, tmp_path):
    agents = [new(algo), new(algo), new(algo, seed=1)]
    for turn in range(5):
        for agent in agents:
            random.seed(turn)
            np.random.seed(turn)
            agent.learn(STEPS // 5)
    for number, agent in enumerate(agents):
        agent.save(tmp_path / str(number))
    assert_same_runs(tmp_path / "0", sample(algo))
    assert_same_runs(tmp_path / "1", sample(algo))
    with pytest.raises(AssertionError):
        assert_same_runs(tmp_path / "2", sample(algo))


@pytest.mark.parametrize("limit", [2**31, 2**32])
def test_counters_pass_32_bits(algo, half, limit):
    folder, start = RunFolder(half), limit - 512 + STEPS // 2
    saved = folder.read().contents()
    arrays = dict(saved.checkpoint)
    if algo == "q":
        arrays["learner/run/step"][:] = start
    else:
        seed, learned, _ = arrays["learner/counter"].tolist()
        arrays["learner/counter"] = rng.counter_at(seed, learned + limit - 512)
    position = dataclasses.replace(saved.position, steps=start, evaluate_at=limit + 128)
    rows = [saved.metrics[-1] | {"steps": start}]
    folder.write(dataclasses.replace(saved, checkpoint=arrays, position=position, metrics=rows))
    qlearn.load(half).learn(limit + 128 - start).save(half)
    agent = qlearn.load(half)
    assert agent.steps == agent.metrics[-1]["steps"] == limit + 128
    assert agent.metrics[-1]["epsilon"] == pytest.approx(agent.settings.epsilon_end)
    assert (agent.learner.run.step if algo == "q" else agent.learner.steps) == limit + 128


@pytest.mark.parametrize("algo", ["dqn", "drqn"])
def test_a_full_replay_holds_no_more_memory_ten_times_later(algo):
    def held():
        gc.collect()
        return sum(array.nbytes for array in jax.live_arrays())

    agent = new(algo).learn()
    before = held()
    agent.learn(9 * STEPS)
    assert held() <= before + 1000  # a few of the loop's scalars
