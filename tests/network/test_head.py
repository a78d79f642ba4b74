import jax
import numpy as np
import pytest

from qlearn.deep.network.head import Head
from qlearn.deep.network.layers import Dense

HEADS = [Head((4,)), Head((4,), True), Head((2, 3), True, 3), Head((2, 2), False, 2)]


def q_values(head, *numbers):
    return head.values(head.outputs(np.float32(numbers)))


def test_the_dueling_mean_is_each_rows_own():
    assert q_values(Head((2,), dueling=True), [1, 3, 0], [50, 70, 5]).tolist() == [
        [-1, 1],
        [-5, 15],
    ]


def test_the_dueling_mean_is_each_dimensions_own():
    q = q_values(Head((2, 3), dueling=True), [1, 3, 10, 20, 60, 7])
    np.testing.assert_allclose(q, [[6, 8, -13, -3, 37]], atol=1e-5)


def test_a_factored_action_is_the_best_legal_choice_in_each_dimension():
    head, q = Head((2, 3)), np.float32([[-1, -2, 5, 9, 7]])
    assert head.greedy(q).tolist() == [[0, 1]]
    legal = np.array([[0, 1, 1, 0, 1]], bool)
    assert head.greedy(q, legal).tolist() == jax.jit(head.greedy)(q, legal).tolist() == [[1, 2]]
    assert head.chosen(q[:, None], np.array([[1, 2]])).tolist() == [[2.5]]


@pytest.mark.parametrize("head", HEADS)
def test_rescaling_the_last_layer_rescales_every_output(head):
    rng = np.random.default_rng(0)
    layer, x = Dense.new(5, head.size, rng), rng.normal(size=(3, 5))
    before, after = (
        head.outputs(x @ weight + bias) for weight, bias in (layer, head.rescaled(layer, 3.0, -7.0))
    )
    np.testing.assert_allclose(after, 3 * before - 7, atol=1e-5)


def test_the_loss_is_least_at_the_quantiles():
    head = Head((1,), quantiles=4)
    returns = np.linspace(0, 8, 800, dtype=np.float32)[:, None]
    slope = jax.jit(jax.grad(lambda predicted: head.loss(predicted, returns).mean()))
    np.testing.assert_allclose(slope(np.float32([1, 3, 5, 7])), 0, atol=1e-3)
    assert slope(np.float32([4, 4, 4, 4])).tolist() == pytest.approx(
        np.array([3, 1, -1, -3]) / 32, abs=1e-3
    )


@pytest.mark.parametrize("quantiles", [1, 4])
def test_a_disaster_too_rare_for_any_quantile_still_lowers_the_value(quantiles):
    head, returns = Head((1,), quantiles=quantiles), np.float32([1] * 49 + [-100])[:, None]
    slope = jax.grad(lambda value: head.loss(value + np.zeros(quantiles), returns).mean())
    assert slope(0.0) > 0 > slope(-1.1)  # the mean is -1.02
