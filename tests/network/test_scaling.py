import jax
import numpy as np
import pytest
from gymnasium import spaces
from network.networks import spec_of

from qlearn.deep.network import pop_art, scaling
from qlearn.deep.network.inputs import Observation

SPEC = spec_of(spaces.Box(-np.inf, np.inf, (3,)))
TRACK_INPUTS = jax.jit(scaling.track_inputs, static_argnums=0)


def tracked(blocks, valid=None):
    scale = scaling.new_input_scale(SPEC)
    valid = np.ones(blocks.shape[:2], bool) if valid is None else valid
    for block, rows in zip(np.float32(blocks), valid, strict=True):
        scale = TRACK_INPUTS(SPEC, scale, Observation(block, ()), rows)
    return np.array(scale.numbers.mean), np.sqrt(scale.numbers.variance)


def readings(seed=0):
    return np.random.default_rng(seed).normal([0, 500, -1e6], [1e-3, 100, 1e4], (20, 64, 3))


def test_the_input_scale_is_the_mean_and_deviation_of_the_valid_rows():
    blocks = readings()
    valid = np.random.default_rng(1).random(blocks.shape[:2]) < 0.8
    valid[3] = False
    mean, std = tracked(np.where(valid[..., None], blocks, 12345), valid)
    np.testing.assert_allclose(std, blocks[valid].std(axis=0), rtol=0.01)
    np.testing.assert_allclose((mean - blocks[valid].mean(axis=0)) / std, 0, atol=0.01)


@pytest.mark.parametrize("wild", [1e9, -1e30, np.inf])
@pytest.mark.parametrize("where", [(0, 0), (0, 17), (7, 63)])
def test_a_wild_reading_hardly_moves_the_input_scale(where, wild):
    blocks = readings()
    clean_mean, clean_std = tracked(blocks)
    blocks[where] = wild
    mean, std = tracked(blocks)
    assert (std < 3 * clean_std).all()
    assert (abs(mean - clean_mean) < clean_std / 4).all()


def test_an_input_that_was_still_gets_its_scale_once_it_moves():
    blocks = readings()
    blocks[:2, :, 1] = 0.1
    blocks[:2, :, 2] *= 1e-6
    assert (tracked(blocks)[1] > blocks.std(axis=(0, 1)) / 3).all()


@pytest.mark.parametrize("size", [1e-12, 1, 1e30])
def test_the_value_scale_follows_targets_of_any_size(size):
    rounds = np.random.default_rng(0).normal(5, 2, (10, 256))
    scale, valid = pop_art.new_scale(), np.ones(256, bool)
    for targets in np.float32(size * rounds):
        scale = jax.jit(pop_art.track)(scale, targets, valid, targets, 0.0, 8)
    assert float(scale.mean) / size == pytest.approx(rounds.mean(), rel=1e-3)
    # At first the network predicts 0, so the first round's TD error is its mean.
    assert float(scale.std) / size == pytest.approx(np.sqrt(4 + 25 / 10), rel=0.03)
