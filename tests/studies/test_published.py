"""Two results from the literature."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.learning import priorities

STATES = 10
GAMMA = 1 - 1 / STATES
MOST_UPDATES = 400_000


def test_double_q_learning_removes_maximisation_bias():
    """In Sutton and Barto's figure 6.5, Q-learning peaks above 90% near episode 25, while Double
    Q-learning falls from 50% toward the 5% that exploration causes."""
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/maximisation_bias.py"))
    single, double = (example["share_left"](double, 80) for double in (False, True))
    assert single[15:35].mean() > 0.8
    assert double[15:35].mean() < 0.4
    assert 0.03 < double[200:].mean() < 0.1


def cliffwalk_replay():
    """Every transition of every sequence of actions, as in Schaul et al. (2016), appendix B.1.
    Action 1 moves on, and earns 1 in the last state. Action 0 ends the episode."""
    pairs = [(s, a) for s in range(STATES) for a in (0, 1) for _ in range(2 ** (STATES - 1 - s))]
    return jnp.array(pairs)


def updates_to_learn(prioritized, key):
    """Until the mean squared error of a table is below 0.001, with steps of a quarter."""
    replay = cliffwalk_replay()
    true = np.stack([np.zeros(STATES), GAMMA ** np.arange(STATES)[::-1]], axis=1)
    spread = jnp.asarray(true)[replay[:, 0], replay[:, 1]].std()  # the unit of a priority
    tree = priorities.empty(len(replay))
    tree = priorities.assign(tree, jnp.arange(len(replay)), jnp.full(len(replay), tree.largest))

    def update(carried):
        count, q, tree = carried
        uniform = jax.random.uniform(jax.random.fold_in(key, count), (len(tree.levels), 1))
        index, _ = priorities.sample(tree, uniform)
        state, action = replay[index[0]]
        onward = jnp.where(state == STATES - 1, 1.0, GAMMA * q[(state + 1) % STATES].max())
        error = action * onward - q[state, action]
        earned = priorities.from_errors(error.reshape(1, 1) / spread, jnp.ones((1, 1), bool))
        # Where all priorities stay equal, sampling is uniform.
        tree = priorities.assign(tree, index, jnp.where(prioritized, earned, 1.0))
        return count + 1, q.at[state, action].add(error / 4), tree

    def unlearned(carried):
        return (jnp.square(carried[1] - true).mean() >= 1e-3) & (carried[0] < MOST_UPDATES)

    q = 0.1 * jax.random.normal(jax.random.fold_in(key, MOST_UPDATES), (STATES, 2))
    return jax.lax.while_loop(unlearned, update, (0, q, tree))[0]


def test_priorities_learn_the_blind_cliffwalk_in_far_fewer_updates():
    assert len(cliffwalk_replay()) == 2 ** (STATES + 1) - 2
    count = jax.jit(updates_to_learn)
    uniform, prioritized = (
        np.median([count(flag, jax.random.key(seed)) for seed in range(10)])
        for flag in (False, True)
    )
    assert 4 * prioritized < uniform < MOST_UPDATES
