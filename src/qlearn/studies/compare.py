"""Running some variants on many seeds."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing

from qlearn.agent.settings import whole_number
from qlearn.errors import QlearnError
from qlearn.studies import report
from qlearn.studies import study as studies
from qlearn.studies.comparison import Comparison, Variant
from qlearn.studies.study import MOST_TRIALS, Study
from qlearn.studies.subject import Subject
from qlearn.studies.trial import Trial
from qlearn.studies.variants import (
    Keywords,
    combine,
    flattened,
    folder_name,
    named,
    require_free,
    shown,
)


def compare(
    task: object,
    algo: str | None = None,
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    variants: Mapping[str, Keywords] | Iterable[Keywords] | None = None,
    seeds: int = 10,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    task_args: Keywords | None = None,
    eval_task: object = None,
    **keywords: object,
) -> Comparison:
    """Train each of the `variants`, with each combination of the values in `vary`, on `seeds`
    seeds, counted from `seed`.

    `variants` gives keywords of `train` by name: {"SARSA": {"algo": "sarsa"}}. `vary` gives a list
    for a setting, a rule, or a task argument, which is written as "task.slip". Other keywords are
    shared by every trial. The study is saved in `out`, or under runs/, and the same call resumes
    it. Trials run on `workers` of this machine's cores, or on the Ray cluster at the address `ray`.
    """
    if not isinstance(vary := vary or {}, Mapping):
        raise QlearnError(
            "vary takes a list for each setting, such as {'double': [True, False]}. "
            "Give a list of combinations as variants."
        )
    require_free(vary, flattened({"task_args": task_args}))
    fixed = {k: v for k, v in ({"algo": algo} | keywords).items() if v is not None}
    with closing(Subject(task, task_args or {}, eval_task)) as subject:
        combined = combine(fixed, named(variants), vary, subject.pick)
        count = whole_number("seeds", seeds, MOST_TRIALS // len(combined))
        numbers = studies.seed_range(seed, count)
        settings = {label: shown(each) for label, each in combined.items()}
        description: Keywords = {"command": "compare", "settings": settings}
        every = list(combined.values())
        with studies.begin(subject, every, description, out, workers, ray) as study:
            comparison = run_variants(study, combined, numbers)
            report.write(study.folder, comparison, [])
    return comparison


def run_variants(study: Study, combined: dict[str, Keywords], seeds: range) -> Comparison:
    """A variant's seeds are kept in a row, since they share compiled code."""
    trials = [
        Trial(f"trials/{folder_name(label)}/seed-{seed}", settings, seed)
        for label, settings in combined.items()
        for seed in seeds
    ]
    name = study.subject.name
    pairs = list(zip(trials, study.run(trials, f"Comparing on {name}"), strict=True))
    found = [
        Variant(label, pairs[i * len(seeds) : (i + 1) * len(seeds)])
        for i, label in enumerate(combined)
    ]
    return Comparison(name, study.folder.shown, found, study.subject.is_log)
