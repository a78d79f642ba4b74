"""Where an agent's policies are played: for a reported score, and during training."""

import dataclasses
from collections.abc import Callable
from contextlib import closing

from qlearn.agent.evaluation import CAP, Evaluation
from qlearn.agent.parts import Policy, Rollouts
from qlearn.agent.scoring import games
from qlearn.agent.scoring.evaluators import Arena
from qlearn.agent.scoring.rollouts import EnvironmentRollouts
from qlearn.agent.seeds import Stream, derive
from qlearn.agent.settings import Settings, whole_number
from qlearn.tasks.task import Task

MOST_EPISODES = 100_000_000
_TRAINING_CAP = 2000  # steps in an episode of an evaluation during training, with no time limit
_LARGE_OBSERVATION, _LARGE_IN_PYTHON = 4096, 400  # numbers


@dataclasses.dataclass
class Scoring:
    task: Task
    eval_task: Task  # the same as `task`, unless the user gave another
    settings: Settings
    make_rollouts: Callable[[Task, bool], Rollouts]
    is_compiled: Callable[[Task], bool]
    end_episodes: Callable[[], None]  # of training, before its only environment is played in

    def __post_init__(self) -> None:
        self._made: dict[tuple[Task, bool], Rollouts] = {}

    def play(
        self,
        policy: Policy | None,
        episodes: int,
        seconds: float,
        seed: int | None = None,
        max_steps: int | None = None,
        opponent: games.Opponent | None = None,
    ) -> Evaluation:
        """A score to report, on episodes of a seed that training never uses."""
        task, episodes = self.eval_task, whole_number("episodes", episodes, MOST_EPISODES)
        seed = self.settings.seed if seed is None else Settings(seed=seed).seed
        if max_steps is not None:
            whole_number("max_steps", max_steps, MOST_EPISODES)
        how = derive(seed, Stream.EVALUATION), max_steps or task.time_limit or CAP, seconds
        if opponent:
            match = EnvironmentRollouts(task, 1, self.settings.gamma, opponent, self.end_episodes)
            with closing(match):
                played = match.play(policy, episodes, *how)
        else:
            played = self._rollouts(task, training=False).play(policy, episodes, *how)
        own = task.functional.figures(played.returns, played.terminated) if task.functional else {}
        held_out = task is not self.task and task.model is None
        return dataclasses.replace(played, figures=played.figures | own, held_out=held_out)

    def arena(self, task: Task) -> Arena:
        """Scoring during training takes about a fifth of the time."""
        size, compiled = max(leaf.size for leaf in task.leaves), self.is_compiled(task)
        large = size >= (_LARGE_OBSERVATION if compiled else _LARGE_IN_PYTHON)
        share = 0.1 if large or not compiled else 1
        cap = task.time_limit or _TRAINING_CAP
        return Arena(self._rollouts(task, training=True), cap, task.threshold, share, large)

    def undisturbing_arena(self, task: Task) -> Arena | None:
        """None where playing would use training's only environment, or under `textbook`."""
        playable = task.has_environment and not self.shares_environment(task)
        return self.arena(task) if playable and not self.settings.textbook else None

    def shares_environment(self, task: Task) -> bool:
        return self.task.has_environment and task.single and task.env is self.task.env

    def close(self) -> None:
        for rollouts in self._made.values():
            if isinstance(rollouts, EnvironmentRollouts):
                rollouts.close()

    def _rollouts(self, task: Task, training: bool) -> Rollouts:
        if (task, training) not in self._made:
            self._made[task, training] = self.make_rollouts(task, training)
        return self._made[task, training]
