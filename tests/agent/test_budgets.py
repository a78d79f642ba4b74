"""What a run costs in steps and time, and what may end it."""

import time

import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL, Toy

import qlearn


def counted(limit):
    """A maker of noisy environments, and the list of all the steps that they take."""
    taken = []

    def rule(state, action, rng):
        taken.append(action)
        return 0, action + rng.normal(), False

    return lambda: Toy(rule, 1, 2, limit), taken


@pytest.mark.parametrize("limit", [1, 30, 90])
def test_every_step_is_counted_and_evaluation_adds_a_quarter_at_most(limit, tmp_path):
    make, taken = counted(limit)
    agent = qlearn.train(make, "dqn", steps=2000, **SMALL)
    assert 2000 < agent.environment_steps == len(taken) <= 2500
    assert all("score" in row for row in agent.metrics)
    assert np.isfinite(agent.evaluate(3).gain)
    agent.save(tmp_path)
    assert qlearn.load(tmp_path).environment_steps == len(taken)


def test_episodes_that_are_too_long_for_the_quarter_are_played_one_at_a_time():
    make, taken = counted(600)
    agent = qlearn.train(make, "dqn", steps=2000, **SMALL)
    assert agent.environment_steps == len(taken)
    assert (len(taken) - 2000) // 600 == len(agent.metrics)


def test_an_eval_task_that_repeats_does_not_double_those_episodes():
    make, taken = counted(600)
    agent = qlearn.train(make, "q", steps=2000, eval_task=make)
    assert (len(taken) - 2000) // 600 == len(agent.metrics)


def test_a_vector_environments_idle_steps_are_counted():
    make, taken = counted(5)
    agent = qlearn.train(lambda: gym.vector.SyncVectorEnv([make] * 3), steps=300)
    agent.evaluate(4)
    assert agent.environment_steps == len(taken) == agent.steps + 30


@pytest.mark.parametrize("options", [{"algo": "q"}, {"algo": "dqn", "hidden": (16,)}])
def test_an_object_takes_the_runs_steps_alone(options):
    class Device(Toy):
        def step(self, action):
            return np.float32([self.np_random.random()]), *super().step(action)[1:]

        def reset(self, *, seed=None, options=None):
            return np.float32([0.5]), super().reset(seed=seed)[1]

    device = Device(lambda s, a, rng: (0, 0.0, False), 1, 2, 20)
    device.observation_space = gym.spaces.Box(0, 1, (1,))
    assert qlearn.train(device, steps=100, **options).environment_steps == len(device.taken) == 100


def test_seconds_hold_in_the_middle_of_an_evaluation(monkeypatch):
    """Time is counted in steps here, of a millisecond each."""
    make, taken = counted(None)
    monkeypatch.setattr(time, "perf_counter", lambda: len(taken) / 1000)
    for seconds in (0.01, 0.2, 1):  # the first is too short to finish testing the task's copies
        before = len(taken)
        assert qlearn.train(make, "q", eval_task=make, seconds=seconds).stopped == "used its time"
        assert len(taken) - before == pytest.approx(1000 * seconds, abs=1.01)


@pytest.mark.parametrize(("target", "reached"), [(0.7, True), (0.8, False)])
def test_a_noisy_target_ends_the_run_only_if_it_is_passed(target, reached):
    def coin():
        return Toy(lambda s, a, rng: (0, float(rng.random() < 0.76 * a), True), 1, 2)

    agent = qlearn.train(coin, target_score=target, steps=20_000)
    assert (agent.stopped == "reached the target score") == reached
    assert agent.environment_steps <= agent.steps + 5000


def paying(reward):
    return lambda: Toy(lambda s, a, rng: (0, reward, True))


def test_the_one_episode_that_is_reported_does_not_end_the_run():
    assert not qlearn.train(paying(0), eval_task=paying(9), target_score=5, steps=2000).stopped
    assert qlearn.train(paying(9), eval_task=paying(0), target_score=5, steps=2000).stopped
    with pytest.raises(qlearn.QlearnError, match="eval_task repeats its episodes"):
        qlearn.train(paying(0)(), eval_task=paying(9), target_score=5, steps=2000)


def test_the_policy_that_a_run_starts_from_is_kept_until_it_is_beaten(tmp_path):
    def bandit(*pays):
        return lambda: Toy(lambda s, a, rng: (0, pays[a], True), 1, 2)

    first = qlearn.train(bandit(0, 1), "dqn", steps=2000, **SMALL)
    sizes = {name: SMALL[name] for name in ("batch_size", "envs", "replay_size")}
    level = qlearn.train(bandit(3, 3), start_from=first, steps=2000, out=tmp_path, **sizes)
    assert (level.metrics[0]["steps"], level.metrics[0]["score"]) == (0, 3)
    for kept in (level, qlearn.load(tmp_path, bandit(3, 3)).learn(2000)):
        assert kept.q_values(0).tolist() == first.q_values(0).tolist()
    assert qlearn.train(bandit(3, 1), start_from=first, steps=4000, **sizes).act(0) == 0
