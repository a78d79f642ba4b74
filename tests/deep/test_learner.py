import itertools
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Match, Toy

import qlearn
from qlearn.agent.evaluation import Evaluation
from qlearn.deep import rng as clock
from qlearn.deep import runtime
from qlearn.deep.config import Hyperparameters
from qlearn.deep.keeper import Keeper
from qlearn.deep.learning import exploration, learner
from qlearn.deep.network import policy as policies
from qlearn.deep.network import scaling
from qlearn.deep.network.inputs import Observation
from qlearn.tasks.task import Task


class Corridor(qlearn.CompiledTask):
    """Three steps right reach the prize. Action 0 steps back, and is illegal at the wall."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    max_steps = 6

    def reset(self, noise):
        return jnp.int32(0)

    def step(self, state, action, noise):
        after = state + 2 * action - 1
        return after, jnp.where(after < 0, 100.0, after == 3), after == 3

    def mask(self, state):
        return jnp.array([state > 0, True])


class Forked(Corridor):
    """Two equal ways right, so that two networks may disagree on which is best."""

    action_space = spaces.Discrete(3)

    def step(self, state, action, noise):
        return super().step(state, jnp.minimum(action, 1), noise)

    def mask(self, state):
        return jnp.array([state > 0, True, True])


SWITCHES = {
    "double": (False, True),
    "dueling": (False, True),
    "prioritized": (False, True),
    "n_step": (1, 3),
}


def test_every_combination_learns_and_every_switch_does_something():
    found = set()
    for values in itertools.product(*SWITCHES.values()):
        switches = dict(zip(SWITCHES, values, strict=True))
        agent = qlearn.DQN(
            Forked,
            gamma=0.5,
            preset="textbook",
            learning_rate=0.005,
            target_period=100,
            cut_returns=True,
            **SMALL,
            **switches,
        )
        early = agent.learn(1000).q_values([0, 1, 2])
        late = agent.learn(5000).q_values([0, 1, 2])
        found.add(early.tobytes() + late.tobytes())
        legal = late[:, :2].ravel()[1:]
        assert legal == pytest.approx([0.25, 0.125, 0.5, 0.25, 1], abs=0.05), switches
    assert len(found) == 16


def test_a_compiled_task_is_an_ordinary_one_too():
    agent = qlearn.train(Corridor, algo="q", gamma=0.5, steps=500)
    assert agent.q_values(0) == pytest.approx([-np.inf, 0.25], abs=0.01)


def test_a_compiled_task_is_evaluated_inside_compiled_code():
    played = qlearn.train(Corridor, algo="dqn", gamma=0.5, steps=4000, **SMALL).evaluate(30)
    assert (played.lengths.tolist(), played.mean, played.earned) == ([3] * 30, 1, 0.25)
    assert played.action_counts.tolist() == [0, 90]


def test_nan_in_a_compiled_task_names_its_step():
    class Broken(Corridor):
        observation_space, max_steps = spaces.Discrete(99), None

        def step(self, state, action, noise):
            return state + 1, jnp.where(state == 6, jnp.nan, 0), False

    with pytest.raises(qlearn.QlearnError, match=r"step 7: .*NaN"):
        qlearn.train(Broken, algo="dqn", steps=80, envs=1, hidden=4)


def test_a_short_run_updates_or_says_why_not():
    agent = qlearn.train("CartPole-v1", steps=1000, **SMALL)
    assert np.abs(agent.q_values(np.zeros(4))).min() > 0
    with pytest.raises(qlearn.QlearnError, match="never update"):
        qlearn.train("CartPole-v1", steps=1000, warmup=5000)


def test_steps_are_rounded_up_to_whole_ticks():
    assert qlearn.DQN("CartPole-v1", **SMALL).learn(1001).learn(1).steps == 1008


def test_the_clock_passes_32_bits():
    after = clock.advance(jnp.array(clock.at(5, 2**32 - 1)))
    assert after.tolist() == clock.at(5, 2**32).tolist() == [5, 0, 1]
    knobs = Hyperparameters(*[0.0] * 8)._replace(epsilon_start=1.0, epsilon_end=0.25, span=1e6)
    assert exploration.epsilon(knobs, clock.ticks(after)) == 0.25


def explore(epsilon, q, legal, ticks=300, envs=200):
    design = qlearn.DQN("CartPole-v1").design
    knobs = Hyperparameters(*[1.0] * 8)._replace(epsilon_start=epsilon, epsilon_end=epsilon)
    q, legal = np.tile(np.float32(q), (envs, 1)), np.tile(legal, (envs, 1))

    def tick(carried, _):
        actions, _, holds = exploration.choose(design, knobs, *carried, q, legal)
        return (clock.advance(carried[0]), holds), actions

    return np.asarray(jax.lax.scan(tick, (clock.at(0), jnp.zeros((2, envs))), length=ticks)[1])


def test_ties_are_broken_evenly():
    counts = Counter(explore(0.0, [0, 0, -1, 0], [True] * 4).ravel().tolist())
    assert counts == pytest.approx({0: 20_000, 1: 20_000, 3: 20_000}, rel=0.03)


def test_held_actions_fill_epsilon_and_stay_legal():
    actions = explore(0.4, [1, 0, 9], [True, True, False])[100:]
    assert set(actions.ravel()) == {0, 1}
    assert actions.mean() == pytest.approx(0.2, abs=0.03)
    assert actions[1:][actions[:-1] == 1].mean() > 0.7


@pytest.mark.parametrize("dueling", [False, True])
def test_rescaling_leaves_values_as_they_were(dueling):
    shape = qlearn.DQN("CartPole-v1", dueling=dueling).design.shape
    policy, rng = policies.new_policy(shape, 0), np.random.default_rng(0)
    policy = policy._replace(
        weights=rng.normal(size=policy.weights.shape).astype("f4"), inputs=np.ones((2, 4), "f4")
    )
    new = np.array([30, 7], "f4")
    factor, shift = scaling.stretch(shape, len(policy.weights), policy.outputs, new)
    rescaled = policy._replace(weights=factor * policy.weights + shift, outputs=new)
    seen = Observation(rng.normal(size=(5, 4)).astype("f4"), ())
    before, after = (policies.values(shape, each, seen)[0] for each in (policy, rescaled))
    np.testing.assert_allclose(after, before, atol=1e-4)


@pytest.mark.parametrize(("offset", "spread", "prize"), [(1e5, 10, 1e-3), (0, 1e-5, 5000)])
def test_raw_units_need_no_tuning(offset, spread, prize):
    pairs = [(np.float32([offset + spread * i]), i % 2) for i in range(3)]

    def task():
        env = Match(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), pairs)
        return gym.wrappers.TransformReward(env, lambda reward: reward * prize)

    q = qlearn.train(task, steps=8000, **SMALL).q_values([seen for seen, _ in pairs])
    np.testing.assert_allclose(q / prize, [[1, 0], [0, 1], [1, 0]], atol=0.1)


def test_a_large_layer_learns_in_narrow_floats_and_acts_in_full_ones(monkeypatch):
    monkeypatch.setattr(runtime, "multiplies_bfloat16", lambda: True)
    agent = qlearn.train(Corridor, steps=12_000, gamma=0.9, **SMALL | {"hidden": (256, 256)})
    right = agent.q_values(np.arange(3))[:, 1]
    assert right == pytest.approx([0.81, 0.9, 1], abs=0.01)
    seen = agent.design.shape.inputs.encode([np.arange(3)])
    full, narrow = (
        policies.values(replace(agent.design.shape, narrow=narrow), agent.policy, seen)[0][:, 1]
        for narrow in (False, True)
    )
    assert np.abs(full - right).max() < 1e-6 < np.abs(narrow - right).max() < 0.005

    monkeypatch.setattr(runtime, "multiplies_bfloat16", lambda: False)
    unaided = policies.values(replace(agent.design.shape, narrow=True), agent.policy, seen)[0]
    np.testing.assert_array_equal(unaided[:, 1], full)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's list of CPU features")
def test_narrow_floats_need_a_processor_with_instructions_for_them():
    listed = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    assert runtime.multiplies_bfloat16() == (listed and jax.default_backend() == "cpu")


def test_atari_rewards_are_clipped_for_learning_only():
    task = Task.open(lambda: Toy(lambda s, a, rng: (0, 50.0, True)))
    task.clips_rewards = True
    agent = qlearn.DQN(task, **SMALL).learn(2000)
    assert agent.q_values(0)[0] == pytest.approx(1, abs=0.02)
    assert agent.evaluate(3).mean == agent.metrics[-1]["train_return"] == 50


def test_weights_reach_the_loss_and_not_the_priorities():
    def trained(steps):
        rule = lambda s, a, rng: (0, 10.0 if rng.random() < 0.1 else 0.0, True)  # noqa: E731
        return qlearn.DQN(lambda: Toy(rule), prioritized=True, steps=steps, **SMALL).learn()

    agent = trained(20_000)
    state = agent.collector.state
    policy = state.training.policy
    q = agent._player.values(policy, [np.zeros(1, int)]).item()
    assert q == pytest.approx(1, abs=0.25)  # unweighted, the draws would make it about 2.6
    leaves = np.asarray(state.training.tree.levels[0]).ravel()[10_000:15_000]
    rich = np.asarray(state.replay.rows.step)[10_000:15_000, learner.REWARD] > 0
    assert np.median(leaves[rich]) / np.median(leaves[~rich]) == pytest.approx(9**0.6, rel=0.25)


def test_a_collapsed_policy_does_not_take_over():
    def play(policy, episodes, which):
        rows = np.ones((episodes, 5))
        rows[:, 0] = policy + np.resize([-1, 1], episodes)
        return Evaluation(rows, np.zeros(1), 1)

    keeper, kept = Keeper(), []
    for step, policy in enumerate([10, 400, 30, 399.95, 450]):
        keeper.review(policy, play, step, budget=100, threshold=None)
        kept.append(keeper.policy)
    assert kept == [10, 400, 400, 399.95, 450]


def test_with_no_length_a_run_ends_when_solved():
    agent = qlearn.train("CartPole-v1")
    assert (agent.algo, agent.stopped) == ("dqn", "solved")
    assert agent.evaluate().mean >= 475
    assert agent._lanes[0].env.spec.id == "CartPole-v1"  # the score is from Gymnasium's own


def test_an_encoder_of_ones_own_is_trained(tmp_path):
    encoder = eqx.nn.MLP(4, 5, 8, 1, key=jax.random.key(0))
    agent = qlearn.train(Corridor, encoder=encoder, steps=4000, out=tmp_path, **SMALL)
    assert agent.evaluate(5).mean == 1
    first = np.ravel(encoder.layers[0].weight)
    assert 0 < np.abs(agent.policy.weights[: first.size] - first).max() < 0.5
    assert np.array_equal(qlearn.load(tmp_path, encoder=encoder).q_values(1), agent.q_values(1))
    with pytest.raises(qlearn.QlearnError, match=r"shapes \[\(2,\)\]"):
        qlearn.DQN("MountainCar-v0", encoder=encoder)


@pytest.mark.parametrize("parallel", ["threads", "processes"])
def test_parallel_stepping_changes_no_result(parallel):
    def values(**settings):
        agent = qlearn.train(
            "Taxi-v4", steps=600, **SMALL | {"envs": 2, "preset": "textbook"}, **settings
        )
        return agent.q_values(np.arange(500))

    assert np.array_equal(values(parallel=parallel), values())
