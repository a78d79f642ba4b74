import numpy as np
import pytest

from qlearn.deep.learning import bandit


@pytest.mark.parametrize(("gain", "share"), [(1e-6, 0.9), (0, 0.5), (-1e6, 0.1)])
def test_the_kind_with_higher_returns_gets_most_episodes_whatever_their_size(gain, share):
    rng, state, kinds = np.random.default_rng(0), bandit.begin(4), []
    for _ in range(600):
        ended, returns = rng.random(4) < 0.5, gain * state.repeats
        after = bandit.after_episodes(state, ended, returns, rng.random(4), np)
        assert (after.repeats == state.repeats)[~ended].all()
        kinds += after.repeats[ended].tolist()
        state = after
    assert np.mean(kinds[200:]) == pytest.approx(share, abs=0.05)
