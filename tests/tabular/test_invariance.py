"""What must never matter to the policy or the verdict."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from tabular.models import Arrays, Stepped, random_model
from toys import Match, Toy

import qlearn

seeds = st.integers(0, 2**32)


def scaled(model, factor):
    return Arrays(model.transitions, model.rewards * factor)


def reordered(model):
    return Arrays(model.transitions[::-1], model.rewards[:, ::-1])


def with_penalty(model, penalty):
    """With one more action, which does what the first does and costs `penalty`."""
    rewards = np.column_stack([model.rewards, np.full(len(model.rewards), -penalty)])
    return Arrays(np.concatenate([model.transitions, model.transitions[:1]]), rewards)


CHANGES = {
    "none": lambda model: model,
    "tiny": lambda model: scaled(model, 1e-12),
    "huge": lambda model: scaled(model, 1e12),
    "reordered": reordered,
    "penalty": lambda model: with_penalty(model, 1e12),
}


@pytest.mark.parametrize("change", CHANGES)
@settings(max_examples=4)
@given(seed=seeds, gamma=st.sampled_from([1, 0.999, 0.9, 0.3]))
def test_solved_means_within_a_thousandth_of_the_best_policy(change, seed, gamma):
    model = CHANGES[change](random_model(seed))
    agent = qlearn.train(model.task(), gamma=gamma)
    best = model.best_start_value(gamma)
    assert agent.stopped == "solved"
    assert model.start_value(agent.act(np.arange(4)), gamma) >= best - 1.001e-3 * abs(best)


@pytest.mark.parametrize("factor", [1, 2.0**-40])
def test_a_penalty_never_makes_a_poor_policy_solved(factor):
    """So small a step size stays with the quick reward for a long time."""
    transitions = np.zeros((3, 3, 3))
    transitions[:, :, 2] = 1
    transitions[1, 0] = [0, 1, 0]
    rewards = np.array([[1, 0, -1e12], [2, 2, -1e12], [0, 0, 0]]) * factor
    task = qlearn.MDP(transitions, rewards, starts=0, terminals=[2])
    agent = qlearn.TabularQ(task, learning_rate=1e-9)
    agent.learn(callback=lambda row: row["steps"] > 1_500_000)
    assert (agent.act(0), agent.stopped) == (0, None)


@pytest.mark.parametrize("change", CHANGES)
def test_a_stepped_table_learns_as_well(change):
    """One state has a near tie, which about one seed in six gets wrong in so few steps."""
    model = CHANGES[change](random_model(3))
    agents = [
        qlearn.train(Stepped(model.task()), gamma=0.9, steps=15_000, seed=s) for s in range(3)
    ]
    values = [model.start_value(agent.act(np.arange(4)), 0.9) for agent in agents]
    assert np.median(values) / model.best_start_value(0.9) == pytest.approx(1)


@pytest.mark.parametrize("factor", [2.0**-40, 2.0**30])
def test_scaling_rewards_scales_the_whole_run(factor):
    model = random_model(5)
    plain, large = (
        qlearn.train(Stepped(each.task()), steps=2000) for each in (model, scaled(model, factor))
    )
    assert np.array_equal(plain.q_table * factor, large.q_table)


@pytest.mark.parametrize(("rate", "stopped"), [(1e-5, None), (0.5, "stopped improving")])
def test_a_penalty_never_hides_values_that_still_move(rate, stopped):
    task = Toy(lambda s, a, rng: (0, -1e9 if a else 1.0, True), actions=2)
    agent = qlearn.TabularQ(task, learning_rate=rate, initial_q=[[0, -1e9]], preset="textbook")
    agent.learn(callback=lambda row: row["steps"] > 120_000)
    assert agent.stopped == stopped


@settings(max_examples=8)
@given(shift=st.floats(-1e6, 1e6), scale=st.sampled_from([1e-3, 1, 1e5]), wild=st.booleans())
def test_bins_follow_an_input_wherever_it_lies(shift, scale, wild):
    readings = [(x, int(x >= 50)) for x in [*range(40), *range(60, 100)]] + [(1e9, 1)] * wild
    pairs = [(np.array([shift + scale * x]), right) for x, right in readings]
    task = Match(spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2), pairs)
    assert qlearn.train(task, "q", steps=500).evaluate().mean == 1
