"""What a comparison found."""

import importlib
import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qlearn.studies.folder import ERROR
from qlearn.studies.statistics import FEWEST_SEEDS, Estimate, Sample
from qlearn.studies.trial import Outcome, Trial

MEASURES = {"score": "mean_return", "steps": "steps"}  # and their names in a run's summary


class Variant:
    """One combination of settings, over its seeds."""

    def __init__(self, label: str, trials: list[tuple[Trial, Outcome]], number: int) -> None:
        self.label, self.trials, self.settings = label, trials, trials[0][0].settings
        self.finished = [outcome for _, outcome in trials if not outcome.error]
        self.failed = len(trials) - len(self.finished)
        self.solved = sum(outcome.summary["stopped"] == "solved" for outcome in self.finished)
        self.scores = [outcome.score for outcome in self.finished]
        self.samples = {
            measure: Sample([outcome.summary[key] for outcome in self.finished], number)
            for measure, key in MEASURES.items()
            if self.finished
        }

    @property
    def score(self) -> Estimate | None:
        """The interquartile mean of the seeds' mean returns; None if every seed failed."""
        return self.samples["score"].estimate if self.finished else None

    @property
    def steps(self) -> Estimate | None:
        return self.samples["steps"].estimate if self.finished else None

    def as_json(self) -> dict[str, Any]:
        return {
            "variant": self.label,
            "settings": self.settings,
            "seeds": len(self.trials),
            "failed": self.failed,
            "solved": self.solved,
            "score": self.score and self.score.value,
            "interval": self.score and [self.score.low, self.score.high],
            "steps": self.steps and self.steps.value,
        }


@dataclass(frozen=True)
class Difference:
    """The first variant's measure minus the second's."""

    first: Variant
    second: Variant
    measure: str

    @cached_property
    def estimate(self) -> Estimate:
        return self.first.samples[self.measure].minus(self.second.samples[self.measure])

    @property
    def verdict(self) -> str:
        if min(len(self.first.finished), len(self.second.finished)) < FEWEST_SEEDS:
            return "too few seeds to tell"
        _, low, high = self.estimate
        return "higher" if low > 0 else "lower" if high < 0 else "within the noise"

    def as_json(self) -> dict[str, Any]:
        return {
            "first": self.first.label,
            "second": self.second.label,
            "measure": self.measure,
            "difference": self.estimate.value,
            "interval": [self.estimate.low, self.estimate.high],
            "verdict": self.verdict,
        }


@dataclass(frozen=True, repr=False)
class Comparison:
    task: str
    folder: Path
    variants: list[Variant]

    @property
    def open_ended(self) -> bool:
        """Whether trials chose their own length, which is then a result too."""
        return any("steps" not in variant.settings for variant in self.variants)

    @cached_property
    def ranked(self) -> list[Variant]:
        """Those with a score, best first."""
        scored = [variant for variant in self.variants if variant.finished]
        return sorted(scored, key=lambda variant: -variant.samples["score"].estimate.value)

    @cached_property
    def differences(self) -> list[Difference]:
        return [
            Difference(first, second, measure)
            for measure in (MEASURES if self.open_ended else ["score"])
            for first, second in itertools.combinations(self.ranked, 2)
        ]

    @property
    def trials(self) -> list[dict[str, Any]]:
        """A flat row for each, failed ones included."""
        return [
            {"variant": variant.label} | trial_row(self.folder, trial, outcome)
            for variant in self.variants
            for trial, outcome in variant.trials
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "study": str(self.folder),
            "task": self.task,
            "variants": [variant.as_json() for variant in self.variants],
            "differences": [difference.as_json() for difference in self.differences],
            "trials": self.trials,
        }

    def __repr__(self) -> str:
        return view().as_text(self)


def trial_row(study: Path, trial: Trial, outcome: Outcome) -> dict[str, Any]:
    row = {"seed": trial.seed, "run": str(study / trial.name)}
    if outcome.error:
        traceback = str(study / trial.name / ERROR)
        return row | {"status": "failed", "error": outcome.cause, "traceback": traceback}
    plain = {k: v for k, v in outcome.summary.items() if k != "task" and not isinstance(v, list)}
    return row | {"status": "pruned" if trial.until else "finished"} | plain


def view() -> Any:
    """The one place where studies reach across to a view."""
    return importlib.import_module("qlearn.studies.report")
