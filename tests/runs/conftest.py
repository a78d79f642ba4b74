import functools
import shutil

import pytest
from runs import common

from qlearn.agent.training import driver


@pytest.fixture(params=common.SETTINGS)
def algo(request):
    return request.param


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The folder of a learner's unbroken run, after so many of its steps. Don't change it."""

    @functools.cache
    def make(algo, steps=common.STEPS):
        folder = tmp_path_factory.mktemp(algo)
        common.new(algo).learn(steps).save(folder)
        return folder

    return make


@pytest.fixture
def half(algo, sample, tmp_path):
    """A run that stopped half-way."""
    return shutil.copytree(sample(algo, common.STEPS // 2), tmp_path / "half")


@pytest.fixture
def eager_saves(monkeypatch):
    """A checkpoint between any two chunks."""
    monkeypatch.setattr(driver, "_SHORTEST_SAVE_GAP", 0)
    monkeypatch.setattr(driver, "_SAVE_SHARE", 1e9)
