"""Several of a task's environments, in this process or shared out among the cores."""

from collections.abc import Mapping

import gymnasium as gym

from qlearn.processes import usable_cores
from qlearn.tasks.environments.actors import Actors, Cluster
from qlearn.tasks.environments.probe import STEPS, Probe, probe
from qlearn.tasks.environments.processes import Processes
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

SLOW_STEP = 250e-6  # seconds; a quicker step gains less from a process than its messages cost


class Group:
    """Its steppers are used like any others. Where they are all about to step, `submit` their
    actions first, so that they can do so at the same time.

    `parallel` never changes a result. Only a group for `training` has the task's first environment.
    """

    def __init__(
        self, task: Task, count: int, parallel: str | Cluster, training: bool = False
    ) -> None:
        self._task, self._training = task, training
        self.processes: Processes | Actors | None = None
        self.spare_steps = 0  # that were taken only to test the environments
        cores = min(usable_cores(), count) if parallel == "auto" else 1
        # Whether it would use more cores, if the user said that the task's code allows it.
        self.is_held_back = cores > 1 and not task.origin.is_named
        envs = None
        if isinstance(parallel, Cluster) and not task.single:
            envs = self._start(Actors(task, count, parallel))
        elif parallel == "processes" and not task.single:
            envs = self._start(Processes(task, count, count, includes_this=False))
        elif cores > 1 and task.origin.is_named and not (task.model or task.functional):
            envs = self._start_if_slow(count, cores)
        if envs is None:
            envs = [task.env if training and env == 0 else task.make() for env in range(count)]
        self.steppers = [Stepper(env, task.joint_actions) for env in envs]

    def submit(self, actions: Mapping[int, object]) -> None:
        """The actions are in the environments' own terms."""
        if self.processes:
            self.processes.submit("step", actions)

    def take_spare_steps(self) -> int:
        """Those since the last call."""
        steps, self.spare_steps = self.spare_steps, 0
        return steps

    def close(self) -> None:
        if self.processes:
            self.processes.close()
        for stepper in self.steppers:
            self._task.release(stepper.env)

    def _start(self, processes: Processes | Actors, expected: Probe | None = None) -> list[gym.Env]:
        try:
            envs = processes.start(expected, resets_ahead=self._training)
        except BaseException:
            processes.close()
            raise
        self.processes = processes
        return envs

    def _start_if_slow(self, count: int, cores: int) -> list[gym.Env] | None:
        """Nobody asked for processes, so any failure leaves the environments here. If it is the
        environment's own, it will come again where its step can be named."""
        try:
            first = probe(self._task, slower_than=SLOW_STEP)
            second = first and probe(self._task, first.steps)
            self.spare_steps += first.steps * (1 + cores) if first else STEPS  # workers probe too
            if not (first and second):
                return None
            # An environment that doesn't follow its seed has no episode to compare.
            expected = second if first.episode == second.episode else second._replace(episode=None)
            return self._start(Processes(self._task, count, cores, includes_this=True), expected)
        except Exception:
            return None
