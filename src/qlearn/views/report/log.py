"""A run on a log, as lines for a terminal and as its part of the report."""

from typing import NamedTuple

from markupsafe import Markup

from qlearn.agent.agent import AnyAgent
from qlearn.logs.judging.verdict import Estimate
from qlearn.logs.summary import LogSummary
from qlearn.pages import page
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding, Stat, Table

_MOST_ACTIONS, _MOST_COLUMNS = 40, 15  # that are listed


class Section(NamedTuple):
    stats: list[Stat]
    findings: list[Finding]
    html: Markup


def estimate_lines(found: Estimate) -> list[tuple[str, str]]:
    return [
        ("Estimate", f"{number(found.mean)} ({_basis(found)})"),
        ("Logged", number(found.logged)),
        ("Verdict", found.explanation),
    ]


def result_lines(summary: LogSummary) -> list[tuple[str, str]]:
    record, findings = summary.record, summary.findings
    inputs = ", ".join(column.name for column in record.encoding.columns) or "none"
    return [
        ("Log", f"{record.sketch.rows:,} rows in {record.episodes:,} episodes"),
        ("Inputs", inputs if len(inputs) < 200 else f"{len(record.encoding.columns):,} columns"),
        *estimate_lines(findings.estimate),
        ("Departs", f"from the logged action on {findings.departs:.0%} of rows"),
        *(("Warning", text) for text in record.warnings),
        *(("Note", text) for text in record.notes),
    ]


def section(agent: AnyAgent) -> Section:
    summary = LogSummary.of(agent)
    record, findings, found = summary.record, summary.findings, summary.findings.estimate
    stats = [
        Stat("Estimated return", number(found.mean), _basis(found)),
        Stat(
            "Logged return",
            number(found.logged),
            f"{record.episodes:,} episodes, {record.sketch.rows:,} rows",
        ),
        Stat("Departs from the log", f"{findings.departs:.0%}", "of rows get another action"),
    ]
    actions = sorted(findings.actions, key=lambda each: -each.recommended)[:_MOST_ACTIONS]
    evidence = Table(
        [
            "Action",
            "Logged rows",
            "Logged",
            "Recommended",
            "Rows with both",
            "Most often changed to",
        ],
        [
            [
                a.label,
                f"{a.rows:,}",
                f"{a.rows / record.sketch.rows:.1%}",
                f"{a.recommended:.1%}",
                f"{a.agreed:,}",
                a.instead or "",
            ]
            for a in findings.actions
            if a in actions
        ],
        numeric=(1, 2, 3, 4),
    )
    departures = Table(
        ["Column", "Where", "Share of rows", "Departs on", "Commonest change"],
        [
            [
                d.column,
                d.where,
                f"{d.share:.0%}",
                f"{d.departs:.0%}",
                f"{d.logged} → {d.recommended}",
            ]
            for d in findings.departures
        ],
        numeric=(2, 3),
    )
    html = page.render(
        __package__,
        "log.html",
        estimate=found,
        evidence=evidence,
        more_actions=len(findings.actions) - len(actions),
        departures=departures,
        importance=list(findings.importance.items())[:_MOST_COLUMNS],
        more_columns=max(0, len(findings.importance) - _MOST_COLUMNS),
        notes=record.notes,
    )
    warnings = [Finding("Check this column.", text) for text in record.warnings]
    return Section(stats, warnings, Markup(html))


def _basis(found: Estimate) -> str:
    low, high = map(number, found.interval)
    horizon = f", up to {found.horizon:,} steps" * (found.horizon > 1)
    return f"95% interval {low} to {high}{horizon}{', cross-fitted' * found.cross_fitted}"
