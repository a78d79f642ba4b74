"""Targets, from rows put in replay and a network whose values are known."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import qlearn
from qlearn.deep import rng, runtime
from qlearn.deep.config import Hyperparameters
from qlearn.deep.learning import batches, losses, rounds
from qlearn.deep.learning import replay as replays
from qlearn.deep.network.layers import Dense
from qlearn.tasks.task import Task

STATES, ROWS = 4, 8
TERMINATED, GOES_ON, TURN_PASSES = 0, 1, -1


@functools.cache
def learner(actions=2, **settings):
    """Gives the batch of all rows, from tables of online and target values."""
    space = (
        spaces.MultiDiscrete(actions) if isinstance(actions, tuple) else spaces.Discrete(actions)
    )
    task = Task.of_spaces(spaces.Discrete(STATES), space)
    task = task.with_actions(factored=isinstance(actions, tuple))
    settings = {"gamma": 0.5, "replay_size": 16, "hidden": STATES} | settings
    agent = qlearn.DQN(task, preset="textbook", **settings)
    config, hyperparameters = agent.config, Hyperparameters.of(agent.settings, 100)

    def network(table):
        same = Dense(jnp.eye(STATES), jnp.zeros(STATES))
        head = Dense(table, jnp.zeros(table.shape[1]))
        params = agent.policy.params
        return params._replace(weights=params.weights._replace(hidden=(same,), head=head))

    def gather(block, online, target):
        online, target = network(online), network(target)
        replay = rounds.insert(
            config,
            jax.tree.map(jnp.asarray, rounds.begin(config, online, rng.counter_at(0))),
            block,
        ).replay
        batch, _ = batches.gather(
            config, hyperparameters, online, target, replay, jnp.arange(ROWS), 0
        )

        def loss(table):
            return losses.evaluate(config, hyperparameters, network(table), batch)[0].sum()

        return batch, jax.grad(loss)(online.weights.head.weight)

    return agent.spec, runtime.jit(gather)


def batch_of(rows, values, online=None, legal=None, **settings):
    """A row is (state, reward, discount) for a step, or (state,) for a truncated episode's last
    observation. A fourth entry marks a step that explored."""
    spec, gather = learner(**settings)
    made, first = replays.empty_rows(spec, ROWS), True
    made.legal[:] = True
    for i, (state, *step) in enumerate(rows):
        made.observation.vector[i], made.first[i], made.is_step[i] = state, first, bool(step)
        made.reward[i], made.discount[i], made.explored[i] = [*(step or (0, 1)), False][:3]
        made.legal[i] = (legal or {}).get(state, True)
        first = not step or step[1] == TERMINATED
    numbers = np.arange(ROWS, dtype=np.int32)
    block = replays.Block(made, np.where(numbers < len(rows), 0, -1).astype("i4"), numbers - 1)
    return jax.device_get(gather(block, np.float32(online or values), np.float32(values)))


def targets_of(rows, values, **keywords):
    """None for a row that is no transition."""
    batch, _ = batch_of(rows, values, **keywords)
    found = zip(batch.target[0, :, 0].tolist(), batch.counted[0], strict=True)
    return [target if counted else None for target, counted in found][: len(rows)]


WORTH_8 = [[0, 0], [0, 0], [8, 3], [64, 64]]


def test_the_worked_case_and_its_gradient():
    values = [[100, 45], [76, 98], [0, 0], [0, 0]]
    batch, gradient = batch_of([(0, 10, GOES_ON), (1,)], values, gamma=1)
    assert batch.target[0, 0, 0] == 108
    assert gradient.tolist() == [[-8, 0], [0, 0], [0, 0], [0, 0]]


def test_a_window_stops_where_its_episode_does():
    truncated = [(0, 1, GOES_ON), (1, 2, GOES_ON), (2,), (3, 64, GOES_ON)]
    assert targets_of(truncated, WORTH_8, n_step=3) == [4, 6, None, None]
    terminated = [(0, 1, GOES_ON), (1, 2, TERMINATED), (3, 64, TERMINATED)]
    assert targets_of(terminated, WORTH_8, n_step=3) == [2, 2, 64]


def test_a_window_stops_before_an_exploring_action():
    rows = [(0, 1, GOES_ON, True), (1, 2, GOES_ON), (2, 4, GOES_ON, True), (3,)]
    assert targets_of(rows, WORTH_8, n_step=3)[0] == 3 + 8
    assert targets_of(rows, WORTH_8, n_step=3, cut_returns=True)[0] == 2 + 2


def test_a_rivals_rewards_and_values_count_against_the_mover():
    rows = [(0, 1, TURN_PASSES), (1, 2, GOES_ON), (1, 4, TURN_PASSES), (2,)]
    assert targets_of(rows, WORTH_8, n_step=3) == [1 - 1 - 1 + 1, 2 + 2 - 2, 4 - 4, None]


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(-4, 4), st.sampled_from([1, 1, 0, -1])),
        min_size=2,
        max_size=ROWS,
    )
)
def test_a_lambda_return_follows_its_recursion(rows):
    def recursion(i, left):
        _, reward, discount = rows[i]
        if not discount:
            return reward
        value = max(WORTH_8[rows[i + 1][0]])
        if left > 1 and (i + 2 < len(rows) or not rows[i + 1][2]):
            value = 0.75 * value + 0.25 * recursion(i + 1, left - 1)
        return reward + 0.5 * discount * value

    found = targets_of(rows, WORTH_8, n_step=4, trace_decay=0.25)[:-1]
    assert found == pytest.approx([recursion(i, 4) for i in range(len(rows) - 1)])


def test_double_picks_with_the_online_network():
    rows, values, online = [(0, 1, GOES_ON), (1,)], [[0, 0], [9, 2]] * 2, [[0, 0], [0, 7]] * 2
    assert targets_of(rows, values, online=online)[0] == 5.5
    assert targets_of(rows, values, online=online, double=True)[0] == 2


@pytest.mark.parametrize("settings", [{}, {"double": True}, {"n_step": 3}])
def test_illegal_actions_stay_out_of_the_maximum(settings):
    values, legal = [[0, 0], [100, 1], [5, 5], [0, 0]], {1: [False, True], 2: [False, False]}
    assert targets_of([(0, 0, GOES_ON), (1,)], values, legal=legal, **settings)[0] == 0.5
    batch, gradient = batch_of([(0, 1, TERMINATED), (2,)], values, legal=legal, **settings)
    assert batch.target[0, 0, 0] == 1
    assert np.isfinite(gradient).all()


def test_a_factored_target_averages_each_dimensions_best_legal_choice():
    values = [[0] * 5, [1, 3, 100, 5, 7], [0] * 5, [0] * 5]
    legal = {1: [True, True, False, True, True]}
    assert targets_of([(0, 1, GOES_ON), (1,)], values, legal=legal, actions=(2, 3))[0] == 3.5


def test_a_rule_is_given_the_target_networks_values_in_both_states():
    def rule(step):
        return step.values[step.action] + 10 * step.next_values[1] + 100 * step.next_selector[1]

    values, online = [[1, 0], [0, 2]] * 2, [[0, 0], [0, 3]] * 2
    found = targets_of([(0, 0, GOES_ON), (1,)], values, online=online, double=True, target=rule)
    assert found[0] == 321


def test_the_conservative_penalty_lowers_legal_actions_that_were_not_taken():
    values, legal = [[0, 0, 0]] * STATES, {0: [True, True, False]}
    _, gradient = batch_of([(0, 0, TERMINATED)], values, legal=legal, actions=3, conservatism=2)
    assert gradient[0] == pytest.approx([-1, 1, 0])
