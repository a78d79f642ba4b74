"""A run on a log, as lines for a terminal and as its part of the report."""

from typing import NamedTuple, cast

from markupsafe import Markup

from qlearn.agent.agent import AnyAgent
from qlearn.logs.judging.verdict import CANT_TELL, Estimate
from qlearn.logs.rules.simplify import Summary
from qlearn.logs.summary import LogSummary
from qlearn.pages import page
from qlearn.pages.numbers import number
from qlearn.pages.parts import Finding, Stat, Table

_MOST_ACTIONS, _MOST_COLUMNS, _MOST_LINES = 40, 15, 8  # that are listed


class Section(NamedTuple):
    stats: list[Stat]
    findings: list[Finding]
    html: Markup


def estimate_lines(found: Estimate) -> list[tuple[str, str]]:
    return [
        ("Estimate", f"{number(found.mean)} ({_basis(found)})"),
        ("Logged", number(found.logged)),
        ("Verdict", found.explanation),
        *[("", found.sensitivity or "")] * bool(found.sensitivity),
    ]


def rule_lines(rules: Summary) -> list[tuple[str, str]]:
    return [
        *(("" if i else "Rules", str(rule)) for i, rule in enumerate(rules.leaves)),
        ("Agreement", f"with the policy on {rules.agreement:.0%} of rows"),
        ("The rules", str(rules.estimate)),
        ("The policy", str(rules.full_estimate)),
    ]


def result_lines(summary: LogSummary) -> list[tuple[str, str]]:
    record, findings = summary.record, summary.findings
    read = [record.encoding.columns[i].name for i in record.encoding.read]
    fixed = [f"always {label}: {_gain(each)}" for label, each in findings.fixed[:_MOST_LINES]]
    rules = rule_lines(findings.rules)[:-2] if findings.rules else []
    return [
        ("Log", f"{record.sketch.rows:,} rows in {record.episodes:,} episodes"),
        ("Inputs", f"{len(read):,} columns" if len(read) > 15 else ", ".join(read) or "none"),
        *estimate_lines(findings.estimate),
        *(("" if i else "Gain of", text) for i, text in enumerate(fixed)),
        *(rules[:-1] if findings.rules and findings.rules.agreement == 1 else rules),
        *(("Budget", text) for text in _budgets(summary)),
        ("Departs", f"from the logged action on {findings.departs:.0%} of rows"),
        *(("Warning", text) for text in record.warnings),
        *(("Note", text) for text in record.notes),
    ]


def section(agent: AnyAgent) -> Section:
    summary = LogSummary.of(agent)
    record, findings, found = summary.record, summary.findings, summary.findings.estimate
    low, high = (number(each, 3) for each in found.gain_interval)
    gain = "unknown" if found.verdict == CANT_TELL else number(found.gain, 3)
    stats = [
        Stat(f"Gain in {found.units}", gain, f"likely between {low} and {high}"),
        Stat("With the new policy", number(found.mean), _basis(found)),
        Stat(
            "As things were",
            number(found.logged),
            f"{record.episodes:,} episodes, {record.sketch.rows:,} rows",
        ),
    ]
    compared = [("The new policy", found)]
    if findings.rules and findings.rules.agreement < 1:
        compared.append(("The rules below", cast(Estimate, findings.rules.estimate)))
    compared += [(f"Always {label}", each) for label, each in findings.fixed]
    choices = Table(
        ["Policy", "Gain", "Verdict"],
        [[name, _gain(each), each.verdict] for name, each in compared],
    )
    rules = Table(
        ["Where", "Choose", "Gain on each", "Rows"],
        [
            [
                rule.condition or "everywhere",
                str(rule.action),
                ""
                if rule.gain is None
                else f"{number(rule.gain, 3)} ± {number(rule.margin or 0, 2)}",
                f"{rule.rows:,} ({rule.share:.0%})",
            ]
            for rule in (findings.rules.leaves if findings.rules else ())
        ],
        numeric=(2, 3),
    )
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
    html = page.render(
        __package__,
        "log.html",
        estimate=found,
        evidence=evidence,
        more_actions=len(findings.actions) - len(actions),
        findings=findings,
        choices=choices,
        rules=rules,
        budgets=_budgets(summary),
        importance=list(findings.importance.items())[:_MOST_COLUMNS],
        more_columns=max(0, len(findings.importance) - _MOST_COLUMNS),
        notes=record.notes,
    )
    warnings = [Finding("Check the log.", text) for text in record.warnings]
    return Section(stats, warnings, Markup(html))


def _gain(found: Estimate) -> str:
    if found.verdict == CANT_TELL:
        return "unknown"
    return "{} ({} to {})".format(*(number(x, 3) for x in (found.gain, *found.gain_interval)))


def _budgets(summary: LogSummary) -> list[str]:
    return [
        f"{action.label} is chosen on {action.recommended:.1%} of rows, of at most {share:.1%}."
        for action, share in zip(summary.findings.actions, summary.record.shares, strict=False)
        if share < 1
    ]


def _basis(found: Estimate) -> str:
    low, high = map(number, found.interval)
    horizon = f", up to {found.horizon:,} steps" * (found.horizon > 1)
    return f"95% interval {low} to {high}{horizon}{', cross-fitted' * found.cross_fitted}"
