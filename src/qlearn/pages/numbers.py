"""Numbers as people read them."""


def number(value: float, precision: int = 4) -> str:
    """At least that many significant figures, and no exponent for everyday sizes: 12,346 or 0.5."""
    if 10 ** (precision - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{precision}g}"  # adding zero drops the sign of -0


def short(value: float, precision: int = 4) -> str:
    """For an axis or a narrow cell: 250k or 1.5M."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e15:
            return number(value / size, precision) + suffix
    return number(value, precision)
