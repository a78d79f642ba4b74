"""Searching for good settings with Optuna.

The search goes in rounds, and Optuna hears of a round's trials in order once they have all ended.
So what it finds doesn't depend on where or how fast they ran, and a stopped search resumes by
asking the same questions again.
"""

import dataclasses
import math
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qlearn.agent.settings import whole_number
from qlearn.errors import QlearnError, import_extra
from qlearn.studies import report, variants
from qlearn.studies import space as spaces
from qlearn.studies import study as studies
from qlearn.studies.compare import run_variants
from qlearn.studies.comparison import Comparison, Row, trial_row
from qlearn.studies.folder import ERROR
from qlearn.studies.space import Space
from qlearn.studies.study import MOST_TRIALS, Study
from qlearn.studies.subject import Subject
from qlearn.studies.trial import Outcome, Trial
from qlearn.studies.variants import Keywords

if TYPE_CHECKING:
    import optuna

_ROUNDS, _SMALLEST_ROUND = 4, 4


class Candidate(NamedTuple):
    chosen: Keywords
    trial: Trial
    outcome: Outcome
    early: Outcome  # a third of the way


@dataclass(frozen=True, repr=False)
class Tuning:
    settings: Keywords  # the winner's, as keywords for `qlearn.train`
    comparison: Comparison  # of the winner and the defaults, on fresh seeds
    search: list[Row]  # a row for each trial

    @property
    def folder(self) -> Path:
        return self.comparison.folder

    @property
    def verdict(self) -> str:
        defaults, differences = self.comparison.variants[0], self.comparison.differences
        better = any(
            (each.measure, each.second, each.verdict) == ("score", defaults, "higher")
            for each in differences
        )
        counts = Counter(row["status"] for row in self.search)
        return (
            f"Searched {len(self.search):,} trials: {counts['pruned']:,} pruned, "
            f"{counts['failed']:,} failed. On fresh seeds, the winner "
            f"{'beat' if better else 'did not clearly beat'} the defaults."
        )

    def as_json(self) -> Row:
        found = {"settings": variants.shown(self.settings), "search": self.search}
        return self.comparison.as_json() | found

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.comparison.as_text(self.search)}"


def tune(
    task: object,
    algo: str | None = None,
    *,
    space: Mapping[str, object] | None = None,
    trials: int = 40,
    seeds: int = 10,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    task_args: Keywords | None = None,
    eval_task: object = None,
    **keywords: object,
) -> Tuning:
    """Try `trials` settings, then score the best beside the defaults on `seeds` fresh seeds.

    `space` gives each setting or rule a list of choices, or a range: `(low, high)` or
    `(low, high, "log")`. With no `steps`, each trial gets as many as a run with the defaults takes.
    The rest is as in `compare`.
    """
    import_extra("optuna", "tune")
    if not isinstance(space := space or {}, Mapping):
        raise QlearnError("space takes a list or a range for each setting: {'n_step': (1, 10)}.")
    trials = whole_number("trials", trials, MOST_TRIALS // 10)
    numbers = studies.seed_range(seed, trials + whole_number("seeds", seeds, MOST_TRIALS // 10))
    given = {name: value for name, value in keywords.items() if value is not None}
    variants.require_free(space, given)
    with closing(Subject(task, task_args or {}, eval_task)) as subject:
        if algo is None:
            picked = subject.pick(dict.fromkeys(space) | given)
            picked.pop("conservatism", None)  # on a log, the search chooses that
            given = picked | given
            algo = str(given.pop("algo"))
        fixed = variants.checked(algo, given)
        searched = spaces.checked(algo, space or spaces.usual(algo, fixed, subject.is_log))
        lists = {name: values for name, values in searched.items() if isinstance(values, list)}
        every = [fixed, *(variants.checked(algo, {k: v}) for k in lists for v in lists[k])]
        description = {
            "command": "tune",
            "settings": variants.shown(fixed),
            "space": spaces.described(searched),
            "trials": trials,
            "seed": numbers[0],
        }
        with studies.begin(subject, every, description, out, workers, ray) as study:
            return _tune(study, fixed, searched, numbers[:trials], numbers[trials:])


def _tune(study: Study, fixed: Keywords, space: Space, seeds: range, fresh: range) -> Tuning:
    length = fixed.get("steps")
    if not isinstance(length, int):
        length = _usual_length(study, fixed, seeds[0])
        fixed = fixed if fixed.keys() & {"episodes", "seconds"} else fixed | {"steps": length}
    candidates = _search(study, fixed, space, seeds, pause=math.ceil(length / 3))
    best = _winner(study, candidates)

    def rows(folder: Path) -> list[Row]:
        return [
            {"trial": number, "variant": variants.label(each.chosen)}
            | {"settings": variants.shown(each.chosen)}
            | trial_row(folder, each.trial, each.outcome)
            | ({"status": "best"} if each is best else {})
            for number, each in enumerate(candidates)
        ]

    # The winner's own score is the luckiest of many, so it is measured again.
    winner = best.trial.settings
    comparison = run_variants(
        study, {"defaults": fixed, variants.label(best.chosen): winner}, fresh
    )
    settings = {k: v for k, v in winner.items() if k in space or variants.is_setting(k, v)}
    found = Tuning(settings, comparison, rows(study.folder.shown))
    report.write(study.folder, comparison, rows(Path()), found.verdict)
    return found


def _usual_length(study: Study, fixed: Keywords, seed: int) -> int:
    pilot = Trial("search/defaults", fixed, seed, held_out=False)
    (outcome,) = study.run([pilot], "Running the defaults")
    if outcome.error:
        raise _failure(study, "A run with the defaults", pilot, outcome)
    return int(outcome.measure("steps"))


def _search(
    study: Study, fixed: Keywords, space: Space, seeds: range, pause: int
) -> list[Candidate]:
    import optuna

    size = max(_SMALLEST_ROUND, -(-len(seeds) // _ROUNDS))
    rounds = [seeds[first : first + size] for first in range(0, len(seeds), size)]
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        search = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seeds[0] % 2**32, n_startup_trials=size),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_SMALLEST_ROUND - 1),
        )
        found = []
        for number, some in enumerate(rounds, 1):
            title = f"Round {number} of {len(rounds)}"
            found += _round(study, search, fixed, space, some, pause, title)
        return found
    finally:
        optuna.logging.set_verbosity(verbosity)


def _round(
    study: Study,
    search: "optuna.Study",
    fixed: Keywords,
    space: Space,
    seeds: range,
    pause: int,
    title: str,
) -> list[Candidate]:
    """Trials pause a third of the way, and only those that Optuna doesn't prune go on."""
    from optuna.trial import TrialState

    asked = [search.ask() for _ in seeds]
    chosen = [spaces.suggest(each, space) for each in asked]
    trials = [
        # Should a resumed search ask otherwise, the digest keeps old results from being misread.
        Trial(
            f"search/{each.number}-{variants.digest(variants.label(settings))}",
            fixed | {name: value for name, value in settings.items() if value is not None},
            seed,
            until=pause,
            held_out=False,  # an eval_task that picked the winner couldn't also score it
        )
        for each, settings, seed in zip(asked, chosen, seeds, strict=True)
    ]
    early = study.run(trials, f"{title}, first third")
    going = []
    for i, outcome in enumerate(early):
        if not outcome.error:
            asked[i].report(outcome.score, 0)
            if not asked[i].should_prune():
                trials[i] = dataclasses.replace(trials[i], until=None)
                going.append(i)
    final = dict(zip(going, study.run([trials[i] for i in going], title), strict=True))
    outcomes = [final.get(i, outcome) for i, outcome in enumerate(early)]
    for each, trial, outcome in zip(asked, trials, outcomes, strict=True):
        if outcome.error or trial.until:
            search.tell(each, state=TrialState.FAIL if outcome.error else TrialState.PRUNED)
        else:
            search.tell(each, outcome.score)
    return list(map(Candidate, chosen, trials, outcomes, early))


def _winner(study: Study, candidates: list[Candidate]) -> Candidate:
    """Among equal scores, as on a solved task, the quickest learner."""
    finished = [each for each in candidates if not (each.outcome.error or each.trial.until)]
    if not finished:
        raise _failure(study, "Every trial", candidates[0].trial, candidates[0].outcome)
    return max(finished, key=lambda each: (each.outcome.score, each.early.score))


def _failure(study: Study, what: str, trial: Trial, outcome: Outcome) -> QlearnError:
    file = study.folder.shown / trial.name / ERROR
    return QlearnError(f"{what} failed. {outcome.cause}\nThe traceback is in {file}.")
