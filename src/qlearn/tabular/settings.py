"""The settings of the tabular learners."""

from dataclasses import dataclass
from typing import Literal

from qlearn.agent.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class TabularSettings(Settings):
    learning_rate: float | None = setting(
        "The step size alpha: how far a value moves toward its target. A number makes it constant.",
        "1 where every target is exact, else falling with a pair's visits; textbook 0.1",
        low=1e-12,
        high=1,
    )
    epsilon: float | None = setting(
        "The share of steps that take a random action. A number makes it constant.",
        "falling from `epsilon_start` to `epsilon_end`",
        low=0,
        high=1,
    )
    epsilon_start: float | None = setting(
        "The share of steps that take a random action, at first.",
        "1; textbook 0.1; 0.25 with `counts`; 0 with `softmax` or `ucb`",
        low=0,
        high=1,
    )
    epsilon_end: float | None = setting(
        "The share of steps that take a random action, in the end.",
        "0.1, or `epsilon_start` if that is less",
        low=0,
        high=1,
    )
    exploration: Literal["epsilon-greedy", "softmax", "ucb", "counts"] | None = setting(
        "How actions are picked in training. `counts` is epsilon-greedy with some episodes that "
        "head for what was least tried. In Python it may be a function of your own.",
        "`counts` for plain Q-learning on a Python environment, else `epsilon-greedy`",
        before="epsilon-greedy",
    )
    temperature: float | None = setting(
        "For `softmax`: the gap in value that makes one action e times as likely as another.",
        "the typical size of a reward",
        low=1e-300,
    )
    ucb_weight: float | None = setting(
        "For `ucb`: the weight c of the bonus for an action that was little tried.",
        "the typical size of a reward",
        low=0,
    )
    exploring_starts: bool | None = setting(
        "Train on short episodes that begin in any state of a known model.",
        "true for plain Q-learning on a known model, unless `episodes` or `epsilon` is set",
    )
    initial_q: float | tuple[tuple[float, ...], ...] | None = setting(
        "What values start at: one number, or a table of states by actions.",
        "0",
        low=-1e100,
        high=1e100,
    )
    double: bool | None = setting(
        "Double Q-learning: one table picks the next action, and another values it.", "false"
    )
    trace_decay: float | None = setting(
        "Lambda, the decay of eligibility traces, by which a TD error also reaches earlier pairs.",
        "0",
        low=0,
        high=1,
    )
    planning_steps: int | Literal["auto"] | None = setting(
        "Dyna-Q: how many updates from a model of what was seen follow each real step. `auto` "
        "solves that model from time to time instead.",
        "`auto` for plain Q-learning, unless the model is known and deterministic; else 0",
        low=0,
        high=1_000_000,
        before=0,
    )
    prioritized: bool | None = setting(
        "Prioritized sweeping: planning updates the pairs with the largest TD errors first.",
        "false",
    )
    conservatism: float | None = setting(
        "On a log: how many rows an action needs before its value is half believed.",
        "chosen from held-out episodes",
        low=0,
    )
    bins: int | tuple[int, ...] | None = setting(
        "How many bins each number of a Box observation is divided into: one count, or one each.",
        "10, or one for each value of a number that takes few; none if all are integers",
        low=1,
        high=1_000_000,
        structural=True,
    )
    limits: tuple[tuple[float, float], ...] | None = setting(
        "The range that each number's bins cover. Values beyond fall into the outer bins.",
        "the space's bounds or, where those are useless, what the first steps see",
        structural=True,
    )
    tilings: int | None = setting(
        "Tile coding: how many grids of bins overlap, each shifted by a part of a bin.",
        "1",
        low=1,
        high=256,
        structural=True,
    )

    @property
    def dyna_steps(self) -> int:
        return self.planning_steps if isinstance(self.planning_steps, int) else 0
