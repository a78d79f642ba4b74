"""A study's results, as text and as a page."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qlearn.pages.charts import COLOURS, Chart, Line
from qlearn.pages.numbers import number
from qlearn.studies.folder import REPORT
from qlearn.studies.statistics import Estimate, interquartile_mean
from qlearn.studies.variants import label

if TYPE_CHECKING:
    from qlearn.studies.comparison import Comparison, Variant

Search = list[dict[str, Any]] | None  # a row for each trial of `tune`

_MOST_PAIRS, _MOST_FAILURES = 6, 5
_CURVES = {
    "score": ("Score while learning", "Mean return in evaluation"),
    "policy_value": ("Value of the policy", "Exact discounted return"),
    "train_return": ("Training episodes", "Mean return, exploration included"),
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: tuple[int, ...]  # the columns that are set to the right


def as_text(comparison: "Comparison", search: Search = None) -> str:
    parts = [_searched(comparison, search)] if search else []
    parts += [f"{comparison.task}: {_about(comparison)}", _aligned(_scores(comparison))]
    if comparison.differences:
        parts.append(_aligned(_differences(comparison)))
    if failures := _failures(comparison, search):
        lines = [f"{row['error']}\n  {row['traceback']}" for row in failures[:_MOST_FAILURES]]
        more = ["The report lists the rest."] * (len(failures) > _MOST_FAILURES)
        parts.append("\n".join([_warning(failures), *lines, *more]))
    return "\n\n".join([*parts, f"Report: {comparison.folder / REPORT}"])


def as_page(comparison: "Comparison", search: Search = None) -> str:
    from qlearn.pages.page import render

    failures = _failures(comparison, search)
    return render(
        __package__,
        "study.html",
        title=f"{'Tuning' if search else 'Comparison'} on {comparison.task}",
        about=_about(comparison),
        scores=_scores(comparison),
        differences=_differences(comparison),
        charts=[chart for name in _CURVES if (chart := _chart(comparison, name))],
        failures=failures,
        warning=_warning(failures),
        searched=search and _searched(comparison, search),
        search=search and _trials(search, "Trial"),
        trials=_trials(comparison.trials, "Seed"),
    )


def _about(comparison: "Comparison") -> str:
    seeds = len(comparison.variants[0].trials)
    return (
        f"the interquartile mean over {seeds:,} seed{'s' * (seeds > 1)} of each run's mean return"
    )


def _searched(comparison: "Comparison", search: list[dict[str, Any]]) -> str:
    defaults = comparison.variants[0]
    better = any(d.second is defaults and d.verdict == "higher" for d in comparison.differences)
    counts = Counter(row["status"] for row in search)
    return (
        f"Searched {len(search):,} trials: {counts['pruned']:,} pruned, {counts['failed']:,} "
        f"failed. On fresh seeds, the winner {'beat' if better else 'did not clearly beat'} the "
        "defaults."
    )


def _scores(comparison: "Comparison") -> Table:
    header = ["Variant", "Score", "95% interval", "Steps", "Solved", "Failed"]
    rows = [
        [
            variant.label,
            *(_cells(variant.score, len(variant.finished)) if variant.score else ["-", "-"]),
            f"{variant.steps.value:,.0f}" if variant.steps else "-",
            f"{variant.solved:,}",
            f"{variant.failed:,}",
        ]
        for variant in comparison.variants
    ]
    if not comparison.open_ended:  # only such runs ask whether they have solved the task
        for row in (header, *rows):
            del row[4]
    return Table(header, rows, tuple(range(1, len(header))))


def _differences(comparison: "Comparison") -> Table:
    """Where the pairs are many, the best against each other. The CSV file has them all."""
    count = len(comparison.ranked)
    few = count * (count - 1) // 2 <= _MOST_PAIRS
    rows = []
    for each in comparison.differences:
        first, second = each.first, each.second
        if few or first is comparison.ranked[0]:
            cells = _cells(each.estimate, min(len(first.finished), len(second.finished)))
            verdict = each.verdict + ", failures aside" * bool(first.failed or second.failed)
            rows.append([first.label, second.label, each.measure, *cells, verdict])
    return Table(
        ["Variant", "Against", "In", "Difference", "95% interval", "Verdict"], rows, (3, 4)
    )


def _cells(estimate: Estimate, seeds: int) -> list[str]:
    interval = f"{number(estimate.low)} to {number(estimate.high)}"
    return [number(estimate.value), interval if seeds > 1 else "-"]


def _trials(trials: list[dict[str, Any]], counted_by: str) -> Table:
    rows = [
        [
            str(row[counted_by.lower()]),
            row["variant"] if "variant" in row else label(row["settings"]),
            number(row["mean_return"]) if "mean_return" in row else "-",
            f"{row['steps']:,}" if "steps" in row else "-",
            row.get("stopped") or row["status"],
        ]
        for row in trials
    ]
    return Table([counted_by, "Settings", "Score", "Steps", "Outcome"], rows, (2, 3))


def _failures(comparison: "Comparison", search: Search) -> list[dict[str, Any]]:
    return [row for row in [*comparison.trials, *(search or [])] if row["status"] == "failed"]


def _warning(failures: list[dict[str, Any]]) -> str:
    return f"{len(failures):,} failed, which the scores leave out:"


def _aligned(table: Table) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if i in table.numeric else str.ljust for i in range(len(widths))]
    return "\n".join(
        "  ".join(map(lambda pad, *both: pad(*both), pads, row, widths)).rstrip() for row in rows
    )


def _chart(comparison: "Comparison", name: str) -> Chart | None:
    best = comparison.ranked[:COLOURS]
    lines = [line for each in comparison.variants if each in best and (line := _line(each, name))]
    if not lines:
        return None
    note = "The interquartile mean over seeds, in a band that holds the middle half of them."
    note += " A run that has ended keeps its last value." * comparison.open_ended
    note += f" These are the best {COLOURS} variants." * (len(comparison.ranked) > COLOURS)
    # A table learns most of what it will in its first thousandth.
    tabular = all(variant.settings["algo"] == "q" for variant in best)
    return Chart(*_CURVES[name], lines, note=note, log_x=tabular)


def _line(variant: "Variant", name: str) -> Line | None:
    curves = [np.array(each.curves[name]).T for each in variant.finished if each.curves[name]]
    if not curves:
        return None
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    values = np.array([np.interp(steps, *curve) for curve in curves]).T
    with np.errstate(invalid="ignore"):  # a policy that never ends may be worth minus infinity
        low, high = np.percentile(values, [25, 75], axis=1)
        return Line(variant.label, steps, interquartile_mean(values), low, high)
