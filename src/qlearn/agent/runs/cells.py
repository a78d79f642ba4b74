"""Users' text in a CSV file."""

import re


def inert(value: object) -> object:
    """A cell that no spreadsheet takes for a formula."""
    if not isinstance(value, str) or re.fullmatch(r"-\d+", value):
        return value
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
