import equinox as eqx
import jax
import numpy as np
import pytest
from gymnasium import spaces
from network.networks import random_policy, spec_of

import qlearn
from qlearn.deep.network import network
from qlearn.deep.network.head import Head
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import OwnEncoder
from qlearn.tasks.observations import read_many

BOX = spaces.Box(-5, 5, (5,), seed=0)
MIXED = spaces.Dict(a=spaces.Discrete(3, start=-1), b=BOX, c=spaces.MultiDiscrete([2, 4]), seed=0)
PICTURE = spaces.Box(0, 255, (16, 16), np.uint8, seed=0)


def sampled(policy, space, count):
    return read_many(policy.leaves, [space.sample() for _ in range(count)])


@pytest.mark.parametrize(
    ("space", "head", "plain"),
    [
        (BOX, Head((3,), dueling=True), False),
        (MIXED, Head((2, 3, 4), dueling=True, quantiles=5), False),
        (MIXED, Head((6,)), True),
    ],
)
def test_the_kernel_gives_the_values_of_the_network(space, head, plain):
    policy = random_policy(space, head, plain=plain)
    leaves = sampled(policy, space, 9)
    leaves[-2 if space is MIXED else 0][0] *= 1000  # past where inputs are clipped
    by_jax = policy.quantiles(leaves).mean(axis=1)
    np.testing.assert_allclose(policy.q_values(leaves), by_jax, rtol=1e-4, atol=1e-5)
    assert np.ptp(by_jax, axis=0).min() > 0.01


def test_batches_of_nearby_sizes_share_one_compiled_program():
    policy = random_policy(BOX, memory_size=4)
    (given,) = sampled(policy, BOX, 8)
    policy.act([given], None)
    second = policy.q_values([given])
    for size in (5, 6, 7):
        policy.reset()
        policy.act([given[:size]], None)
        np.testing.assert_array_equal(policy.q_values([given[:size]]), second[:size])
    assert len(policy._compiled) == 1


@pytest.mark.parametrize("fields", [{}, {"memory_size": 4}])
@pytest.mark.parametrize("space", [MIXED, PICTURE])
def test_an_empty_batch_gives_empty_answers(space, fields):
    policy = random_policy(space, Head((2, 3)), **fields)
    leaves = [leaf[:0] for leaf in sampled(policy, space, 1)]
    assert policy.q_values(leaves).shape == (0, 5)
    assert policy.act(leaves, None).shape == (0, 2)


@pytest.mark.parametrize("head", [Head((3,)), Head((2, 3), dueling=True)])
def test_a_replayed_sequence_has_the_values_of_acting(head):
    policy = random_policy(BOX, head, memory_size=4)
    (steps,), acted, previous = sampled(policy, BOX, 6), [], []
    for t, step in enumerate(steps):
        if t in (0, 4):
            policy.reset()
            action = np.full((1, *head.action_shape), -1)
        previous.append(action)
        acted.append(policy.q_values([step[None]]))
        action = policy.act([step[None]], None)
    sequence = jax.tree.map(lambda x: x[:, None], policy.spec.inputs.encode([steps]))
    stale = np.ones((1, 4), np.float32)
    unroll = jax.jit(network.unroll, static_argnums=0)
    outputs, _ = unroll(policy.spec, policy.params, sequence, np.array(previous), stale)
    np.testing.assert_allclose(head.values(outputs), acted, atol=1e-5)
    policy.reset()
    assert not np.allclose(policy.q_values([steps[3:4]]), acted[3], atol=1e-3)


def test_an_actor_keeps_each_environments_memory_apart():
    policy = random_policy(PICTURE, frames=2)
    a, b, c = (PICTURE.sample() for _ in range(3))

    def value_after(*frames):
        policy.reset()
        for frame in frames[:-1]:
            policy.act([frame[None]], None)
        return policy.q_values([frames[-1][None]]).max()

    actor = policy.actor(3)
    actor([0, 1, 2], [a, b, c], [None] * 3, [True] * 3)
    choice = actor([1, 2], [c, a], [None] * 2, [False, True])
    assert choice.values == pytest.approx([value_after(b, c), value_after(a)], abs=1e-5)
    assert value_after(b, c) != pytest.approx(value_after(c), abs=1e-4)


def test_each_saved_array_is_checked_by_name():
    policy = random_policy(MIXED)
    policy.needs_mask = True
    arrays, leaves = policy.arrays(), sampled(policy, MIXED, 4)
    loaded = NetworkPolicy.from_arrays(policy.spec, policy.leaves, arrays)
    assert loaded.needs_mask
    assert np.array_equal(loaded.q_values(leaves), policy.q_values(leaves))
    arrays["weights/hidden/1/weight"] = arrays["weights/hidden/1/weight"].T
    with pytest.raises(ValueError, match="weights/hidden/1/weight"):
        NetworkPolicy.from_arrays(policy.spec, policy.leaves, arrays)


def test_another_encoder_with_as_many_weights_is_refused():
    def encoder(*widths):
        pairs = zip((5, *widths), widths, strict=False)
        layers = [eqx.nn.Linear(*pair, use_bias=False, key=jax.random.key(0)) for pair in pairs]
        return OwnEncoder(eqx.nn.Sequential(layers))

    policy = random_policy(BOX, encoder=encoder(2, 5, 4))  # 10 + 10 + 20 weights
    other = spec_of(BOX, encoder=encoder(4, 2, 6))  # 20 + 8 + 12
    with pytest.raises(qlearn.QlearnError, match=r"layers/0/weight is \(2, 5\).*\(4, 5\)"):
        NetworkPolicy.from_arrays(other, policy.leaves, policy.arrays())
