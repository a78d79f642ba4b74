"""A tree of rules as sentences, and as SQL."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from qlearn.logs.reading.columns import Column, Label
from qlearn.logs.rules.tree import Branch, Path, Split, Tree


def condition(path: Path, columns: Sequence[Column], missing: Collection[int]) -> str:
    """With one clause for each column. Those in `missing` lack a value on some rows."""
    clauses = []
    for i in dict.fromkeys(split.column for split, _ in path):
        sides = [(split, holds) for split, holds in path if split.column == i]
        words = (
            _levels(columns[i], sides)
            if columns[i].kind == "category"
            else _range(columns[i], sides, i in missing)
        )
        clauses.append(f"{columns[i].name} is {words}")
    return " and ".join(clauses)


def _levels(column: Column, sides: Sequence[tuple[Split, bool]]) -> str:
    names = [word or "missing" for word in column.categories]
    inside = [
        all((i in split.levels) == holds for split, holds in sides) for i in range(len(names))
    ]
    # A category that the log never had goes with all the others.
    is_open = not any(holds for _, holds in sides)
    listed = [name for name, within in zip(names, inside, strict=True) if within != is_open]
    return (
        ("neither " + " nor ".join(listed) if len(listed) > 1 else f"not {listed[0]}")
        if is_open
        else " or ".join(listed)
    )


def _range(column: Column, sides: Sequence[tuple[Split, bool]], may_be_missing: bool) -> str:
    if any(holds and split.below is None for split, holds in sides):
        return "missing"
    lows, highs = (
        [s.below for s, holds in sides if holds == side and s.below is not None]
        for side in (False, True)
    )
    words = [f"at least {_shown(column, max(lows))}"] if lows else []
    words += [f"under {_shown(column, min(highs))}"] if highs else []
    if column.kind == "flag" and words:
        words = ["false" if highs else "true"]
    or_missing = may_be_missing and not highs and all(split.below is not None for split, _ in sides)
    return (" but ".join(words) or "known") + " (or missing)" * or_missing


def _shown(column: Column, threshold: float) -> str:
    if column.kind == "date":
        moment = np.datetime64(math.ceil(threshold * 86_400), "s")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{threshold:.9g}"


def sql(tree: Tree, columns: Sequence[Column], actions: Sequence[Label], indent: str = "") -> str:
    """A CASE expression, in which NULL takes the same branch as a missing value does in `act`."""
    lines = []
    while isinstance(tree, Branch):
        then = sql(tree.yes, columns, actions, indent + "  ")
        lines.append(f"  WHEN {_test(tree.split, columns[tree.split.column])} THEN {then}")
        tree = tree.no
    last = _literal(actions[tree])
    return f"\n{indent}".join(["CASE", *lines, f"  ELSE {last}", "END"]) if lines else last


def _test(split: Split, column: Column) -> str:
    name = '"' + column.name.replace('"', '""') + '"'
    text = f"CAST({name} AS TEXT)"
    if column.kind == "category":
        words = [column.categories[i] for i in split.levels]
        # SQLite lowers only the letters of ASCII, so a word may come out in either of two ways.
        forms = (form for word in words for form in (word.lower(), word.encode().lower().decode()))
        text = f"coalesce({text}, '')" if "" in words else text
        return f"lower(trim({text})) IN ({', '.join(map(_literal, dict.fromkeys(forms)))})"
    if split.below is None:
        return f"{name} IS NULL"
    if column.kind == "flag":
        return f"lower({text}) IN ('false', 'f', 'no', 'n', '0', '0.0')"
    threshold = _shown(column, split.below)
    return f"{text} < '{threshold}'" if column.kind == "date" else f"{name} < {threshold}"


def _literal(label: Label) -> str:
    return "'" + label.replace("'", "''") + "'" if isinstance(label, str) else str(label).upper()
