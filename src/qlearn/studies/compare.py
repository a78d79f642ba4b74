"""Running each combination of some settings on many seeds."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from qlearn.agent.settings import to_text
from qlearn.errors import QlearnError
from qlearn.studies import folder as folders
from qlearn.studies import study as studies
from qlearn.studies import variants
from qlearn.studies.comparison import Comparison, Variant, view
from qlearn.studies.study import MOST_TRIALS, Study, Subject
from qlearn.studies.trial import Trial


def compare(
    task: Any,
    algo: str | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 10,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    task_args: dict[str, Any] | None = None,
    eval_task: Any = None,
    encoder: Any = None,
    **settings: Any,
) -> Comparison:
    """Train each combination of the values in `vary` on `seeds` seeds, counted from `seed`.

    Other keywords are settings that every trial shares. The study is saved in `out`, or under
    runs/, and the same call resumes it. Trials run on `workers` of this machine's cores, or on
    the Ray cluster at the address `ray`.
    """
    if not isinstance(vary := vary or {}, Mapping):
        raise QlearnError("vary takes a list for each setting, such as {'double': [True, False]}.")
    fixed = {k: v for k, v in ({"algo": algo} | settings).items() if v is not None}
    variants.require_free(vary, fixed)
    subject = Subject.of(task, task_args, eval_task, encoder)
    if "algo" not in vary:
        fixed["algo"] = algo or subject.choose([*fixed, *vary])
    combined = variants.combine(fixed, vary)
    numbers = studies.seed_range(seed, studies.count("seeds", seeds, MOST_TRIALS // len(combined)))
    description = {"command": "compare", "settings": combined}
    with studies.begin(subject, description, out, workers, ray) as study:
        comparison = run_variants(study, combined, numbers)
        write_report(study, comparison)
    return comparison


def run_variants(study: Study, combined: dict[str, dict[str, Any]], seeds: range) -> Comparison:
    """A variant's seeds are kept in a row, since they share compiled code."""
    trials = [
        Trial(f"trials/{variants.folder_name(label)}/seed-{seed}", settings, seed)
        for label, settings in combined.items()
        for seed in seeds
    ]
    name = study.subject.task.name
    pairs = list(zip(trials, study.run(trials, f"Comparing on {name}"), strict=True))
    found = [
        Variant(label, pairs[i * len(seeds) : (i + 1) * len(seeds)], i)
        for i, label in enumerate(combined)
    ]
    return Comparison(name, study.folder.shown, found)


def write_report(study: Study, comparison: Comparison, search: Any = None) -> None:
    folder, found = study.folder, comparison.as_json()
    for name in ("trials", "variants", "differences"):
        if found[name]:
            folder.write_csv(f"{name}.csv", [flat(row) for row in found[name]])
    page = view().as_page(comparison, search)
    folders.write(folder.path / folders.REPORT, page.encode(errors="replace"))


def flat(row: dict[str, Any]) -> dict[str, Any]:
    """A row of JSON as one of a spreadsheet, with a column for each setting."""
    cells: dict[str, Any] = {}
    for name, value in row.items():
        if name == "interval":
            cells["low"], cells["high"] = value or (None, None)
        elif name == "settings":
            cells |= {setting: to_text(chosen) for setting, chosen in value.items()}
        else:
            cells[name] = value
    return cells
