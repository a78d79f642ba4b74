"""Searching for good settings with Optuna.

The search goes in rounds, and Optuna hears of a round's trials in order once they have all ended.
So what it finds doesn't depend on where or how fast they ran, and a stopped search resumes by
asking the same questions again.
"""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qlearn.errors import QlearnError, import_extra
from qlearn.studies import space as spaces
from qlearn.studies import study as studies
from qlearn.studies import variants
from qlearn.studies.compare import flat, run_variants, write_report
from qlearn.studies.comparison import Comparison, trial_row, view
from qlearn.studies.folder import ERROR
from qlearn.studies.study import MOST_TRIALS, Study, Subject
from qlearn.studies.trial import Outcome, Trial

_ROUNDS, _SMALLEST_ROUND = 4, 4


class Candidate(NamedTuple):
    chosen: dict[str, Any]
    trial: Trial
    outcome: Outcome
    early: Outcome  # a third of the way


@dataclass(frozen=True, repr=False)
class Tuning:
    settings: dict[str, Any]  # the winner's, as keywords for `qlearn.train`
    comparison: Comparison  # of the winner and the defaults, on fresh seeds
    search: list[dict[str, Any]]  # a row for each trial

    @property
    def folder(self) -> Path:
        return self.comparison.folder

    def as_json(self) -> dict[str, Any]:
        return self.comparison.as_json() | {"settings": self.settings, "search": self.search}

    def __repr__(self) -> str:
        return view().as_text(self.comparison, self.search)


def tune(
    task: Any,
    algo: str | None = None,
    *,
    space: Mapping[str, Any] | None = None,
    trials: int = 40,
    seeds: int = 10,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    task_args: dict[str, Any] | None = None,
    eval_task: Any = None,
    encoder: Any = None,
    **settings: Any,
) -> Tuning:
    """Try `trials` settings, then score the best beside the defaults on `seeds` fresh seeds.

    `space` gives each setting a list of choices, `(low, high)` or `(low, high, "log")`. With no
    `steps`, each trial gets as many as a run with the defaults takes. The rest is as in `compare`.
    """
    import_extra("optuna", "tune")
    if not isinstance(space := space or {}, Mapping):
        raise QlearnError("space takes a list or a range for each setting: {'n_step': (1, 10)}.")
    trials = studies.count("trials", trials, MOST_TRIALS // 10)
    numbers = studies.seed_range(seed, trials + studies.count("seeds", seeds, MOST_TRIALS // 10))
    fixed = {name: value for name, value in settings.items() if value is not None}
    variants.require_free(space, fixed)
    subject = Subject.of(task, task_args, eval_task, encoder)
    algo = algo or subject.choose([*fixed, *space])
    fixed = variants.checked(algo, fixed)
    space = spaces.checked(algo, space or spaces.usual(algo, fixed))
    kinds = {name: [type(values).__name__, values] for name, values in space.items()}
    description = {"command": "tune", "settings": fixed, "space": kinds, "trials": trials}
    with studies.begin(subject, description | {"seed": numbers[0]}, out, workers, ray) as study:
        if "steps" not in fixed:
            fixed["steps"] = _usual_length(study, fixed, numbers[0])
        candidates = _search(study, fixed, space, numbers[:trials])
        rows = [
            {"trial": number, "settings": each.chosen}
            | trial_row(study.folder.shown, each.trial, each.outcome)
            for number, each in enumerate(candidates)
        ]
        best = _winner(study, candidates)
        rows[candidates.index(best)]["status"] = "best"
        study.folder.write_csv("search.csv", [flat(row) for row in rows])
        # The winner's own score is the luckiest of many, so it is measured again.
        winner = fixed | variants.checked(algo, best.chosen)
        both = {"defaults": fixed, variants.label(best.chosen): winner}
        comparison = run_variants(study, both, numbers[trials:])
        write_report(study, comparison, rows)
    return Tuning(winner, comparison, rows)


def _usual_length(study: Study, fixed: dict[str, Any], seed: int) -> int:
    pilot = Trial("search/defaults", fixed, seed)
    (outcome,) = study.run([pilot], "Running the defaults")
    if outcome.error:
        raise _failure(study, "A run with the defaults", pilot, outcome)
    return outcome.summary["steps"]


def _search(
    study: Study, fixed: dict[str, Any], space: dict[str, Any], seeds: range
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
            found += _round(study, search, fixed, space, some, f"Round {number} of {len(rounds)}")
        return found
    finally:
        optuna.logging.set_verbosity(verbosity)


def _round(
    study: Study,
    search: Any,
    fixed: dict[str, Any],
    space: dict[str, Any],
    seeds: range,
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
            fixed | settings,
            seed,
            until=-(-fixed["steps"] // 3),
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
