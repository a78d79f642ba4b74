"""A user's vector environment, stepped as one batch."""

from collections.abc import Sequence

from qlearn.tasks import stepping
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.vector import Step, Vector
from qlearn.tasks.transition import Action, Info, Start, Transition


class VectorEnvironments:
    spare_steps = 0

    def __init__(self, vector: Vector, actions: Actions) -> None:
        self.count, self.steps = vector.count, 0
        self._vector, self._actions = vector, actions
        self._masks = stepping.MaskReader(actions, vector.observation_space)
        self._ages = [0] * self.count
        self._last: list[object] = [None] * self.count  # each one's action, for messages
        self._numbers = [1] * self.count  # of each environment's last step, in the run

    def reset(self, seeds: Sequence[int]) -> list[Start]:
        self._numbers = [self.steps + 1] * self.count
        return [self._start(env, *pair) for env, pair in enumerate(self._vector.reset(seeds))]

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        self._last = [self._actions.value(action) for action in actions]
        try:
            steps = self._vector.step(self._last)
        except Exception as error:
            stepping.blame(error, self.steps + 1, self.steps + 1)
            raise
        return [
            None if step is None else self._transition(env, actions[env], step)
            for env, step in enumerate(steps)
        ]

    def restart(self, env: int) -> Start | None:
        pair = self._vector.start(env)
        return None if pair is None else self._start(env, *pair)

    def blame(self, error: BaseException, env: int) -> None:
        stepping.blame(error, self._numbers[env], self._ages[env], self._last[env])

    def notes(self) -> list[str]:
        notes = [f"The vector environment's {self.count} environments were stepped as one batch."]
        if self._vector.may_clip_rewards:
            notes.append(
                "Unless it was made with reward_clipping=False, ale-py's vector environment clips "
                "its rewards, and so these scores."
            )
        return notes

    def close(self) -> None:
        """The vector environment is the task's to close, or the user's."""

    def _start(self, env: int, observation: object, info: Info) -> Start:
        self._ages[env], self._last[env] = 0, None
        try:
            return observation, self._masks.read(observation, info, ended=False)
        except Exception as error:
            self.blame(error, env)
            raise

    def _transition(self, env: int, action: Action, step: Step) -> Transition:
        self.steps += 1
        self._ages[env] += 1
        self._numbers[env] = self.steps
        observation, reward, terminated, truncated, info = step
        try:
            reward = stepping.read_reward(reward)
            mask = self._masks.read(observation, info, terminated or truncated)
        except Exception as error:
            self.blame(error, env)
            raise
        discount = 0.0 if terminated else 1.0
        return Transition(action, reward, discount, truncated, observation, mask, info)
