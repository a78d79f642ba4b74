"""What a comparison found."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qlearn.pages.numbers import number
from qlearn.pages.parts import Table
from qlearn.studies.folder import ERROR, REPORT
from qlearn.studies.statistics import FEWEST_SEEDS, Estimate, Sample
from qlearn.studies.trial import Outcome, Trial
from qlearn.studies.variants import shown

Row = dict[str, object]

MEASURES = {"score": "mean_return", "steps": "steps"}  # and their names in a run's summary
_MOST_PAIRS, _MOST_FAILURES = 6, 5


class Variant:
    """One combination of settings, over its seeds."""

    def __init__(self, label: str, trials: list[tuple[Trial, Outcome]]) -> None:
        self.label, self.trials, self.settings = label, trials, trials[0][0].settings
        self.finished = [outcome for _, outcome in trials if not outcome.error]
        self.failed = len(trials) - len(self.finished)
        self.solved = sum(outcome.summary["stopped"] == "solved" for outcome in self.finished)
        self.scores = [outcome.score for outcome in self.finished]
        self.samples = {name: self._sample(key) for name, key in MEASURES.items() if self.finished}

    def _sample(self, key: str) -> Sample:
        return Sample({trial.seed: out.measure(key) for trial, out in self.trials if not out.error})

    @property
    def score(self) -> Estimate | None:
        """The interquartile mean of the seeds' mean returns; None if every seed failed."""
        return self.samples["score"].estimate if self.finished else None

    @property
    def steps(self) -> Estimate | None:
        return self.samples["steps"].estimate if self.finished else None

    @cached_property
    def gain(self) -> Estimate | None:
        """As `score`, for the seeds' paired gains over a baseline that was given."""
        has_gain = "baseline" in self.settings and self.finished
        return self._sample("gain").estimate if has_gain else None

    @property
    def comparison(self) -> str:
        """The gain in a sentence, if there is one."""
        if self.gain is None:
            return ""
        (gain, low, high), name = self.gain, self.baseline
        if len(self.finished) < FEWEST_SEEDS:
            return f"{self.label} gains {number(gain)} over {name}, on too few seeds to be sure."
        claim = f"beats {name} by" if low > 0 else f"is no better than {name}: its gain is"
        if high < 0:
            claim, gain, low, high = f"loses to {name} by", -gain, -high, -low
        interval = f"95% interval {number(low)} to {number(high)}"
        return f"{self.label} {claim} {number(gain)} ({interval})."

    @property
    def is_behind(self) -> bool:
        """Whether most of its trials play no better than their baseline."""
        alike = sum(outcome.summary.get("beats_baseline") is False for outcome in self.finished)
        return 2 * alike > len(self.finished)

    @property
    def baseline(self) -> str:
        return str(self.finished[0].summary["baseline"])

    def as_json(self) -> Row:
        return {
            "variant": self.label,
            "settings": shown(self.settings),
            "seeds": len(self.trials),
            "failed": self.failed,
            "solved": self.solved,
            "score": self.score and self.score.value,
            "interval": self.score and [self.score.low, self.score.high],
            "gain": self.gain and self.gain.value,
            "gain_low": self.gain and self.gain.low,
            "gain_high": self.gain and self.gain.high,
            "steps": self.steps and self.steps.value,
        }


@dataclass(frozen=True)
class Difference:
    """The first variant's measure minus the second's."""

    first: Variant
    second: Variant
    measure: str
    pairs: int = 1  # that the study compares

    @cached_property
    def estimate(self) -> Estimate:
        return self.first.samples[self.measure].minus(self.second.samples[self.measure], self.pairs)

    @property
    def seeds(self) -> int:
        return min(len(self.first.finished), len(self.second.finished))

    @property
    def verdict(self) -> str:
        if self.seeds < FEWEST_SEEDS:
            return "too few seeds to tell"
        _, low, high = self.estimate
        return "higher" if low > 0 else "lower" if high < 0 else "within the noise"

    def as_json(self) -> Row:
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
    on_log: bool = False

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
        pairs = list(itertools.combinations(self.ranked, 2))
        measures = MEASURES if self.open_ended else ["score"]
        return [Difference(*pair, measure, len(pairs)) for measure in measures for pair in pairs]

    @property
    def trials(self) -> list[Row]:
        """A flat row for each, failed ones included."""
        return [
            {"variant": variant.label} | trial_row(self.folder, trial, outcome)
            for variant in self.variants
            for trial, outcome in variant.trials
        ]

    def as_json(self) -> Row:
        return {
            "study": str(self.folder),
            "task": self.task,
            "variants": [variant.as_json() for variant in self.variants],
            "differences": [difference.as_json() for difference in self.differences],
            "trials": self.trials,
        }

    @property
    def about(self) -> str:
        """What a score is."""
        seeds = len(self.variants[0].trials)
        counted = f"{seeds:,} seed{'s' * (seeds > 1)}"
        which = "estimated" if self.on_log else "mean"
        return f"the interquartile mean over {counted} of each run's {which} return"

    @property
    def conclusion(self) -> str:
        """How the best variant compares with a given baseline, and with the other variants."""
        beside = self.ranked[0].comparison if self.ranked else ""
        return f"{beside} {self._lead()}".strip() if len(self.ranked) > 1 else beside

    def _lead(self) -> str:
        first = self.ranked[0]
        gaps = [x for x in self.differences if x.first is first and x.measure == "score"]
        tied = [first.label, *(gap.second.label for gap in gaps if not gap.estimate.value)]
        score = number(first.samples["score"].estimate.value)
        leads = f"{' and '.join(tied)} {'tie for the lead' if tied[1:] else 'leads'}, with {score}."
        if (seeds := min(gap.seeds for gap in gaps)) < FEWEST_SEEDS:
            return (
                f"{leads} It takes {FEWEST_SEEDS} seeds to tell a difference from noise, since "
                f"fewer can agree by luck, and this has {seeds}."
            )
        close = [x.second.label for x in gaps if x.verdict != "higher" and x.estimate.value]
        if close:
            return f"{leads} The lead over {' and '.join(close)} is within the noise."
        return leads + " The lead is more than noise." * (len(tied) < len(self.ranked))

    @property
    def warnings(self) -> list[str]:
        behind = [variant for variant in self.variants if variant.is_behind]
        names = " or ".join(dict.fromkeys(variant.baseline for variant in behind))
        labels = "; ".join(variant.label for variant in behind)
        found = [f"No better than {names} on most seeds: {labels}."] * bool(behind)
        shared = (
            "Every seed learned from the same log, so these intervals show only the learner's "
            "noise. `qlearn eval` on a trial gives the estimate's own interval, which is wider."
        )
        return found + [shared] * self.on_log

    def score_table(self) -> Table:
        header = ["Variant", "Score", "95% interval", "Steps", "Solved", "Failed"]
        rows = [
            [
                variant.label,
                *(_cells(variant.score, len(variant.finished)) if variant.score else ["-", "-"]),
                f"{variant.steps.value:,.0f}" if variant.steps else "-",
                f"{variant.solved:,}",
                f"{variant.failed:,}",
            ]
            for variant in self.variants
        ]
        if any(variant.gain for variant in self.variants):
            header[1:1] = ["Gain over the baseline", "95% interval"]
            for row, each in zip(rows, self.variants, strict=True):
                row[1:1] = _cells(each.gain, len(each.finished)) if each.gain else ["-", "-"]
        # Only a run with no length asks whether it has solved the task.
        if all(each.settings.keys() & {"steps", "episodes", "seconds"} for each in self.variants):
            solved = header.index("Solved")
            for row in (header, *rows):
                del row[solved]
        return Table(header, rows, tuple(range(1, len(header))))

    def difference_table(self) -> Table:
        """Where the pairs are many, the best against each other. The CSV file has them all."""
        rows = []
        for each in self.differences:
            first, second = each.first, each.second
            if each.pairs <= _MOST_PAIRS or first is self.ranked[0]:
                verdict = each.verdict + ", failures aside" * bool(first.failed or second.failed)
                # With too few seeds for a verdict, an interval would seem to give one.
                cells = _cells(each.estimate, each.seeds * (each.seeds >= FEWEST_SEEDS))
                rows.append([first.label, second.label, each.measure, *cells, verdict])
        header = ["Variant", "Against", "In", "Difference", "95% interval", "Verdict"]
        return Table(header, rows, (3, 4))

    def as_text(self, search: list[Row]) -> str:
        """`search` has the trials that came before, in tuning."""
        parts = [f"{self.task}: {self.about}", self.score_table().as_text()]
        parts += filter(None, [self.conclusion, *self.warnings])
        if self.differences:
            parts.append(self.difference_table().as_text())
        if failed := failures(self.trials + search):
            lines = [f"{row['error']}\n  {row['traceback']}" for row in failed[:_MOST_FAILURES]]
            lines += ["The report lists the rest."] * (len(failed) > _MOST_FAILURES)
            parts.append(
                "\n".join([f"{len(failed):,} failed, which the scores leave out:", *lines])
            )
        return "\n\n".join([*parts, f"Report: {self.folder / REPORT}"])

    def __repr__(self) -> str:
        return self.as_text([])


def trial_row(study: Path, trial: Trial, outcome: Outcome) -> Row:
    row: Row = {"seed": trial.seed, "run": str(study / trial.name)}
    if outcome.error:
        traceback = str(study / trial.name / ERROR)
        return row | {"status": "failed", "error": outcome.cause, "traceback": traceback}
    row["status"] = "pruned" if trial.until else "finished"
    return row | _plain({k: v for k, v in outcome.summary.items() if k not in ("task", "interval")})


def failures(trials: list[Row]) -> list[Row]:
    return [row for row in trials if row["status"] == "failed"]


def _plain(found: Row, prefix: str = "") -> Row:
    """Without lists, and with a column such as info.is_success for each entry of a dict."""
    row: Row = {}
    for name, value in found.items():
        if isinstance(value, dict):
            row |= _plain(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            row[prefix + name] = value
    return row


def _cells(estimate: Estimate, seeds: int) -> list[str]:
    interval = f"{number(estimate.low)} to {number(estimate.high)}"
    return [number(estimate.value), interval if seeds > 1 else "-"]
