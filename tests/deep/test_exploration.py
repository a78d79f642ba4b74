from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from deep.corridors import DeepSea
from gymnasium import spaces
from toys import SMALL

import qlearn
from qlearn.deep import rng
from qlearn.deep.config import Hyperparameters
from qlearn.deep.learning import exploration
from qlearn.deep.learning.picking import pick
from qlearn.tasks.task import Task


def parts(sizes, envs, **settings):
    task = Task.of_spaces(spaces.Discrete(1), spaces.MultiDiscrete(sizes))
    agent = qlearn.DQN(task.with_actions(factored=len(sizes) > 1), envs=envs, **settings)
    return agent.config, Hyperparameters.of(agent.settings, 10_000)


def explore(q, legal, steps=300, envs=200, **settings):
    config, hyperparameters = parts([len(q)], envs, **settings)
    q, legal = np.tile(np.float32(q), (envs, 1)), np.tile(legal, (envs, 1))

    def one(repeats, step):
        counter = rng.advance(rng.counter_at(0), step)
        repeats, plan = exploration.plan(config, hyperparameters, counter, repeats)
        return repeats, exploration.choose(config, hyperparameters, counter, plan, q, legal)[0]

    return np.asarray(jax.lax.scan(one, exploration.no_repeats(config), jnp.arange(steps))[1])


def test_ties_are_broken_evenly():
    counts = Counter(explore([0, 0, -1, 0], [True] * 4, epsilon=0).ravel().tolist())
    assert counts == pytest.approx({0: 20_000, 1: 20_000, 3: 20_000}, rel=0.03)


def test_repeated_actions_fill_epsilon_and_stay_legal():
    actions = explore([1, 0, 9], [True, True, False], epsilon=0.4)[100:]
    assert set(actions.ravel()) == {0, 1}
    assert actions.mean() == pytest.approx(0.2, abs=0.03)
    assert actions[1:][actions[:-1] == 1].mean() > 0.7


def test_a_rules_probabilities_are_masked_and_normalised():
    actions = explore([0, 0, 0], [True, False, True], exploration=lambda _: jnp.array([1, 50, 3]))
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx([0.25, 0, 0.75], abs=0.01)


@pytest.mark.parametrize(
    ("rule", "ordered"),
    [(None, False), (None, True), (lambda decision: jnp.exp(decision.values), True)],
)
def test_python_environments_get_the_actions_that_compiled_ones_do(rule, ordered):
    config, hyperparameters = parts([2, 3], 500, epsilon=0.5, exploration=rule, ordered=ordered)
    random, counter = np.random.default_rng(0), rng.counter_at(3)
    q, legal = np.float32(random.integers(3, size=(500, 5))), random.random((500, 5)) < 0.7
    legal[:, [1, 2]] = True

    @jax.jit
    def compiled():
        _, plan = exploration.plan(config, hyperparameters, counter, exploration.no_repeats(config))
        return plan, exploration.choose(config, hyperparameters, counter, plan, q, legal)

    plan, wanted = jax.tree.map(np.array, compiled())
    found, weights = (np.zeros((500, 2), int), np.zeros(500, bool)), np.exp(q) * legal
    planned = *(each[None] for each in plan), 0
    pick(q, legal, np.array([2, 3]), *planned, weights if rule else None, *found)
    jax.tree.map(np.testing.assert_array_equal, found, wanted)
    assert 20 < found[1].sum() < 400


def test_novelty_finds_a_prize_that_random_play_meets_once_in_a_thousand_episodes():
    settings = SMALL | {"hidden": 64, "steps": 12_000, "exploration": "novelty", "longest_hold": 1}
    agent = qlearn.DQN(DeepSea(10), **settings).learn()
    assert agent.evaluate(1).mean == pytest.approx(0.99)
    assert agent.metrics[-1]["predicted"] == pytest.approx(0.99**9 - 0.01, abs=0.2)


def test_the_counter_passes_32_bits():
    after = rng.advance(jnp.array(rng.counter_at(5, 2**32 - 3)), 4)
    assert after.tolist() == rng.counter_at(5, 2**32 + 1).tolist() == [5, 1, 1]
    assert exploration.progress(parts([2], 1)[1], after) == 1


def test_a_constant_epsilon_excludes_a_schedule():
    with pytest.raises(qlearn.QlearnError, match="either epsilon"):
        qlearn.DQN("CartPole-v1", epsilon=0.2, epsilon_end=0.1)
