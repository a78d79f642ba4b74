"""Keeping the best policy so far, which guards against DQN's late collapse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qlearn.agent.evaluation import Evaluation
from qlearn.deep.network.policy import Policy

# Plays a policy for a number of episodes. The last number picks which episodes.
Play = Callable[[Policy, int, int], Evaluation]
FEWEST, MOST, THOROUGH = 3, 2000, 100


class Score(NamedTuple):
    episodes: float = 0
    mean: float = 0
    variance: float = 0

    def plus(self, returns: np.ndarray) -> "Score":
        share = len(returns) / (self.episodes + len(returns))
        gap = float(returns.mean()) - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * float(returns.var())
        return Score(self.episodes + len(returns), self.mean + share * gap, variance)


@dataclass
class Keeper:
    """A later policy has learned from more, so it takes over unless it is clearly worse. And a
    kept policy plays on as it is challenged, so a lucky score doesn't keep it in place."""

    policy: Policy | None = None
    score: Score = Score()  # noqa: RUF009
    record: float = -np.inf  # the best score that was clearly a rise
    record_step: float = 0
    episode_length: float = 0  # 0 until one has been seen

    def review(
        self, latest: Policy, play: Play, step: int, budget: float, threshold: float | None
    ) -> tuple[Evaluation, bool]:
        """Evaluate within about `budget` steps. Also says whether the kept policy has surely
        reached `threshold`."""
        episodes = int(np.clip(budget / (self.episode_length or budget), FEWEST, MOST))
        played = play(latest, episodes, 0)
        if not self.episode_length and played.lengths.sum() < budget / 4:
            self.episode_length = float(played.lengths.mean())
            return self.review(latest, play, step, budget, threshold)
        score = Score().plus(played.returns)
        solved = False
        if threshold is not None and score.mean >= threshold:
            # The margin is three times the noise of a fresh test of 100 episodes.
            # Rare failures show only in many episodes, but a first miss ends the test.
            for which in range(1, 5):
                score = score.plus(play(latest, THOROUGH * (which + 1) // 4, which).returns)
                solved = score.mean - 0.3 * score.variance**0.5 >= threshold
                if not solved or (which > 1 and score.variance == 0):
                    break
        unsure = self.score.episodes < 4 * max(episodes, THOROUGH)
        if self.policy is not None and unsure and not solved and score.mean < self.score.mean:
            self.score = self.score.plus(play(self.policy, episodes, 0).returns)
        spread = min(self.score.variance, score.variance) ** 0.5
        if (
            self.policy is None
            or solved
            or score.mean >= self.score.mean - spread / score.episodes**0.5
        ):
            self.policy, self.score = latest, score
        if score.mean - 2 * (score.variance / score.episodes) ** 0.5 > self.record:
            self.record, self.record_step = score.mean, step
        self.episode_length = float(played.lengths.mean())
        return played, solved

    def numbers(self) -> np.ndarray:
        return np.array([*self.score, self.record, self.record_step, self.episode_length], float)

    def restore(self, numbers: np.ndarray, policy: Policy) -> None:
        *score, self.record, self.record_step, self.episode_length = numbers.tolist()
        self.score = Score(*score)
        self.policy = policy if self.score.episodes else None
