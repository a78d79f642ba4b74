import jax
import numpy as np
import pytest
from gymnasium import spaces
from network.networks import inputs_of, random_policy

import qlearn
from qlearn.deep.network import encoders
from qlearn.deep.network.layers import Convolution, fold


def floats(*shape, low=-np.inf, high=np.inf, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


def bytes_(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def reading(space, **settings):
    return inputs_of(space, **settings).parts[0].describe()


@pytest.mark.parametrize(
    ("space", "words", "frames"),
    [
        (floats(6, 5), "30 separate numbers", 1),  # a trading window
        (floats(60, 30), "1,800 separate numbers", 1),
        (floats(8, 10, 5), "400 separate numbers", 1),  # one for each of several assets
        (floats(6, 7, low=0, high=1), "42 separate numbers", 1),
        (spaces.Box(0, 1000, (10, 6), int), "60 separate numbers", 1),
        (spaces.Box(-1, 1, (19, 19), np.int8), "a grid of codes, 19 high", 1),
        (spaces.MultiBinary((32, 32)), "a grid, 32 high", 1),
        (spaces.Box(0, 1, (10, 10, 10), bool), "a grid, 10 high and 10 wide, with 10", 1),
        (bytes_(7, 7, 3), "a grid of codes, 7 high and 7 wide, with 3", 1),  # MiniGrid
        (bytes_(16, 16, 1), "a picture", 4),
        (floats(1, 16, 16, low=0, high=1), "a picture", 4),
        (floats(84, 84), "a picture", 4),
        (bytes_(210, 160, 3), "a picture, 210 high and 160 wide", 2),
        (bytes_(4, 84, 84), "a picture, 84 high and 84 wide, with 4", 1),
    ],
)
def test_an_array_is_read_by_its_shape_type_and_bounds(space, words, frames):
    agent = qlearn.DQN((space, spaces.Discrete(2)), hidden=(1,))
    assert f"read as {words}" in agent.notes()[0]
    assert agent.settings.frames == frames


@pytest.mark.parametrize("settings", [{"read_as": "image"}, {"frames": 3}, {"own_encoder": True}])
def test_a_small_array_can_still_be_an_image(settings):
    assert reading(floats(6, 5), **settings).startswith("a picture, 6 high and 5 wide")


def test_filling_in_the_frames_of_a_picture_leaves_a_table_beside_it_flat():
    space = spaces.Tuple([floats(6, 5), bytes_(20, 20)])
    assert inputs_of(space, frames=4) == inputs_of(space)


def encoded(array, **settings):
    return inputs_of(bytes_(*array.shape), **settings).encode([array[None]]).images[0]


@pytest.mark.parametrize("shape", [(8, 9, 3), (10, 10, 4), (6, 6, 20), (50, 61, 1)])
def test_channel_first_and_channel_last_are_one_input(shape):
    picture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(encoded(picture), encoded(picture.transpose(2, 0, 1)))
    assert encoded(picture).dtype == np.uint8


def test_an_ambiguous_picture_must_have_its_layout_stated():
    picture = np.random.default_rng(0).integers(256, size=(16, 16, 16), dtype=np.uint8)
    with pytest.raises(qlearn.QlearnError, match="channels='first'"):
        encoded(picture)
    first = encoded(picture.transpose(2, 0, 1), channels="first")
    assert np.array_equal(encoded(picture, channels="last"), first)


@pytest.mark.parametrize("shape", [(3,), (24, 24)])
def test_values_past_float16_are_used_as_given(shape):
    given = np.full((1, *shape), 1e6, np.float32)
    stored = inputs_of(floats(*shape, dtype=np.float16)).encode([given])
    assert {value for array in jax.tree.leaves(stored) for value in array.flat} == {1e6}


def test_a_compiled_task_that_gives_fractions_for_bytes_is_refused():
    with pytest.raises(qlearn.QlearnError, match="float32, and its space says uint8"):
        inputs_of(bytes_(8, 8)).encode([jax.numpy.full((1, 8, 8), 0.5)], jax.numpy)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (0, 40), (-100, 100)])
def test_every_code_has_a_row_of_its_own_as_if_it_were_one_hot(low, high):
    (grid,) = inputs_of(spaces.Box(low, high, (5, 6, 2), int)).parts
    rng = np.random.default_rng(0)
    layer = encoders.new_convolutions(grid, 1, rng)[0]
    cells = rng.integers(low - 1, high + 2, (3, 5, 6, 2))  # some outside the space
    amounts = rng.normal(size=cells.shape)
    planes = (cells[..., None] == np.arange(low, high + 1)).reshape(3, 5, 6, -1)
    planes = np.concat([planes, amounts], axis=-1)[..., : len(layer.weight)]
    found = encoders.embedded(grid, layer, cells, amounts)
    np.testing.assert_allclose(found, planes @ layer.weight + layer.bias, atol=1e-5)


@pytest.mark.parametrize(
    "space", [floats(3), floats(20), floats(24, 24), floats(5, 5, 2, low=0, high=1)]
)
def test_outliers_differ_unless_they_are_clipped(space):
    shown = np.zeros((4, *space.shape), np.float32)
    shown.reshape(4, -1)[:, 0] = 100, 150, 1e6, -1e30
    values = random_policy(space).q_values([shown])
    assert np.isfinite(values).all()
    assert (abs(np.diff(values, axis=0)).max(axis=1) > 1e-4).all()
    clipped = random_policy(space, read={"clip_inputs": True}).q_values([shown])
    np.testing.assert_allclose(clipped[0], clipped[2], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("height", "width", "side"), [(240, 320, 3), (210, 160, 2), (96, 96, 1)])
def test_a_large_picture_is_stored_as_the_means_of_squares(height, width, side, dtype):
    picture = np.random.default_rng(0).integers(256, size=(height, width, 3)).astype(dtype)
    inputs = inputs_of(spaces.Box(0, 255, picture.shape, dtype), picture_side=84)
    whole = np.pad(picture, ((0, 0), (0, -width % side), (0, 0)), "edge")
    means = whole.reshape(height // side, side, -1, side, 3).mean(axis=(1, 3))
    (stored,) = inputs.encode([picture[None]]).images
    assert (stored.dtype, stored.shape[1:]) == (dtype, inputs.parts[0].shape)
    np.testing.assert_allclose(
        stored, fold(means[None], 4, np), atol=0.5 if dtype is np.uint8 else 1e-3
    )


@pytest.mark.parametrize(("side", "kernel", "stride"), [(10, 3, 1), (12, 4, 2), (72, 8, 4)])
def test_the_convolution_is_a_convolution(side, kernel, stride):
    rng, layer = np.random.default_rng(0), Convolution(3, kernel, stride)
    dense = layer.new(2, rng)._replace(bias=np.float32([1, 2, 3]))
    x = rng.normal(size=(2, side, side, 2)).astype(np.float32)
    # The layer's weights are in the order of a folded patch.
    order = fold(np.arange(kernel * kernel * 2).reshape(1, kernel, kernel, 2), stride, np).ravel()
    weights = dense.weight[order.argsort()].reshape(kernel, kernel, 2, 3)
    layouts = ("NHWC", "HWIO", "NHWC")
    theirs = jax.lax.conv_general_dilated(
        x, weights, (stride, stride), "VALID", dimension_numbers=layouts
    )
    np.testing.assert_allclose(jax.jit(layer.__call__)(dense, x), theirs + dense.bias, atol=1e-5)
