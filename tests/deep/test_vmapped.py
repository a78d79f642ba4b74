"""Seeds advanced by one vmapped call, on the CPU, against the same seeds run alone."""

import jax
import numpy as np
import pytest

import qlearn
from qlearn.deep import vmapped as together
from qlearn.errors import DivergedError
from qlearn.studies import local
from qlearn.studies.compare import compare

SMALL = {"steps": 640, "hidden": 8, "batch_size": 8, "replay_size": 512, "envs": 4}
SMALL |= {"steps_per_update": 16, "prioritized": True, "target_period": 100}


def agent(seed):
    return qlearn.DQN("CartPole-v1", seed=seed, **SMALL)


def assert_same(ours, alone):
    assert ours.steps == alone.steps
    trees = [(each.collector.state, each.collector.episodes) for each in (ours, alone)]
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
    assert together.learn(agents) == [None] * 3
    saved = qlearn.load(tmp_path / "run")
    saved.prepare()
    for ours, wanted in zip([*agents, saved], [*alone, alone[1]], strict=True):
        assert_same(ours, wanted)
    assert not np.allclose(agents[0].policy.weights, agents[1].policy.weights)


def test_resumed_seeds_go_on_from_where_each_stands(alone):
    agents = [agent(seed) for seed in range(3)]
    for each in agents:
        each.learn(200)
    ahead = agent(0).learn()
    assert together.learn([agents[0], ahead, *agents[1:]]) == [None] * 4
    for ours, wanted in zip([*agents, ahead], [*alone, alone[0]], strict=True):
        assert_same(ours, wanted)


def test_a_seed_that_fails_leaves_the_others_to_finish(alone):
    agents = [agent(seed) for seed in range(3)]
    agents[0].prepare()
    episodes = agents[0].collector.episodes
    spoiled = jax.tree.map(lambda leaf: leaf * np.nan, episodes.states)
    agents[0].collector.episodes = episodes._replace(states=spoiled)
    errors = together.learn(agents)
    assert isinstance(errors[0], DivergedError)
    assert errors[1:] == [None, None]
    assert_same(agents[2], alone[2])


def test_the_loops_have_one_bound_for_all_seeds():
    """With a bound for each seed, a loop would copy its whole state on every turn."""
    one = agent(0)
    one.prepare()
    own = one.collector
    heavy, light = together._split(together._stack([(own.state, own.episodes)] * 3))
    run, _ = together._programs(own.design, own.task)

    def conditions(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "while":
                yield equation.params["cond_jaxpr"].out_avals[0].shape
            for value in equation.params.values():
                if hasattr(value, "eqns"):
                    yield from conditions(value)

    shapes = list(conditions(run.trace(own.knobs, heavy, light, np.int32(1)).jaxpr))
    assert len(shapes) >= 2
    assert set(shapes) == {()}


def test_a_study_on_a_gpu_learns_its_seeds_together(alone, tmp_path, monkeypatch):
    learn_together, ends = local.Local.learn_together, []

    def noting(self, seeds, study):
        future = learn_together(self, seeds, study)
        future.result()
        ends.extend(qlearn.load(study / trial.name).steps for trial in seeds)
        return future

    monkeypatch.setattr(local.Local, "has_gpu", lambda self: True)
    monkeypatch.setattr(local.Local, "learn_together", noting)
    found = compare("CartPole-v1", seeds=3, out=tmp_path, workers=1, **SMALL)
    assert ends == [640] * 3
    assert found.variants[0].scores == pytest.approx([a.evaluate().mean for a in alone], rel=0.02)
