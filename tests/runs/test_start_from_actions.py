"""How a run that starts from another takes over its way of reading actions."""

import gymnasium as gym
import numpy as np
import pytest

import qlearn


class Dial(gym.Env):
    """One step, which pays the action. Of its 9 bins, the mask forbids the highest."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 8)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.arange(9) < 8}

    def step(self, action):
        return 0, float(action[0]), True, False, {}


@pytest.fixture(scope="module")
def unmasked():
    return qlearn.train(Dial, "q", steps=500, ignore_mask=True)


@pytest.mark.parametrize(("given", "score"), [({}, 8), ({"ignore_mask": False}, 7)])
def test_masks_are_ignored_as_before_unless_asked_for(unmasked, given, score):
    agent = qlearn.train(Dial, start_from=unmasked, steps=200, **given)
    assert agent.evaluate(1).mean == score
    assert agent.settings.ignore_mask == (score == 8)


def test_the_bins_in_use_may_be_named_and_no_others(unmasked):
    assert qlearn.train(Dial, start_from=unmasked, steps=10, action_bins=9).steps == 10
    with pytest.raises(qlearn.QlearnError, match="has action_bins=9"):
        qlearn.train(Dial, start_from=unmasked, steps=10, action_bins=5)
