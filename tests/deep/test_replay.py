import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import SMALL, Cue

import qlearn
from qlearn.deep import rng, runtime
from qlearn.deep.learning import checkpoint, priorities
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.replay import UNUSED

CAPACITY, BLOCK = 12, 5
insert = jax.jit(replays.insert)


@functools.cache
def config():
    pictures = {"task_args": {"picture": True}, "read_as": "image"}
    return qlearn.DQN(Cue, **pictures, frames=3, envs=2, replay_size=CAPACITY).config


@jax.jit
def read_all(replay):
    window = replays.window(replay, np.arange(CAPACITY, dtype=np.int32), 3, 3)
    return window, replays.observe(replay, list(window.places[1:4])).images[0][:, 0, 0]


def filled(blocks):
    """Rows are (stream, whether it is an episode's first), and are numbered from 1 as they come."""
    replay, written = replays.empty(config()), []
    for rows in blocks:
        made, latest = replays.empty_rows(config().spec, BLOCK), {}
        streams, previous = np.full((2, BLOCK), UNUSED, np.int32)
        for i, (stream, first) in enumerate(rows):
            if stream != UNUSED:
                streams[i], previous[i] = stream, latest.get(stream, UNUSED)
                made.first[i] = first or all(stream != other for other, _ in written)
                written.append((stream, made.first[i]))
                made.observation.images[0][i], latest[stream] = len(written), i
        replay, _ = insert(replay, replays.Block(made, streams, previous))
    return replay, written


ROW = st.tuples(st.sampled_from([0, 0, 0, 1, 1, 3, UNUSED]), st.booleans())


@given(st.lists(st.lists(ROW, max_size=BLOCK), max_size=12))
def test_windows_and_stacks_hold_consecutive_steps_of_one_environment(blocks):
    replay, written = filled(blocks)
    numbers = np.asarray(replay.rows.observation.images[0])[:, 0, 0, 0].astype(int)
    (places, exists), stacks = jax.device_get(read_all(replay))
    held = range(max(len(written) - CAPACITY, 0) + 1, len(written) + 1)
    assert sorted(numbers[: int(replay.filled)]) == list(held)
    for row in np.flatnonzero(numbers):
        same = [n for n in held if written[n - 1][0] == written[numbers[row] - 1][0]]
        at = same.index(numbers[row])
        assert exists[:, row].tolist() == [0 <= at + k < len(same) for k in range(-3, 4)]
        assert numbers[places[exists[:, row], row]].tolist() == same[max(at - 3, 0) : at + 4]
        if at >= 2:
            start = max((n for n in same[: at + 1] if written[n - 1][1]), default=0)
            assert stacks[row].tolist() == [n * (n >= start) for n in same[at - 2 : at + 1]]


def test_uniform_sampling_reaches_every_row_evenly():
    replay, _ = filled([[(0, False)] * 5, [(1, False)] * 2])
    uniform = rng.uniform(rng.counter_at(0), rng.Draw.SAMPLE, (2, 7000))
    assert np.bincount(replays.sample_uniform(replay, uniform)) == pytest.approx(
        [1000] * 7, abs=110
    )
    huge = replay._replace(filled=np.int32(2**30 + 5))
    drawn = np.asarray(replays.sample_uniform(huge, uniform))
    assert 0 <= drawn.min() < 2**30 * 0.99 < drawn.max() < 2**30 + 5
    assert len(set(drawn % 128)) == 128


def test_inserting_copies_nothing_and_frames_are_stored_once():
    agent = qlearn.DQN("pong-pixels", prioritized=True, **SMALL | {"replay_size": 400_000})
    learner, source = agent.learner, agent.prepare().source
    arguments = learner.hyperparameters, learner.state, source.collector, source.chunk(4)
    memory = source._run.compiled(*arguments).memory_analysis()
    assert 16 * 16 < memory.argument_size_in_bytes / 400_000 < 1.15 * 16 * 16
    assert memory.temp_size_in_bytes < 400_000 * 32


def test_a_replay_in_many_pieces_is_restored_whole(monkeypatch):
    monkeypatch.setattr(checkpoint, "PIECE_BYTES", 2000)
    learned, blank = (qlearn.DQN("CartPole-v1", **SMALL) for _ in range(2))
    arrays = learned.learn(1000).learner.arrays()
    assert sum("observation" in name for name in arrays if name.startswith("replay")) >= 8
    blank.learner.restore(arrays)
    jax.tree.map(np.testing.assert_array_equal, blank.learner.state, learned.learner.state)


def test_a_replay_too_large_for_a_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(runtime, "free_device_memory", lambda: 10**7)
    with pytest.raises(qlearn.QlearnError, match=r"the GPU has .*Lower replay_size"):
        qlearn.train("CartPole-v1", replay_size=1_000_000, steps=10)


def test_a_replay_too_large_for_the_machine_is_refused():
    with pytest.raises(qlearn.QlearnError, match=r"GB.*Lower replay_size"):
        qlearn.train("ALE/Pong-v5", replay_size=2_000_000_000, steps=10)


assign, sample = jax.jit(priorities.assign), jax.jit(priorities.sample)


def draw(tree, count):
    return sample(tree, rng.uniform(rng.counter_at(1), rng.Draw.SAMPLE, (len(tree.levels), count)))


@pytest.mark.parametrize(("capacity", "slots"), [(8, [0, 1, 2]), (5000, [0, 77, 4998])])
def test_the_tree_never_drifts_or_draws_an_empty_slot(capacity, slots):
    tree, random = priorities.empty(capacity), np.random.default_rng(0)
    for _ in range(500):
        tree = assign(tree, random.choice(slots, 8), 10 ** random.uniform(-6, 6, 8))
        leaves = np.asarray(tree.levels[0], float).ravel()
        assert float(np.asarray(tree.levels[-1]).sum()) == pytest.approx(leaves.sum(), rel=1e-6)
    assert set(draw(tree, 5000)[0].tolist()) <= set(slots)
    for extreme in (0, 1):
        assert sample(tree, np.full((len(tree.levels), 1), extreme, "f4"))[0].item() in slots


def test_draws_and_weights_follow_the_priorities():
    index, drawn = draw(
        assign(priorities.empty(5000), np.array([9, 4000]), np.array([1.0, 3])), 8000
    )
    assert float((index == 4000).mean()) == pytest.approx(0.75, abs=0.015)
    np.testing.assert_allclose(
        priorities.importance(drawn, 1), np.where(index == 9, 1, 1 / 3), 1e-6
    )


def test_a_new_row_gets_the_largest_priority_so_far():
    agent = qlearn.DQN("CartPole-v1", prioritized=True, steps=10_000, warmup=9000, **SMALL)
    state = agent.learner.state
    tree = assign(state.training.priorities, np.array([999]), np.array([7.5]))
    agent.learner.state = state._replace(training=state.training._replace(priorities=tree))
    leaves = np.ravel(agent.learn(128).learner.state.training.priorities.levels[0])
    assert leaves[:129].tolist() == [7.5] * 128 + [0]
