"""The user's own code that a learner is given. A run records its names, and never the code."""

from collections.abc import Mapping

from qlearn.errors import QlearnError

TABLE_RULES = ("target", "exploration")
NETWORK_RULES = ("encoder", "target", "loss", "exploration", "optimizer")

Rules = dict[str, object]


def split(keywords: Mapping[str, object]) -> tuple[Rules, dict[str, object]]:
    """The rules among some keywords, and the settings. A word for `exploration` is a setting."""
    given = {name: value for name, value in keywords.items() if value is not None}
    rules = {
        name: value
        for name, value in given.items()
        if name in NETWORK_RULES and not (name == "exploration" and isinstance(value, str))
    }
    return rules, {name: value for name, value in given.items() if name not in rules}


def name_of(rule: object) -> str:
    rule = getattr(rule, "func", rule)  # of a functools.partial
    return str(getattr(rule, "__name__", type(rule).__name__))


def require_recorded(rules: Rules, recorded: Mapping[str, str]) -> None:
    """Refuse a rule that a saved run didn't learn with."""
    for keyword, rule in rules.items():
        if keyword not in recorded:
            raise QlearnError(
                f"This run has no {keyword} of its own. Leave that out, or begin a new run with "
                "start_from."
            )
        if name_of(rule) != recorded[keyword]:
            raise QlearnError(
                f"This run's {keyword} is {recorded[keyword]}, not {name_of(rule)}. Give that one."
            )


def require_named(rules: Rules, recorded: Mapping[str, str]) -> None:
    for keyword, name in recorded.items():
        if keyword not in rules:
            raise QlearnError(
                f"This run has its own {keyword}, {name}, and a run never loads code. Name it "
                f"again with --{keyword} (or {keyword}= in Python)."
            )
