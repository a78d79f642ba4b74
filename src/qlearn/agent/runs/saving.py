"""From a run's parts to what its folder holds, and back."""

from pathlib import Path
from typing import NamedTuple

from qlearn.agent.arrays import Arrays, prefixed, reading, within
from qlearn.agent.episodes import EpisodeLog
from qlearn.agent.runs.run import RunDescription
from qlearn.agent.training.loop import Training
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

LEARNER, SOURCE, EVALUATOR, EPISODES = "learner", "source", "evaluator", "episodes"
FIRST_STEPS = "first_steps"


def fingerprint(task: Task, eval_task: Task) -> str | None:
    """The same for two runs only if their scores are surely of the same tasks. A Python
    environment may read anything, such as a file that has changed."""
    tasks = list(dict.fromkeys([task, eval_task]))
    if not all(each.has_environment and (each.compiled or each.model) for each in tasks):
        return None
    marks = [each.fingerprint for each in tasks]
    return " ".join(filter(None, marks)) if all(marks) else None


def checkpoint(training: Training) -> Arrays:
    recorder, reads_info = training.recorder, bool(vars(training.settings).get("hindsight"))
    return {
        **prefixed(FIRST_STEPS, recorder.arrays(reads_info) if recorder else {}),
        **prefixed(LEARNER, training.learner.arrays()),
        **prefixed(SOURCE, training.source.arrays()),
        **prefixed(EVALUATOR, training.evaluator.arrays()),
        **prefixed(EPISODES, training.episode_log.arrays()),
    }


def read_episodes(checkpoint: Arrays | None) -> EpisodeLog:
    log = EpisodeLog()
    if checkpoint and (saved := within(checkpoint, EPISODES)):
        log.restore(saved)
    return log


class Loaded(NamedTuple):
    """What a loaded run keeps until it learns on."""

    path: Path
    checkpoint: Arrays | None
    description: RunDescription

    def restore(self, training: Training, task: Task, eval_task: Task) -> None:
        if self.checkpoint is None:
            return
        before, now = self.description.fingerprint, fingerprint(task, eval_task)
        with reading(self.path):
            training.learner.restore(within(self.checkpoint, LEARNER))
            # The task may now be stepped or scored in another way, whose parts then start afresh.
            for name, part in {SOURCE: training.source, EVALUATOR: training.evaluator}.items():
                saved = within(self.checkpoint, name)
                if part.arrays().keys() <= saved.keys():
                    part.restore(saved)
            if training.recorder and (saved := within(self.checkpoint, FIRST_STEPS)):
                training.recorder.restore(saved)
        if now is None or now != before:
            training.evaluator.forget_scores()
            training.stale = True
        if self._has_changed(task, now):
            training.forget_experience()
            training.source.end_episodes()
            training.position.reopen()

    def _has_changed(self, task: Task, fingerprint: str | None) -> bool:
        """Whether the task is known to differ from the one that the experience came from."""
        if fingerprint and self.description.fingerprint:
            return fingerprint.split()[0] != self.description.fingerprint.split()[0]
        if not task.has_environment or task.single:  # an object has no arguments to compare
            return False
        saved = TaskDescription.from_json(self.description.task)
        return saved.to_json()["arguments"] != task.description.to_json()["arguments"]
