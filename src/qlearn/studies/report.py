"""A study's results as a page and as CSV files. Their paths lead from the study's folder."""

import dataclasses
import math
from pathlib import Path

from qlearn import files
from qlearn.pages.charts import COLOURS, Chart, floor_under
from qlearn.pages.numbers import number
from qlearn.pages.parts import Table
from qlearn.studies import statistics, variants
from qlearn.studies.comparison import Comparison, Row, failures
from qlearn.studies.folder import REPORT, StudyFolder
from qlearn.studies.trial import CURVES


def write(
    folder: StudyFolder, comparison: Comparison, search: list[Row], searched: str = ""
) -> None:
    """`search` has the trials that came before, in tuning, and `searched` sums them up."""
    from qlearn.pages.page import render

    comparison = dataclasses.replace(comparison, folder=Path())
    sheets = {
        "trials": comparison.trials,
        "variants": [each.as_json() for each in comparison.variants],
        "differences": [each.as_json() for each in comparison.differences],
        "search": search,
    }
    for name, rows in sheets.items():
        if rows:
            folder.write_csv(f"{name}.csv", [_cells(row) for row in rows])
    page = render(
        __package__,
        "study.html",
        title=f"{'Tuning' if search else 'Comparison'} on {comparison.task}",
        comparison=comparison,
        charts=[chart for name in CURVES if (chart := _chart(comparison, name))],
        failures=failures(comparison.trials + search),
        searched=searched,
        search=_trials(search, "trial"),
        trials=_trials(comparison.trials, "seed"),
    )
    files.write(folder.path / REPORT, page.encode(errors="replace"))


def _cells(row: Row) -> Row:
    """A row of JSON as one of a spreadsheet, with a column for each setting."""
    cells: Row = {}
    for name, value in row.items():
        if name == "interval":
            cells["low"], cells["high"] = value if isinstance(value, list) else (None, None)
        elif isinstance(value, dict):
            cells |= {key: variants.text(key, each) for key, each in value.items()}
        else:
            cells[name] = value
    return cells


def _trials(trials: list[Row], counted_by: str) -> Table:
    def figure(value: object) -> str:
        return number(value) if isinstance(value, int | float) else "-"

    rows = [
        [
            str(row[counted_by]),
            str(row["variant"]),
            figure(row.get("mean_return")),
            figure(row.get("steps")),
            str(row.get("stopped") or row["status"]),
        ]
        for row in trials
    ]
    return Table([counted_by.capitalize(), "Settings", "Score", "Steps", "Outcome"], rows, (2, 3))


def _chart(comparison: Comparison, name: str) -> Chart | None:
    shown = [each for each in comparison.variants if each in comparison.ranked[:COLOURS]]
    lines, missing = [], [each.label for each in comparison.variants if not each.finished]
    for colour, variant in enumerate(shown):  # so that each has one colour in every chart
        if curves := [each.curves[name] for each in variant.finished if each.curves[name]]:
            line = statistics.by_step(variant.label, curves)
            lines.append(dataclasses.replace(line, colour=colour))
        else:
            missing.append(variant.label)
    if not lines:
        return None
    floor = floor_under(lines, [max(line.y) for line in lines])
    note = "The interquartile mean over seeds, in a band that holds the middle half of them."
    note += " A band is cut off far from the lines."
    note += " A run that has ended keeps its last value." * comparison.open_ended
    note += f" Anything lower is drawn at {number(floor)}." * (floor > -math.inf)
    note += f" These are the best {COLOURS} variants." * (len(comparison.ranked) > COLOURS)
    note += f" This wasn't measured for {'; '.join(missing)}." * bool(missing)
    title, label = CURVES[name]
    if name == "train_return" and any("wins_first" in row for row in comparison.trials):
        title, label = "Self-play", "Mean return of the first player"
    # A table learns most of what it will in its first thousandth.
    tabular = all(trial.tabular for variant in shown for trial, _ in variant.trials)
    return Chart(title, label, lines, note=note, log_x=tabular, floor=floor)
