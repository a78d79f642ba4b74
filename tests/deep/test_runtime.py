import os
import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL

import qlearn
from qlearn.deep import code_cache, runtime
from qlearn.deep.learning import checkpoint, targets
from qlearn.deep.network import saving
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.tasks.builtin import pong
from qlearn.tasks.task import Task


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    return code_cache.folder()


def entry(value):
    """A program with a constant too large for some versions of JAX to put in its text."""
    table = np.full(10_000, value, np.float32)
    table[0] = 0
    return runtime.jit(lambda i: jnp.asarray(table)[i])(np.int32(5))


def test_programs_that_differ_only_in_a_constant_are_kept_apart(cache, monkeypatch):
    fresh = [entry(1), entry(2)]
    monkeypatch.delattr(jax.stages.Lowered, "compile")
    loaded = [entry(1), entry(2)]
    assert fresh == loaded == [1, 2]
    assert jax.typeof(loaded[0]) == jax.typeof(fresh[0])


def test_a_truncated_entry_is_replaced_in_silence(cache, recwarn):
    entry(1)
    (path,) = cache.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert entry(1) == 1
    assert path.stat().st_size > 100
    assert not recwarn.list


def test_the_cache_is_bounded_and_may_be_unwritable(cache, monkeypatch):
    entry(1)
    (oldest,) = cache.iterdir()
    monkeypatch.setattr(code_cache, "MOST_BYTES", 2.5 * oldest.stat().st_size)
    entry(2), entry(3)
    assert len(list(cache.iterdir())) == 2
    assert not oldest.exists()
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(next(cache.iterdir())))  # a file
    assert entry(4) == 4


@pytest.mark.parametrize("task", ["CartPole-v1", "Blackjack-v1"])
def test_the_users_jax_settings_neither_matter_nor_change(task):
    def values(**settings):
        agent = qlearn.DQN(task, **SMALL, **settings).learn(400)
        return agent.q_values(agent.task.env.reset(seed=0)[0])

    usual = values()
    jax.config.update("jax_enable_x64", True)
    try:
        before = dict(jax.config.values)
        assert np.array_equal(values(target=targets.q_learning), usual)  # which is traced afresh
        assert jax.config.values == before
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's list of CPU features")
def test_bfloat16_needs_a_processor_with_instructions_for_it():
    listed = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    assert runtime.multiplies_bfloat16() == (listed and jax.default_backend() == "cpu")


def test_the_key_has_the_threads_and_not_the_hosts_name(cache, monkeypatch):
    entry(1)
    monkeypatch.setattr(platform, "node", lambda: "a new container")
    code_cache._processor.cache_clear()
    entry(1)
    assert len(list(cache.iterdir())) == 1
    monkeypatch.setattr(runtime, "start", lambda: 999)
    entry(1)
    assert len(list(cache.iterdir())) == 2


def test_a_built_in_tasks_constants_are_in_the_key(monkeypatch):
    def identity():
        return BatchedTask.of(Task.open("pong"), SimpleNamespace(encoder=None)).identity

    usual = identity()
    assert usual and identity() == usual
    monkeypatch.setattr(pong, "POINTS", 3.0)
    assert identity() != usual


def test_an_option_that_xla_lacks_is_left_out(cache, monkeypatch):
    monkeypatch.setattr(runtime, "_IN_TURN", {"xla_cpu_no_such_option": 1})
    assert entry(7) == 7


def test_programs_run_with_jit_disabled():
    seen = []
    with jax.disable_jit():
        assert runtime.jit(lambda x: seen.append(int(x)) or x + 1)(np.int32(2)) == 3
    assert seen == [2]


def test_the_default_device_is_obeyed():
    code = """
import jax, numpy as np
from qlearn.deep import runtime
with jax.default_device(jax.devices()[1]):
    print(runtime.device().id, runtime.jit(lambda x: x + 1)(np.ones(2)).device.id)
with jax.default_device("cpu"):
    print(runtime.jit(lambda x: x + 1)(np.ones(2)).device.id)
"""
    two = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", code], env=two) == b"1 1\n0\n"


class KeyedWalk(qlearn.CompiledTask):
    observation_space, action_space, max_steps = spaces.Box(-99, 99, (1,)), spaces.Discrete(2), 7

    def reset(self, noise):
        return jnp.zeros(1), jax.random.key((noise[0] * 2**20).astype("uint32"))

    def step(self, state, action, noise):
        key, used = jax.random.split(state[1])
        return (state[0] + jax.random.normal(used), key), state[0][0] * action, False

    def observe(self, state):
        return state[0]


def test_a_state_may_hold_a_random_key():
    agent, noise = qlearn.DQN(KeyedWalk, **SMALL), np.float32([[0.1], [0.7]])
    task, actions = BatchedTask.of(agent.task, agent.policy.spec), np.ones(2, np.int32)
    states = task.reset(noise)
    again = saving.restored(task.reset(0 * noise), saving.named(states))
    first, second = (task.step(each, actions, noise)[0][0] for each in (states, again))
    assert np.array_equal(first, second) and first[0] != first[1]
    agent.task.env.reset(seed=0)
    assert agent.task.env.step(0)[0] != 0


def test_only_filled_replay_leaves_a_device(monkeypatch):
    monkeypatch.setattr(checkpoint, "_is_on_host", lambda ring: False)
    monkeypatch.setattr(checkpoint, "PIECE_BYTES", 16)
    ring = jnp.arange(10)
    rows = [checkpoint._piece(ring, piece) for piece in checkpoint.pieces(4, 9)]
    assert [each.tolist() for each in rows] == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]
    assert all(each.base.size == 4 for each in rows)
