"""The user's own target, loss, exploration and optimiser."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from deep.corridors import Corridor
from toys import SMALL, Toy

import qlearn
from qlearn.deep.learning import adam

EXAMPLES = Path(__file__).parents[2] / "examples"


def lottery():
    """Pays 10 one time in five, and otherwise 0."""
    return Toy(lambda s, a, rng: (0, 10.0 * (rng.random() < 0.2), True))


def test_the_examples_learn_their_soft_values():
    files = [EXAMPLES / f"{name}.py" for name in ("munchausen", "boltzmann")]
    assert all(len(file.read_text().splitlines()) < 20 for file in files)
    target, exploration = (runpy.run_path(str(file))[file.stem] for file in files)
    rules = {"target": target, "exploration": exploration, "n_step": 1}
    agent = qlearn.DQN(Corridor, gamma=0.5, steps=12_000, **SMALL, **rules).learn()
    back, onward = agent.learner.policy.q_values([np.array([2])])[0]
    assert onward == pytest.approx(1, abs=0.03)
    assert back < -0.4  # it is worth 0.25, and the bonus widens the gap


def test_an_absolute_loss_learns_the_median_and_survives_a_reload(tmp_path):
    def absolute(prediction):
        return abs(prediction.error)

    rules = {"loss": absolute, "optimizer": optax.adamw(1e-3)}
    qlearn.train(lottery, steps=2000, out=tmp_path, **SMALL, **rules)
    agent = qlearn.load(tmp_path, task=lottery, **rules).learn(2000)
    assert agent.learner.policy.q_values([np.array([0])]).item() == pytest.approx(0, abs=0.3)
    assert agent.learner.state.training.optimizer[0].count == (4000 - 200) // 2


def test_a_rule_that_was_changed_is_compiled_again():
    bonus = [0]

    def target(step):
        return step.reward * 0 + bonus[0]

    for bonus[0] in (3, 7):
        agent = qlearn.DQN(lottery, target=target, **SMALL).learn(1500)
        assert agent.q_values(0).item() == pytest.approx(bonus[0], abs=0.1)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"target": 3}, "function of one argument"),
        ({"optimizer": optax.adam}, "Optax optimiser"),
        ({"optimizer": optax.adam(1), "learning_rate": 0.1}, "its own learning rate"),
        ({"loss": abs, "quantiles": 5}, "not quantiles"),
        ({"target": lambda step: step.next_values}, r"one number, not shape \(1,\)"),
        ({"target": lambda step: step.gamma}, "with the fields reward, discount"),
        ({"loss": lambda p: p.error if p.error > 0 else 0}, "jnp.where in place of `if`"),
        ({"exploration": lambda decision: decision.values.argmax()}, "a probability for each"),
        ({"exploration": lambda decision: decision.values - 1}, "negative"),
        ({"target": lambda step: jnp.log(-1 - step.reward)}, "Check your target"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rules, message):
    with pytest.raises(qlearn.QlearnError, match=message):
        qlearn.DQN(lottery, **SMALL, **rules).learn(200)


def test_the_built_in_optimiser_is_optaxs_adam():
    reference, ours = optax.adam(0.1, eps=adam.EPSILON), np.float32([1, -2, 1e-6])
    theirs, state, their_state = ours, adam.begin(ours), reference.init(ours)
    for _ in range(5):
        ours, state = adam.step(ours, ours**3, state, 0.1)
        change, their_state = reference.update(theirs**3, their_state)
        theirs = jax.tree.map(jnp.add, theirs, change)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
