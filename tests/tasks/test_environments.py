"""However environments are stepped, a learner is given the same transitions."""

import copy
import os
import subprocess
import sys
import time
from multiprocessing import parent_process
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from qlearn import QlearnError
from qlearn.tasks.environments import group, open_environments
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

WALK = '''
import gymnasium as gym
import numpy as np


class Walk(gym.Env):
    """It reuses its array, masks actions, and ends in both ways."""

    observation_space = gym.spaces.Dict(at=gym.spaces.Box(-99, 99, (2,)))
    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self, fails_at=None):
        self.at, self.fails_at = np.zeros(2, np.float32), fails_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at[:] = self.np_random.normal(), 0
        return {"at": self.at}, self.info()

    def step(self, action):
        assert self.mask[action + 1]
        self.at += action + self.np_random.normal(), 1
        if self.at[1] == self.fails_at:
            raise KeyError("lost")
        return {"at": self.at}, float(self.at[0]), abs(self.at[0]) > 2, self.at[1] == 4, self.info()

    def info(self):
        self.mask = np.arange(3) != self.np_random.integers(3)
        return {"action_mask": self.mask, "is_success": self.at[0] > 2}
'''
names = {"__name__": "__main__"}
exec(WALK, names)
Walk = names["Walk"]


def histories(task, parallel="none", count=3, length=40):
    """All that each environment gives a learner, for a fixed number of its own steps."""
    envs = open_environments(task, count, parallel)
    starts = envs.reset(range(5, 5 + count))
    masks, found = [mask for _, mask in starts], [[repr(start)] for start in starts]
    while min(map(len, found)) < length:
        actions = [0 if mask is None else int(mask.argmax()) for mask in masks]
        for env, step in enumerate(envs.step(actions)):
            ended = step is None or step.discount == 0 or step.truncated
            if step is not None:
                success = ended and bool(step.info.get("is_success"))
                found[env].append(repr((*copy.deepcopy(step[:6]), success)))
                masks[env] = step.next_mask
            if ended and (start := envs.restart(env)):
                found[env].append(repr(start))
                masks[env] = start[1]
    envs.close()
    return [history[:length] for history in found]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_gives_what_plain_environments_do(mode):
    vector = Task.open(SyncVectorEnv([Walk] * 3, autoreset_mode=mode))
    assert vector.fixed_envs == 3
    assert histories(vector) == histories(Task.open(Walk))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_single_episodes_can_be_played_on_a_vector(mode):
    def episode(task, seed):
        stepper, steps = Stepper(task.env, task.actions), []
        stepper.reset(seed)
        while not (steps and any(steps[-1][1:])):
            steps.append(stepper.step(int(stepper.mask.argmax()))[1:])
        return steps

    vector = Task.open(SyncVectorEnv([Walk] * 3, autoreset_mode=mode))
    for seed in range(10):
        assert episode(vector, seed) == episode(Task.open(Walk), seed)


def test_ale_pys_vector_gives_the_same_in_both_its_modes():
    from ale_py.vector_env import AtariVectorEnv

    def frames(mode):
        vector = AtariVectorEnv(
            "pong", 2, max_num_frames_per_episode=80, noop_max=0, autoreset_mode=mode
        )
        with np.printoptions(override_repr=lambda array: str(array.sum())):
            return histories(Task.open(vector), count=2, length=50)

    found = frames(AutoresetMode.NEXT_STEP)
    assert any("1.0, True" in step for step in found[0])  # truncated, and not terminated
    assert found == frames(AutoresetMode.SAME_STEP)


@pytest.mark.parametrize("parallel", ["threads", "processes"])
def test_a_files_environments_give_the_same_in_parallel(tmp_path, parallel):
    (tmp_path / "walk.py").write_text(WALK)
    task = Task.open(f"{tmp_path / 'walk.py'}:Walk")
    assert histories(task, parallel, count=2) == histories(task, count=2)


@pytest.mark.parametrize("parallel", ["none", "processes"])
def test_an_error_keeps_its_type_and_gains_its_step(parallel):
    with pytest.raises(KeyError, match="raised this at step 2"):
        histories(Task.open(Walk, {"fails_at": 2}), parallel, count=1)


SCRIPT = """
import os, time
from qlearn.tasks import environments
from qlearn.tasks.task import Task

class Slow(Walk):
    def step(self, action):
        time.sleep(0.001)
        observation, _, *rest = super().step(action)
        return observation, os.getpid() * (self.np_random_seed > 0), *rest

gym.register("Slow-v0", Slow)
environments.group.usable_cores = lambda: 2
envs = environments.open_environments(Task.open("Slow-v0"), 4)
actions = [int(mask.argmax()) for _, mask in envs.reset(range(1, 5))]
print(len({step.reward for step in envs.step(actions)}))
"""


def test_a_slow_named_environment_uses_each_core_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(WALK + SCRIPT)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], timeout=120) == b"2\n"


@pytest.mark.parametrize(("pause", "notes"), [(0.001, 1), (0.002, 0)])
def test_workers_are_not_used_if_they_would_miss_a_change(tmp_path, monkeypatch, pause, notes):
    slow = WALK.replace("assert self.mask[action + 1]", "time.sleep(PAUSE)")
    (tmp_path / "paused.py").write_text(slow + "import time\nPAUSE = 0.001")
    task = Task.open(f"{tmp_path / 'paused.py'}:Walk")
    task.env.step.__globals__["PAUSE"] = pause
    monkeypatch.setattr(group, "usable_cores", lambda: 2)
    envs = open_environments(task, 2)
    assert len(envs.notes()) == notes
    envs.close()


def test_a_slow_class_stays_in_this_process_and_says_what_would_pay(monkeypatch):
    class Slow(Walk):
        def step(self, action):
            time.sleep(0.001)
            return {"at": self.at}, os.getpid(), False, False, {}

    monkeypatch.setattr(group, "usable_cores", lambda: 2)
    envs = open_environments(Task.open(Slow), 2)
    envs.reset([0, 1])
    assert {step.reward for step in envs.step([0, 0])} == {os.getpid()}
    assert "parallel='processes'" in envs.notes()[0]


def test_an_object_is_one_environment():
    with pytest.raises(QlearnError, match="one environment"):
        open_environments(Task.open(Walk()), 2)
    with pytest.raises(QlearnError, match="its own 3 environments"):
        open_environments(Task.open(SyncVectorEnv([Walk] * 3)), 2)


def test_a_worker_may_have_processes_and_is_replaced_after_a_crash():
    class Outsourced(Walk):
        """It has a process of its own, and its own process dies at the action -1."""

        def __init__(self):
            super().__init__()
            self.helper = gym.make_vec("Blackjack-v1", 1, "async") if parent_process() else None

        def step(self, action):
            if action == -1:
                self.helper.close()
                os._exit(3)
            return {"at": self.at}, len(self.helper.reset()[0]), False, False, {}

    envs = open_environments(Task.open(Outsourced), 1, "processes")
    envs.reset([0])
    with pytest.raises(QlearnError, match="process ended"):
        envs.step([0])
    envs.reset([0])
    assert envs.step([1])[0].reward == 3
    envs.close()


HUNG = """
import os, sys, time
from qlearn import processes

if os.fork() == 0:
    processes.begin_worker(grace=0)
    os.fork()
    print("hung", flush=True)
    time.sleep(600)
sys.stdin.read()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_hung_worker_and_its_processes_end_with_their_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HUNG], **pipes) as parent:
        assert parent.stdout.read(4) == b"hung"
        parent.communicate(timeout=60)  # which returns only once none of them holds the pipe


def test_a_ray_task_uses_the_cores_that_it_was_given(monkeypatch):
    context = SimpleNamespace(
        worker=SimpleNamespace(mode=1), get_assigned_resources=lambda: {"CPU": 1.0}
    )
    ray = SimpleNamespace(
        is_initialized=lambda: True, get_runtime_context=lambda: context, WORKER_MODE=1
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    assert group.usable_cores() == 1
    context.worker.mode = 0  # the user's own script, connected to a cluster
    assert group.usable_cores() == 64
