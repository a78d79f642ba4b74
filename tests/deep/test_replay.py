import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import SMALL, Cue

import qlearn
from qlearn.deep import rng as clock
from qlearn.deep.learning import priorities
from qlearn.deep.learning import replay as replays
from qlearn.deep.sources import compiled as compiled_collector


@functools.cache
def design(length):
    made = qlearn.DQN(Cue, task_args={"picture": True}, frames=3, envs=2).design
    return dataclasses.replace(made, length=length)


add = jax.jit(replays.add, static_argnums=0)
window = jax.jit(replays.window, static_argnums=0)
observe = jax.jit(replays.observe, static_argnums=0)


def filled(cuts, length=8):
    """Frames are numbered from 1 in each environment. Returns replay and, for each environment,
    every frame written with the number of its episode's first."""
    ring, replay, written = design(length), replays.empty(design(length)), [[], []]
    firsts = [1, 1]
    for cut in cuts:
        rows = replays.empty_rows(ring, 2, 2)
        for env in range(2):
            for row in range(1 + cut[env]):
                number = len(written[env]) + 1
                rows.seen.images[0][row, env] = number
                rows.step[row, env, replays.PREVIOUS] = -(number == firsts[env])
                written[env].append((number, firsts[env]))
            firsts[env] = len(written[env]) + 1 if cut[env] else firsts[env]
        replay, _ = add(ring, replay, rows, np.array(cut))
    return ring, replay, written


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=20))
def test_windows_and_stacks_hold_consecutive_steps_of_one_episode(cuts):
    ring, replay, written = filled(cuts)
    numbers = np.asarray(replay.rows.seen.images[0])[:, 0, 0, 0]
    index, offsets = np.arange(16, dtype=np.int32), np.arange(-3, 4)
    places, exists = map(np.asarray, window(ring, replay, index, offsets))
    stacks = np.asarray(observe(ring, replay, index).images[0])[:, 0, 0]
    whole = np.asarray(replays.has_its_past(ring, replay, jnp.asarray(index)))
    for row in np.flatnonzero(numbers):
        held = dict(written[row % 2][-8:])
        wanted = numbers[row] + offsets
        assert exists[:, row].tolist() == [number in held for number in wanted]
        assert (numbers[places[:, row]] == wanted)[exists[:, row]].all()
        stack = [n if n >= held[numbers[row]] else 0 for n in wanted[1:4]]
        assert stacks[row].tolist() == stack or not whole[row]
        assert whole[row] or numbers[row] - 2 not in held


def test_uniform_sampling_reaches_every_row_but_the_newest():
    ring, replay, _ = filled([(False, False)] * 11)
    drawn = replays.sample_uniform(
        ring, replay, clock.uniform(clock.at(0), clock.Draw.SAMPLE, (2, 7000))
    )
    numbers, counts = np.unique(
        np.asarray(replay.rows.seen.images[0])[drawn, 0, 0, 0], return_counts=True
    )
    assert numbers.tolist() == [4, 5, 6, 7, 8, 9, 10]
    assert counts == pytest.approx([1000] * 7, abs=110)


def test_inserting_copies_nothing_and_frames_are_stored_once():
    agent = qlearn.DQN(
        "pong-pixels", prioritized=True, **SMALL | {"replay_size": 200_000, "steps": 99}
    )
    agent.prepare()
    collector = agent.collector
    both = collector.state, collector.episodes
    run = jax.jit(
        functools.partial(compiled_collector.run, agent.design, collector.task), donate_argnums=1
    )
    memory = run.lower(collector.knobs, both, 1).compile().memory_analysis()
    assert 16 * 16 < memory.argument_size_in_bytes / 200_000 < 1.15 * 16 * 16
    assert memory.temp_size_in_bytes < 200_000 * 16


def test_a_replay_too_large_for_the_machine_is_refused():
    with pytest.raises(qlearn.QlearnError, match=r"GB.*Lower replay_size"):
        qlearn.train("ALE/Pong-v5", replay_size=2_000_000_000, steps=10)


assign, sample = jax.jit(priorities.assign), jax.jit(priorities.sample)


def draw(tree, count):
    return sample(tree, clock.uniform(clock.at(1), clock.Draw.SAMPLE, (len(tree.levels), count)))


@pytest.mark.parametrize(("capacity", "slots"), [(8, [0, 1, 2]), (5000, [0, 77, 4998])])
def test_the_tree_never_drifts_or_draws_an_empty_slot(capacity, slots):
    tree, rng = priorities.empty(capacity), np.random.default_rng(0)
    for _ in range(500):
        tree = assign(tree, rng.choice(slots, 8), 10 ** rng.uniform(-6, 6, 8))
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
    agent.prepare()
    state = agent.collector.state
    tree = assign(state.training.tree, np.array([999]), np.array([7.5]))
    agent.collector.state = state._replace(training=state.training._replace(tree=tree))
    agent.learn(4)
    assert np.asarray(agent.collector.state.training.tree.levels[0]).ravel()[:5].tolist() == [
        7.5
    ] * 4 + [0]
