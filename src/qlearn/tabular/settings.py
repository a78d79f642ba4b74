"""TabularQ's settings."""

from dataclasses import dataclass

from qlearn.agent.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class TabularSettings(Settings):
    learning_rate: float | None = setting(
        "How far a value moves toward its target. A number makes it constant.",
        "1 on a model with no chance in it, else falling with a pair's visits; textbook 0.1",
        low=1e-12,
        high=1,
    )
    epsilon_start: float | None = setting(
        "The share of steps that explore, at first.", "1; textbook 0.1", low=0, high=1
    )
    epsilon_end: float | None = setting(
        "The share of steps that explore, in the end.",
        "0.1, or `epsilon_start` if that is less",
        low=0,
        high=1,
    )
    double: bool | None = setting(
        "Double Q-learning: one table picks the next action, and another values it.", "false"
    )
    bins: int | tuple[int, ...] | None = setting(
        "How many bins each number of a Box observation is cut into: one count, or one each.",
        "10; none if all the numbers are whole",
        low=1,
        high=1_000_000,
    )
    limits: tuple[tuple[float, float], ...] | None = setting(
        "The range that each number's bins cover. Values beyond fall into the outer bins.",
        "the space's bounds or, where those are useless, what random play sees",
    )
