"""The record of training episodes, the ways to end a run, and closing."""

import gc

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import SMALL, Toy

import qlearn
from qlearn.agent import episodes


class Three(Toy):
    """Three steps that pay 1 each. Counts how many of its kind are open."""

    open = 0

    def __init__(self):
        super().__init__(lambda s, a, rng: (s + 1, 1.0, s == 2), states=4, actions=2)
        Three.open += 1

    def info(self):
        return {"place": self.state}

    def close(self):
        Three.open -= 1


class CompiledThree(qlearn.CompiledTask):
    observation_space, action_space = Three().observation_space, Three().action_space

    def reset(self, noise):
        return (0 * noise[0]).astype("int32")

    def step(self, state, action, noise):
        return state + 1, 1.0, state == 2


def chain():
    return qlearn.MDP([np.eye(4, k=1)] * 2, np.ones((4, 2)), starts=0, terminals=[3])


PATHS = {
    "table": (Three, {"algo": "q"}),
    "model": (chain, {"algo": "q", "preset": "textbook"}),
    "network": (Three, {"algo": "dqn", **SMALL}),
    "compiled": (CompiledThree, {"algo": "dqn", **SMALL}),
}
each_path = pytest.mark.parametrize(("task", "settings"), PATHS.values(), ids=PATHS)


@each_path
def test_each_episode_has_a_row_that_outlasts_saving(task, settings, tmp_path):
    agent = qlearn.train(task, steps=600, out=tmp_path, **settings)
    frame = pandas.DataFrame(agent.episodes)
    assert frame["episode"].tolist() == list(range(1, 201))
    assert (set(frame["return"]), set(frame["length"]), frame["steps"].max()) == ({3}, {3}, 600)
    assert frame["terminated"].all()
    assert qlearn.load(tmp_path).episodes == agent.episodes
    assert {row["train_return"] for row in agent.metrics} == {3}


@each_path
def test_a_number_of_episodes_ends_a_run_and_its_schedules(task, settings):
    agent = qlearn.train(task, episodes=700, **settings)
    assert agent.stopped == "played its episodes"
    assert 700 <= len(agent.episodes) <= 700 + 128 * (task is CompiledThree)
    assert agent.metrics[-1]["epsilon"] == pytest.approx(agent.settings.epsilon_end, abs=0.05)
    assert len(agent.learn(300).episodes) >= 800


@pytest.mark.parametrize("path", ["table", "network"])
def test_the_episode_callback_sees_the_last_info_and_can_stop_the_run(path):
    rows = []
    agent = qlearn.train(
        Three, on_episode=lambda row: rows.append(row) or len(rows) == 8, **PATHS[path][1]
    )
    assert (agent.steps, agent.stopped) == (24, None)
    assert [row.pop("info") for row in rows] == [{"place": 3}] * 8
    assert rows == agent.episodes


def test_a_time_ends_a_run():
    assert qlearn.train("maze", seconds=0.05).stopped == "used its time"


@pytest.mark.parametrize("settings", [{"algo": "q"}, {"algo": "dqn", **SMALL}])
def test_a_target_score_ends_a_run_once_it_is_really_reached(settings):
    def noisy():
        return Toy(lambda s, a, rng: (0, a + rng.normal(), True), actions=2)

    agent = qlearn.train(noisy, target_score=0.5, steps=20_000, **settings)
    assert (agent.stopped, agent.act(0)) == ("reached the target score", 1)
    assert agent.steps < 20_000
    assert qlearn.train(noisy, target_score=1.1, steps=5000, **settings).steps == 5000


@given(st.lists(st.integers(0, 70), max_size=12))
def test_the_log_is_bounded_and_evenly_spaced_wherever_chunks_fall(sizes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episodes, "MOST_ROWS", 256)
        singly, chunked = episodes.EpisodeLog(), episodes.EpisodeLog()
        for size in sizes:
            numbers = range(chunked.count + 1, chunked.count + 9 * size + 1)
            rows = [(n, n, 1.0, 1, True) for n in numbers if n % chunked.stride == 0]
            chunked.extend(np.array(rows, episodes.ROW), len(numbers), len(numbers))
            for n in numbers:
                singly.add(n, 1.0, 1, True, {})
    total, kept = 9 * sum(sizes), [row["episode"] for row in chunked.as_dicts()]
    assert singly.as_dicts() == chunked.as_dicts()
    assert min(total, 128) <= len(kept) <= 256
    assert kept == list(range(chunked.stride, total + 1, chunked.stride))


@pytest.mark.parametrize("path", ["table", "network"])
def test_closing_closes_every_environment_that_qlearn_made(path):
    gc.collect()
    before = Three.open
    with qlearn.train(Three, steps=600, **PATHS[path][1]) as agent:
        agent.evaluate(3)
        assert Three.open > before
    assert Three.open == before
    assert agent.learn(60).evaluate(3).mean == 3
    del agent
    gc.collect()
    assert Three.open == before


def test_the_users_own_environment_is_left_open():
    env = Three()
    before = Three.open
    qlearn.train(env, steps=30).close()
    assert Three.open == before
