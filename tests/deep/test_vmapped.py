"""Seeds advanced by one vmapped call, on the CPU, against the same seeds run alone."""

import jax
import numpy as np
import pytest

import qlearn
from qlearn.deep import vmapped
from qlearn.errors import DivergedError
from qlearn.studies.workers import local

SMALL = {"steps": 640, "hidden": 8, "batch_size": 8, "replay_size": 512, "envs": 4}
SMALL |= {"steps_per_update": 16, "prioritized": True, "target_period": 100}


def agent(seed):
    return qlearn.DQN("CartPole-v1", seed=seed, **SMALL)


def assert_same(ours, alone):
    assert ours.steps == alone.steps
    trees = [(each.learner.state, each.prepare().source.collector) for each in (ours, alone)]
    for got, wanted in zip(*map(jax.tree.leaves, trees), strict=True):
        np.testing.assert_allclose(np.array(got, float), np.array(wanted, float), 1e-3, 1e-4)
    for got, wanted in zip(ours.metrics, alone.metrics, strict=True):
        assert got | {"seconds": 0} == pytest.approx(wanted | {"seconds": 0}, rel=1e-3, abs=1e-4)


@pytest.fixture(scope="module")
def alone():
    return [agent(seed).learn() for seed in range(3)]


def test_each_seed_learns_and_saves_what_it_would_alone(alone, tmp_path):
    agents = [agent(seed) for seed in range(3)]
    agents[1].checkpoint_to(tmp_path / "run")
    assert vmapped.learn(agents) == [None] * 3
    saved = qlearn.load(tmp_path / "run")
    saved.prepare()
    for ours, wanted in zip([*agents, saved], [*alone, alone[1]], strict=True):
        assert_same(ours, wanted)
    assert not np.allclose(*(each.q_values(np.zeros(4)) for each in agents[:2]))


def test_resumed_seeds_go_on_from_where_each_stands(alone):
    agents = [agent(seed) for seed in range(3)]
    for each in agents:
        each.learn(200)
    ahead = agent(0).learn()
    assert vmapped.learn([agents[0], ahead, *agents[1:]]) == [None] * 4
    for ours, wanted in zip([*agents, ahead], [*alone, alone[0]], strict=True):
        assert_same(ours, wanted)


def test_a_seed_that_fails_leaves_the_others_to_finish(alone):
    agents = [agent(seed) for seed in range(3)]
    source = agents[0].prepare().source
    source._collector = source.collector._replace(states=source.collector.states * np.nan)
    errors = vmapped.learn(agents)
    assert isinstance(errors[0], DivergedError)
    assert errors[1:] == [None, None]
    assert_same(agents[2], alone[2])


def test_the_loops_have_one_bound_for_all_seeds():
    """With a bound for each seed, a loop would copy its whole state on every turn."""
    one = agent(0)
    source, learner = one.prepare().source, one.learner
    stacked = vmapped._stack([(learner.state, source.collector, source.chunk(4))] * 3)
    run, _ = vmapped._programs(learner.config, source.task)

    def conditions(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "while":
                yield equation.params["cond_jaxpr"].out_avals[0].shape
            for value in equation.params.values():
                if hasattr(value, "eqns"):
                    yield from conditions(value)

    shapes = list(conditions(run._jitted.trace(learner.hyperparameters, *stacked).jaxpr))
    assert len(shapes) >= 2
    assert set(shapes) == {()}


def test_a_study_on_a_gpu_vmaps_its_seeds(alone, tmp_path, monkeypatch):
    learn_vmapped, ends = local.Local.learn_vmapped, []

    def noting(self, seeds):
        future = learn_vmapped(self, seeds)
        future.result()
        ends.extend(qlearn.load(folder).steps for folder in seeds)
        return future

    monkeypatch.setattr(local.Local, "has_gpu", lambda self: True)
    monkeypatch.setattr(local.Local, "learn_vmapped", noting)
    found = qlearn.compare("CartPole-v1", seeds=3, out=tmp_path, workers=1, **SMALL)
    assert ends == [640] * 3
    assert found.variants[0].scores == pytest.approx([a.evaluate().mean for a in alone], rel=0.02)
