"""Experience from Python environments, for any learner."""

from collections.abc import Callable

from qlearn.agent.arrays import Arrays
from qlearn.agent.episodes import EpisodeLog
from qlearn.agent.parts import Stepped
from qlearn.agent.position import Position
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.environments import Environments
from qlearn.tasks.observations import Leaf
from qlearn.tasks.transition import Mask


class EnvironmentSource:
    """An environment's inner state can't be saved, so there is nothing to checkpoint."""

    def __init__(
        self,
        open_environments: Callable[[], Environments],
        leaves: list[Leaf],
        learner: Stepped,
        position: Position,
        log: EpisodeLog,
        seed: int,
    ) -> None:
        self._open, self._leaves, self._learner = open_environments, leaves, learner
        self._position, self._log, self._seed = position, log, seed
        self.environments: Environments | None = None  # until they are needed
        self._returns: list[float] = []  # of the open episodes; empty if there are none
        self._lengths: list[int] = []
        self._turns: list[float] = []  # -1 where a game's second player is to move

    def advance(self, steps: int) -> None:
        if self.environments is None:
            self.environments = self._open()
            self._position.other_steps += self.environments.spare_steps
        try:
            if not self._returns:
                self._begin(self.environments)
            self._step_until(self.environments, self._position.steps + steps)
        except BaseException:
            self.end_episodes()
            raise

    def has(self, envs: int) -> bool:
        return self.environments is not None and self.environments.count == envs

    def end_episodes(self) -> None:
        self._returns = []

    def close(self) -> None:
        if self.environments:
            self.environments.close()
        self.environments, self._returns = None, []

    def arrays(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays) -> None:
        self.end_episodes()

    def _begin(self, environments: Environments) -> None:
        environments.steps, envs = self._position.steps, range(environments.count)
        seeds = [derive(self._seed, Stream.ENVIRONMENT, self._position.steps, env) for env in envs]
        for env, first in enumerate(environments.reset(seeds)):
            self._start(environments, env, first)
        self._returns, self._lengths = [0.0 for _ in envs], [0 for _ in envs]
        self._turns = [1.0 for _ in envs]

    def _step_until(self, environments: Environments, goal: int) -> None:
        # This loop's cost is added to every step of the environments, hence the locals.
        at, log, returns, lengths = self._position, self._log, self._returns, self._lengths
        act, update, step = self._learner.act, self._learner.update, environments.step
        turns = self._turns
        while at.steps < goal and log.count < log.limit:
            transitions = step(act())
            try:
                update(transitions)
            except DivergedError:
                raise
            except QlearnError:
                for env, transition in enumerate(transitions):
                    if transition is not None:
                        self._check(environments, env, transition.next_observation)
                raise
            at.steps += len(transitions) - transitions.count(None)
            for env, transition in enumerate(transitions):
                if transition is not None:
                    returns[env] += turns[env] * transition.reward
                    lengths[env] += 1
                    if transition.discount and not transition.truncated:
                        turns[env] *= transition.discount
                        continue
                    terminated = not transition.discount
                    log.add(at.steps, returns[env], lengths[env], terminated, transition.info)
                elif lengths[env]:  # it was lost with its actor
                    log.add(at.steps, returns[env], lengths[env], False, {})
                returns[env], lengths[env], turns[env] = 0.0, 0, 1.0
                if first := environments.restart(env):
                    self._start(environments, env, first)

    def _start(self, environments: Environments, env: int, first: tuple[object, Mask]) -> None:
        try:
            self._learner.start(env, *first)
        except QlearnError as error:
            environments.blame(error, env)
            raise

    def _check(self, environments: Environments, env: int, observation: object) -> None:
        """The learner reads all environments at once, and can't say whose observation was bad."""
        try:
            for leaf in self._leaves:
                leaf.read(observation)
        except QlearnError as error:
            environments.blame(error, env)
            raise error from None
