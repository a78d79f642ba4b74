import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from toys import SMALL, Toy

import qlearn
from qlearn.agent import statistics
from qlearn.agent.scoring import rollouts
from qlearn.summary import summarise
from qlearn.tasks.actions import Actions


def test_equal_scores_have_an_interval():
    assert statistics.mean_interval(np.full(100, 500.0)) == (500, 500)


@pytest.mark.parametrize(("failures", "count"), [(0, 8), (1, 100), (12, 30), (900, 3000)])
def test_the_interval_of_a_share_is_clopper_and_pearsons(failures, count):
    theirs = stats.binomtest(failures, count).proportion_ci(method="exact")
    ours = statistics.mean_interval((np.arange(count) < failures).astype(float), 0, 1)
    assert ours == pytest.approx(tuple(theirs), abs=0.06 * (theirs.high - theirs.low))


@pytest.mark.parametrize("count", [300, 3000])
def test_the_interval_of_many_returns_agrees_with_students(count):
    returns = np.random.default_rng(0).normal(size=count)
    theirs = stats.ttest_1samp(returns, 0).confidence_interval()
    assert statistics.mean_interval(returns) == pytest.approx(tuple(theirs), abs=0.4 / count**0.5)


def test_an_endless_episode_stops_at_the_cap_and_says_so():
    played = qlearn.TabularQ("CliffWalking-v1").evaluate(2)  # a zero table always goes up
    assert played.returns.tolist() == [-10_000, -10_000]
    assert "2 cut off at 10,000 steps" in repr(played)
    stepped = qlearn.TabularQ(Toy(lambda s, a, rng: (0, 1.0, False))).evaluate(3, max_steps=7)
    assert (stepped.returns.tolist(), stepped.cut_off) == ([7, 7, 7], 3)


def play_at_random(lengths, episodes, **options):
    envs = [Toy(lambda s, a, rng: (0, 1.0, False), limit=length) for length in lengths]
    actions = Actions(envs[0].action_space)
    actor = rollouts.random_actor(actions, 0)
    played = rollouts.Episodes(actions, actor, episodes, gamma=0.5, cap=99, **options)
    played.play(envs, seed=0)
    return played.evaluation()


def test_short_episodes_are_not_favoured():
    played = play_at_random([1, 50], 6)
    assert played.returns.tolist() == [1, 50] * 3
    assert played.discounted_return == pytest.approx((1 + 2) / 2)
    assert played.cut_off == 0


def test_running_out_of_time_does_not_favour_them_either():
    assert play_at_random([1, 50], 100, seconds=0).returns.tolist() == [1, 50]


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_vector_environment_plays_each_episode_once_to_its_end(mode):
    makers = [lambda n=n: Toy(lambda s, a, rng: (0, 1.0, False), limit=n) for n in (1, 4, 9)]
    agent = qlearn.TabularQ(lambda: gym.vector.SyncVectorEnv(makers, autoreset_mode=mode))
    assert agent.evaluate(5).returns.tolist() == [1, 4, 9, 1, 4]


def test_an_eval_task_is_what_gets_scored():
    train_on, score_on = (Toy(lambda s, a, rng, r=r: (0, r, True)) for r in (1.0, 7.0))
    agent = qlearn.train(train_on, eval_task=score_on, steps=400)
    assert agent.evaluate(3).mean == agent.metrics[-1]["score"] == 7
    assert len(train_on.taken) == 400


class Guess(gym.Env):
    """Pays 1 for the `right` action. With a `fixed` observation, all its episodes are one."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pays=(0, 1), fixed=False):
        self.pays, self.fixed = pays, fixed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0.5 if self.fixed else self.np_random.random()]), {}

    def step(self, action):
        info = {"is_success": self.pays[action] == max(self.pays), "level": 3, "name": "text"}
        return np.float32([0]), float(self.pays[action]), True, False, info


def test_a_fixed_test_episode_does_not_choose_the_policy_that_it_scores():
    """The untrained network is right on the test, and training teaches the opposite."""
    test = Guess(pays=(1, 0), fixed=True)
    agent = qlearn.train(Guess, eval_task=test, steps=4000, warmup=1500, **SMALL)
    assert agent.metrics[0]["score"] == 1
    played = agent.evaluate()
    assert (played.mean, played.interval) == (0, None)
    assert "interval" not in repr(played)
    assert summarise(agent).as_json()["episodes"] == 1


def test_equal_scores_of_different_episodes_keep_their_interval():
    played = qlearn.train(Guess, eval_task=Guess, steps=2000, **SMALL).evaluate()
    assert (played.identical, played.interval) == (False, (1, 1))


def test_the_best_policy_is_measured_again_on_a_changed_task(tmp_path):
    qlearn.train(Guess, task_args={"pays": (100, 50)}, steps=2000, out=tmp_path, **SMALL)
    agent = qlearn.load(tmp_path, task=Guess, task_args={"pays": (0, 8)})
    assert agent.act([0.5]) == 0
    assert agent.learn(8000).act([0.5]) == 1  # so the old rewards have left replay too


def test_the_best_policy_gives_way_when_the_task_changes_unseen():
    pays = [100, 50]
    agent = qlearn.train(lambda: Guess(pays), steps=2000, **SMALL)
    pays[:] = 0, 80
    assert agent.learn(30_000).act([0.5]) == 1


def test_numbers_in_the_last_info_are_averaged():
    agent = qlearn.train(Guess, bins=2, steps=500)
    assert agent.evaluate(10).info == {"is_success": 1, "level": 3}
    assert agent.evaluate_random_play(2000).info["is_success"] == pytest.approx(0.5, abs=0.05)


def coin(edge):
    return lambda: Toy(lambda s, a, rng: (0, float(rng.random() < 0.5 + edge * a), True), 1, 2)


def test_the_closing_evaluation_plays_as_many_episodes_as_its_interval_needs(monkeypatch):
    monkeypatch.setattr("qlearn.summary._LEAST_SECONDS", np.inf)  # however busy the machine is
    summary = summarise(qlearn.train(coin(0.1), steps=60_000))
    low, high = summary.score.interval
    assert low < 0.6 < high < low + 0.03  # 100 episodes would give 0.19
    assert summary.score.verdict == "better"
    assert len(summarise(qlearn.train("maze")).score.returns) == 100


def test_play_at_the_level_of_chance_is_called_so(cli):
    summary = summarise(qlearn.train(coin(0), steps=5000))
    assert summary.as_json()["beats_random"] is False


class Idle(gym.Env):
    """A video game that waits for its player, or that counts its steps on the screen."""

    observation_space, action_space = gym.spaces.Box(0, 1e4, (100,)), gym.spaces.Discrete(2)

    def __init__(self, moving):
        self.moving = moving

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(100, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.full(100, self.age * self.moving, np.float32), 0.0, self.age == 500, False, {}


@pytest.mark.parametrize(("moving", "length", "cut_off"), [(False, 301, 1), (True, 500, 0)])
def test_a_game_in_which_nothing_happens_is_cut_off(moving, length, cut_off):
    agent = qlearn.DQN(lambda: gym.wrappers.TimeLimit(Idle(moving), 27_000), **SMALL)
    played = agent.evaluate(1)
    assert (played.lengths.tolist(), played.cut_off) == ([length], cut_off)
    assert ("nothing new happened" in repr(played)) == bool(cut_off)
    assert agent.evaluate(1, max_steps=600).lengths.tolist() == [500]
