import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import SMALL

import qlearn
from qlearn.deep import code_cache, runtime
from qlearn.deep.learning import targets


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
