"""The user's own target and exploration. Each rule is compiled anew, so tests share them."""

import numpy as np
import pytest
from tabular.models import Stepped

import qlearn
from qlearn import QlearnError, TabularQ


def sarsa(step):
    return step.reward + step.discount * step.next_values[step.next_action]


def always_down(state):
    return 1


def test_a_target_of_ones_own_is_the_built_in_one_bit_for_bit(tmp_path):
    settings = {"epsilon": 0.2, "steps": 3000, "learning_rate": 0.3}
    own = qlearn.train("FrozenLake-v1", target=sarsa, out=tmp_path, **settings)
    assert own.q_table.any()
    assert np.array_equal(own.q_table, qlearn.train("FrozenLake-v1", "sarsa", **settings).q_table)
    assert np.array_equal(qlearn.load(tmp_path).q_table, own.q_table)
    with pytest.raises(QlearnError, match="sarsa"):
        qlearn.load(tmp_path).learn(10)


def test_an_exploration_may_give_probabilities_and_a_target_must_be_finite():
    def rising(state):
        return np.arange(1, len(state.values) + 1)

    def mean(step):
        return step.reward + step.discount * step.next_values.mean()

    agent = TabularQ(Stepped(qlearn.Maze("GAG")), exploration=rising, target=mean).learn(2000)
    assert agent.visits[1] / 2000 == pytest.approx([0, 0, 3 / 7, 4 / 7], abs=0.03)
    with pytest.raises(QlearnError, match="minus infinity"):
        agent.update(0, 3, 0, 1, False, next_mask=[0, 0, 1, 1])
    assert np.isfinite(agent.q_table[0]).all()


def test_an_illegal_action_is_refused():
    with pytest.raises(QlearnError, match="not legal"):
        TabularQ(Stepped(qlearn.Maze("A.G")), exploration=always_down).act(
            0, [0, 0, 0, 1], explore=True
        )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda step: step.rewrad, r"Numba can't compile.*rewrad.*line \d+.*next_values"),
        (lambda step: open("file"), "Numba can't compile.*open"),  # noqa: SIM115
        (lambda step: step.next_values, "Return one number"),
        (lambda reward, discount: reward, "one argument"),
        (print, "plain function"),
    ],
)
def test_a_rule_that_cannot_be_compiled_is_explained(rule, message):
    with pytest.raises(QlearnError, match=message):
        TabularQ("maze", target=rule).learn(1)


def test_a_lambda_is_known_by_its_formula(tmp_path):
    def scaled(share):
        return lambda step: share * step.reward + step.discount

    TabularQ("maze", target=scaled(0.5)).save(tmp_path)
    qlearn.load(tmp_path, target=lambda s: 0.5 * s.reward + s.discount)
    for other in (scaled(0.6), lambda s: 0.5 * s.reward - s.discount):
        with pytest.raises(QlearnError, match="target that it learned with"):
            qlearn.load(tmp_path, target=other)
