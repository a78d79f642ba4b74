"""One run of a study, and what came of it."""

import traceback
from dataclasses import dataclass, field

from qlearn import algorithms
from qlearn.studies.variants import Keywords

# The metrics that an outcome keeps as curves, each with its chart's title and label.
CURVES = {
    "score": ("Score while learning", "Mean return in evaluation"),
    "policy_value": ("Value of the policy", "Exact discounted return"),
    "train_return": ("Training episodes", "Mean return, exploration included"),
}


@dataclass(frozen=True)
class Trial:
    name: str  # its folder, within the study's
    settings: Keywords  # `algo` among them
    seed: int
    until: int | None = None  # pause at the first evaluation from this step on
    held_out: bool = True  # whether it may be scored on the study's `eval_task`

    @property
    def tabular(self) -> bool:
        return algorithms.algorithm(str(self.settings["algo"])).tabular


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, object] = field(default_factory=dict)  # as `qlearn train --json` prints it
    curves: dict[str, list[list[float]]] = field(default_factory=dict)  # pairs of step and value
    error: str | None = None  # the traceback of a trial that failed
    crashed: bool = False  # its process or its machine was lost

    @classmethod
    def failure(cls, error: BaseException, crashed: bool = False) -> "Outcome":
        return cls(error="".join(traceback.format_exception(error)), crashed=crashed)

    def measure(self, name: str) -> float:
        found = self.summary[name]
        assert isinstance(found, int | float)
        return found

    @property
    def score(self) -> float:
        return self.measure("mean_return")

    @property
    def cause(self) -> str:
        """The exception, without its traceback."""
        last = (self.error or "").rpartition('\n  File "')[2].splitlines()
        unindented = [line for line in last[len(last) > 1 :] if not line.startswith(" ")]
        return " ".join(unindented).removeprefix("qlearn.errors.")[:300]
