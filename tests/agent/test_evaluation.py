import numpy as np
import pytest
from scipy import stats
from toys import Toy

import qlearn
from qlearn.agent import evaluation
from qlearn.tasks.actions import Actions
from qlearn.tasks.stepping import Stepper


def scored(returns):
    episodes = np.zeros((len(returns), 5))
    episodes[:, evaluation.RETURN] = returns
    return evaluation.Evaluation(episodes, np.zeros(1), cap=1)


def test_equal_scores_have_an_interval():
    assert scored([500] * 100).interval == (500, 500)


@pytest.mark.parametrize("count", [30, 3000])
def test_the_interval_agrees_with_scipy(count):
    returns = np.random.default_rng(0).exponential(size=count)
    theirs = stats.bootstrap([returns], np.mean, method="percentile", n_resamples=2000, rng=1)
    margin = 0.3 * returns.std() / count**0.5
    assert scored(returns).interval == pytest.approx(tuple(theirs.confidence_interval), abs=margin)


def test_an_endless_episode_stops_at_the_cap_and_says_so():
    played = qlearn.TabularQ("CliffWalking-v1").evaluate(2)  # a zero table always goes up
    assert played.returns.tolist() == [-10_000, -10_000]
    assert "2 cut off at 10,000 steps" in repr(played)
    stepped = qlearn.TabularQ(Toy(lambda s, a, rng: (0, 1.0, False))).evaluate(3, max_steps=7)
    assert (stepped.returns.tolist(), stepped.cut_off) == ([7, 7, 7], 3)


def test_short_episodes_are_not_favoured():
    envs = [Toy(lambda s, a, rng: (0, 1.0, False), limit=length) for length in (1, 50)]
    actions = Actions(envs[0].action_space)
    lanes, actor = [Stepper(env, actions) for env in envs], evaluation.random_actor(actions, 0)
    played = evaluation.play(lanes, actor, 6, seed=0, gamma=0.5, cap=99)
    assert played.returns.tolist() == [1, 50] * 3
    assert played.earned == pytest.approx((1 + 2) / 2)
    assert played.cut_off == 0


def test_an_eval_task_is_what_gets_scored():
    train_on, score_on = (Toy(lambda s, a, rng, r=r: (0, r, True)) for r in (1.0, 7.0))
    agent = qlearn.train(train_on, eval_task=score_on, steps=400)
    assert agent.evaluate(3).mean == agent.metrics[-1]["score"] == 7
    assert len(train_on.taken) == 400
