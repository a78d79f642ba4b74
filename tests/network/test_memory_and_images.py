import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Cue, Match

import qlearn
from qlearn.deep.learning import batch
from qlearn.deep.learning.replay import PREVIOUS
from qlearn.deep.network.inputs import Inputs, fold
from qlearn.deep.network.layers import Convolution
from qlearn.tasks.observations import leaves_of

RECURRENT = SMALL | {
    "batch_size": 8,
    "sequence_length": 6,
    "burn_in": 2,
    "memory_size": 8,
    "learning_rate": 0.005,
}


@pytest.fixture(scope="module")
def remembering():
    return qlearn.train(Cue, algo="drqn", steps=12_000, **RECURRENT)


def test_drqn_remembers_a_cue_and_dqn_cannot(remembering):
    assert remembering.evaluate(200).mean == 1
    assert qlearn.train(Cue, algo="dqn", steps=12_000, **SMALL).evaluate(200).mean < 0.65


def test_act_carries_memory_reset_clears_it_and_q_values_only_looks(remembering):
    agent, blank = remembering, np.zeros(2)
    agent.reset()
    fresh = agent.q_values(blank)
    for cue, seen in enumerate(np.eye(2)):
        agent.reset()
        assert np.array_equal(agent.q_values(blank), fresh)
        for each in (seen, blank, blank):
            agent.act(each)
            assert np.array_equal(agent.q_values(blank), agent.q_values(blank))
        assert agent.act(blank) == cue
    agent.reset()
    answers = [agent.act(each) for each in (np.eye(2), *[np.zeros((2, 2))] * 3)]
    assert answers[-1].tolist() == [0, 1]


def test_replayed_values_are_those_of_acting(remembering):
    """With frozen weights, across episodes, and from a stored memory in mid-episode."""
    agent = qlearn.DRQN(Cue, steps=10**6, warmup=10**5, **RECURRENT)
    agent._latest = remembering.policy
    agent.prepare()
    agent.collector._hand_over = lambda: None  # the input scale must not move either
    agent.collector.advance(30)
    staged = jax.tree.map(
        lambda array: array[:, 0].reshape(-1, *array.shape[3:]), agent.collector._rows
    )
    replay = agent.collector.state.replay._replace(
        rows=jax.device_put(staged), cursor=jnp.full(4, 30), filled=jnp.full(4, 30)
    )
    start = 4 * 7
    replayed = batch.unroll(agent.design, agent.policy, replay, jnp.array([start]))[:, 0]

    acted = []
    for row in range(0, start + 4 * len(replayed), 4):
        if staged.step[row, PREVIOUS] < 0:
            agent.reset()
        acted.append(agent.q_values(staged.seen.vector[row]))
        agent.act(staged.seen.vector[row], mask=np.arange(2) == staged.step[row, 0])
    np.testing.assert_allclose(replayed, acted[7:], atol=1e-5)
    assert np.ptp(replayed) > 0.3


def test_stacked_frames_show_the_past_and_one_frame_cannot():
    def score(**settings):
        task_args = {"wait": 2, "picture": True}
        return (
            qlearn.train(
                Cue, task_args=task_args, steps=8000, learning_rate=0.003, **SMALL, **settings
            )
            .evaluate(200)
            .mean
        )

    assert score() == 1
    assert score(frames=1) < 0.65


def test_memory_images_and_every_switch_combine():
    switches = {"double": True, "dueling": True, "prioritized": True, "n_step": 2, "frames": 2}
    agent = qlearn.train(Cue, task_args={"picture": True}, steps=12_000, **RECURRENT, **switches)
    assert (agent.algo, agent.evaluate(200).mean) == ("drqn", 1)


def encoded(array, channels=None):
    inputs = Inputs.of(leaves_of(spaces.Box(0, 255, array.shape, np.uint8)), channels)
    return inputs.encode([array[None]]).images[0]


@pytest.mark.parametrize("shape", [(8, 9, 3), (10, 10, 4), (6, 6, 20), (50, 61, 1)])
def test_channel_first_and_channel_last_are_one_input(shape):
    picture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(encoded(picture), encoded(picture.transpose(2, 0, 1)))
    assert encoded(picture).dtype == np.uint8


def test_an_ambiguous_layout_must_be_stated():
    picture = np.random.default_rng(0).integers(256, size=(7, 7, 7), dtype=np.uint8)
    with pytest.raises(qlearn.QlearnError, match="channels='first'"):
        encoded(picture)
    assert np.array_equal(encoded(picture, "last"), encoded(picture.transpose(2, 0, 1), "first"))


@pytest.mark.parametrize(("side", "kernel", "stride"), [(10, 3, 1), (12, 4, 2), (72, 8, 4)])
def test_the_convolution_is_a_convolution(side, kernel, stride):
    rng = np.random.default_rng(0)
    layer, x = (
        Convolution(2, 3, kernel, stride, rng),
        rng.normal(size=(2, side, side, 2)).astype("f4"),
    )
    # The layer's weights are in the order of a folded patch.
    order = fold(np.arange(kernel * kernel * 2).reshape(1, kernel, kernel, 2), stride, np).ravel()
    weights = layer.dense.weight[order.argsort()].reshape(kernel, kernel, 2, 3)
    layouts = ("NHWC", "HWIO", "NHWC")
    theirs = jax.lax.conv_general_dilated(
        x, weights, (stride, stride), "VALID", dimension_numbers=layouts
    )
    np.testing.assert_allclose(layer(x), theirs + layer.dense.bias, atol=1e-5)


@pytest.mark.parametrize(("dtype", "side"), [(bool, 6), (np.float64, 14), (np.uint8, 50)])
def test_images_inside_a_dict(dtype, side):
    space = spaces.Dict(picture=spaces.Box(0, 1, (2, side, side), dtype), flip=spaces.Discrete(2))
    pairs = []
    for half, flip in np.ndindex(2, 2):
        picture = np.zeros((2, side, side), dtype)
        picture[half, : side // 2] = 1
        pairs.append(({"picture": picture, "flip": flip}, half ^ flip if side < 50 else half))
    settings = SMALL | {"replay_size": 2000, "learning_rate": 0.003, "batch_size": 16}
    agent = qlearn.train(
        lambda: Match(space, spaces.Discrete(2), pairs),
        steps=6000 if side < 50 else 600,
        **settings,
    )
    assert agent.act([seen for seen, _ in pairs]).tolist() == [right for _, right in pairs]
