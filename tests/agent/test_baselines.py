"""The gain over a baseline, its interval and its verdict."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL, Cue, Toy, tempting

import qlearn
from qlearn.agent import metrics
from qlearn.summary import summarise
from qlearn.views.learning import scores


class Bill(gym.Env):
    """Action 1 saves 1 a step. The weather costs far more, whatever is done."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, source="seeded"):
        self.source, self.own = source, np.random.default_rng(7)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = {"seeded": self.np_random, "own": self.own, "global": np.random}[self.source]
        self.age, self.weather = 0, rng.uniform(0, 50)
        return 0, {}

    def step(self, action):
        self.age += 1
        return 0, action - self.weather, False, self.age == 4, {"cost": self.weather - action}


def never(observation):
    return 0


def always(observation):
    return 1


@pytest.mark.parametrize("source", ["seeded", "own", "global"])
def test_the_baseline_meets_the_same_weather(source):
    agent = qlearn.TabularQ(Bill, task_args={"source": source}, initial_q=[[0, 1]], baseline=never)
    np.random.seed(3)
    played = agent.evaluate(20, seed=1)
    assert np.random.random() == np.random.RandomState(3).random()
    assert played.returns.std() > 30 and len(set(played.returns)) == 20
    assert (played.gain, *played.gain_interval) == pytest.approx((4, 4, 4))
    assert "The policy beats the rule never by 4 " in repr(played)
    assert played.info_gains["cost"].interval == pytest.approx((-1, -1))
    assert agent.evaluate(20, seed=1).returns.tolist() == played.returns.tolist()


def test_random_play_is_the_default_baseline_and_plays_only_when_asked():
    agent = qlearn.TabularQ(Bill, initial_q=[[0, 1]])
    played = agent.evaluate()
    assert agent.environment_steps == 400
    low, high = played.gain_interval
    assert 1.5 < low < 2 < high < 2.5 and played.verdict == "better"
    assert agent.environment_steps == 800
    assert pickle.loads(pickle.dumps(played)).gain == played.gain


def test_a_few_episodes_give_no_verdict_and_say_how_many_there_were():
    summary = summarise(qlearn.TabularQ(Bill, initial_q=[[0, 1]]), episodes=3)
    assert summary.as_json()["beats_random"] is None
    assert (
        "too few episodes to tell: the policy played 3 and random play 3"
        in summary.score.comparison
    )


def test_a_disaster_that_only_training_met_keeps_a_risky_rule_from_winning():
    def risk():
        return Toy(lambda s, a, rng: (0, a * (1 - 1000 * (rng.random() < 0.003)), True), 1, 2)

    agent = qlearn.train(risk, steps=20_000, baseline=always)
    played = next(p for s in range(9) if (p := agent.evaluate(30, seed=s)).baseline.mean == 1)
    assert played.gain == -1 and played.gain_interval[1] > 2  # which is the truth
    assert played.verdict == "no different"


def test_a_penalty_in_a_deterministic_task_leaves_the_gain_exact():
    agent = qlearn.train(lambda: Toy(lambda s, a, rng: (0, [0, 1, -99][a], True), 1, 3), steps=500)
    played = agent.evaluate(baseline=never)
    assert (played.gain_interval, played.verdict) == ((1, 1), "better")


def test_a_rule_is_not_rounded_to_the_learners_bins():
    class Dial(Toy):
        def __init__(self):
            super().__init__(lambda s, a, rng: (0, float(a[0]), True))
            self.action_space = gym.spaces.Box(0, 1, (1,))

    agent = qlearn.TabularQ(Dial, action_bins=2)
    for rule in (lambda obs: np.array([0.3]), lambda obs: 0.3):
        assert agent.evaluate(2, baseline=rule).baseline.mean == pytest.approx(0.3)


def test_a_rule_gets_the_mask_if_it_asks_and_is_refused_an_illegal_action():
    agent = qlearn.TabularQ(tempting)
    assert agent.evaluate(2, baseline=lambda obs, mask: int(mask.argmax())).baseline.mean == 1
    with pytest.raises(qlearn.QlearnError, match="baseline chose 0, which is illegal"):
        agent.evaluate(2, baseline=never)
    with pytest.raises(qlearn.QlearnError, match="baseline chose None"):
        agent.evaluate(2, baseline=lambda obs: None)
    with pytest.raises(qlearn.QlearnError, match="takes an info"):
        agent.evaluate(2, baseline=lambda obs, info: 1)
    with pytest.raises(qlearn.QlearnError, match="baseline must be a function"):
        qlearn.TabularQ(tempting, baseline=3)


def test_an_agent_and_its_run_gain_nothing_over_themselves(tmp_path):
    agent = qlearn.train("FrozenLake-v1", steps=20_000, out=tmp_path)
    for same in (agent, tmp_path):
        played = agent.evaluate(40, baseline=same)
        assert 0 < played.mean < 1 and played.gain_interval == (0, 0)
    remembering = qlearn.DRQN(Cue, **SMALL)
    assert remembering.evaluate(10, baseline=remembering).gain_interval == (0, 0)


class Drive(Toy):
    """Action 1 crashes half the time, and only a crash has an `info`."""

    def __init__(self):
        super().__init__(lambda s, a, rng: (0, -float(a and rng.random() < 0.5), True), 1, 2)

    def step(self, action):
        *answer, _ = super().step(action)
        return *answer, {"crashed": True, "damage": 7} if answer[1] else {}


def test_a_key_that_only_failures_have_is_counted_and_compared():
    played = qlearn.TabularQ(Drive, initial_q=[[0, 1]]).evaluate(200, baseline=never)
    crashes = int(-played.returns.sum())
    assert played.info == {"crashed": crashes / 200, "damage": 7}
    assert played.info_mean("damage").episodes == played.info_mean("crashed").episodes == crashes
    low, high = played.info_gains["crashed"].interval
    assert 0.35 < low < 0.5 < high < 0.65


def test_no_crash_in_eight_episodes_leaves_room_for_a_third():
    played = qlearn.TabularQ(Drive).evaluate(8, baseline=always)
    assert played.info_mean("crashed").value == 0
    noisy = qlearn.TabularQ(Bill).evaluate(8)
    noisy.infos["crashed"] = np.zeros(8)
    assert noisy.info_mean("crashed").interval == pytest.approx((0, 1 - 0.025 ** (1 / 8)), abs=0.03)


def test_the_metrics_have_each_figure_with_its_interval_and_count(tmp_path):
    qlearn.train(Bill, eval_task=Bill, steps=2000, out=tmp_path)
    row = metrics.from_csv((tmp_path / "metrics.csv").read_bytes())[-1]
    assert row["info.cost.low"] < row["info.cost"] < row["info.cost.high"]
    assert row["info.cost"] == pytest.approx(row["score"] / -4) and row["info.cost.episodes"] > 3


def test_the_commands_lead_with_the_gain(cli, tmp_path):
    rule = ["--baseline", "rule.py:down"]
    (tmp_path / "rule.py").write_text("def down(place):\n    return 1\n")
    out = cli("train", "FrozenLake-v1", "--out", "run", *rule).out
    assert out.index("The policy beats the rule down by 0.") < out.index("Learner")
    found = cli("eval", "run", *rule, "--json").json
    assert found["gain"] == pytest.approx(found["mean_return"] - found["baseline_return"])
    assert found["beats_baseline"] and found["environment_steps"] > found["steps"]
    cli("train", "FrozenLake-v1", "--steps", 10, "--out", "poor")
    assert "The policy loses to the run run by" in cli("eval", "poor", "--baseline", "run").out
    page = qlearn.report("poor", baseline="run").read_text()
    assert page.index("The policy loses to the run run by") < page.index(">Score<")


def test_a_study_gives_each_variants_gain(tmp_path):
    options = {"steps": 50, "learning_rate": 1e-9, "seeds": 2, "workers": 1, "out": tmp_path}
    study = qlearn.compare(Bill, baseline=lambda obs: 1, initial_q=[[0, 1]], **options)
    assert study.variants[0].gain.value == 0
    assert "Gain over the baseline" in repr(study)
    assert "No better than your baseline on most seeds" in repr(study)


class Days(Toy):
    """Works through recorded days, whatever the seed. Trade grows, and is better on even days."""

    def __init__(self):
        super().__init__(lambda s, a, rng: (0, self.day / 10 - self.day % 2 * 3, True), 1, 2)
        self.day = 0

    def reset(self, *, seed=None, options=None):
        self.day += 1
        return super().reset(seed=seed)


@pytest.mark.parametrize("baseline", [always, None])
@pytest.mark.parametrize("task", [Days, Days()])
def test_a_trend_or_a_cycle_in_the_environment_is_no_gain(task, baseline):
    score = summarise(qlearn.TabularQ(task), baseline=baseline).score
    assert score.verdict == "no different" and abs(score.gain) < 1


class Impatient:
    """Takes action 1 at an episode's first step alone."""

    def reset(self):
        self.age = 0

    def __call__(self, observation):
        self.age += 1
        return self.age == 1


@pytest.mark.parametrize("envs", [1, 3])
def test_a_rule_that_remembers_is_reset_and_its_answer_takes_the_spaces_type(envs):
    def make():
        return Toy(lambda s, a, rng: (0, float(a * (type(a) is not bool)), False), 1, 2, 4)

    agent = qlearn.TabularQ(make if envs == 1 else gym.vector.SyncVectorEnv([make] * envs))
    assert agent.evaluate(7, baseline=Impatient()).baseline.returns.tolist() == [1] * 7


def test_a_rare_key_is_shown_among_many_and_a_number_may_come_in_an_array():
    class Wordy(Drive):
        def step(self, action):
            *answer, info = super().step(action)
            return *answer, {f"gauge {n}": np.array([n]) for n in range(9)} | info

    played = qlearn.TabularQ(Wordy, initial_q=[[0, 1]]).evaluate(20)
    assert played.info["gauge 8"] == 8
    shown = [stat[:2] for stat in scores.figures(played)]
    assert shown[1] == ("damage", "7") and shown[-1] == ("In info", "3 more")
