"""Rows of figures beside their targets, and the Markdown that shows them."""

import math
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from harness.sides import PeerEnvironment

RATE = "steps/s"


@dataclass(frozen=True)
class Row:
    """qlearn's figure, the figures that it is compared with, and the target.

    The target bounds the ratio, or qlearn's own figure where there is nothing to compare it with.
    """

    label: str
    unit: str
    ours: float
    others: Mapping[str, float]
    ratio: float | None
    target: float
    at_most: bool

    @property
    def held(self) -> bool:
        score = self.ours if self.ratio is None else self.ratio
        return score <= self.target if self.at_most else score >= self.target


def speedup(label: str, unit: str, ours: float, others: Mapping[str, float], least: float) -> Row:
    """qlearn must be `least` times as fast as the fastest other. Figures are rates or times."""
    ratio = ours / max(others.values()) if unit == RATE else min(others.values()) / ours
    return Row(label, unit, ours, others, ratio, least, at_most=False)


def cost(label: str, unit: str, ours: float, others: Mapping[str, float], most: float) -> Row:
    """qlearn may take `most` times as long as the fastest other."""
    return Row(label, unit, ours, others, ours / min(others.values()), most, at_most=True)


def limit(label: str, unit: str, ours: float, most: float) -> Row:
    """qlearn's own figure may be `most`."""
    return Row(label, unit, ours, {}, None, most, at_most=True)


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if math.isinf(value):
        return "never"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}{unit}" if rounded >= 100 else f"{rounded:g}{unit}"


def table(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.others))
    header = ["Measure", "qlearn", *names, "Ratio", "Target", "Result"]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        unit = f" {row.unit}"
        sides = [figure(value, unit) for value in (row.ours, *map(row.others.get, names))]
        bound = figure(row.target, unit if row.ratio is None else "x")
        target = f"at most {bound}" if row.at_most else f"at least {bound}"
        result = "held" if row.held else "MISSED"
        lines.append([row.label, *sides, figure(row.ratio, "x"), target, result])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def section(name: str, caption: str, rows: Sequence[Row], failure: Exception | None) -> str:
    parts = [f"## {name}", caption.strip()]
    if rows:
        parts.append(table(rows))
    if failure is not None:
        parts.append(f"**FAILED**: {type(failure).__name__}: {failure}")
    return "\n\n".join(parts) + "\n"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def version(package: str) -> str:
    try:
        return f"{package}=={metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def setting(peers: Iterable[PeerEnvironment], seconds: float) -> str:
    """The versions and the hardware that the figures came from."""
    ours = map(version, ("qlearn", "ale-py", "gymnasium", "jax", "numba"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    lines = [
        f"qlearn: {', '.join(ours)}",
        *(f"{peer.name}: {', '.join(peer.pins)}" for peer in peers),
        f"Python {platform.python_version()} on {platform.system()}",
        f"{processor()}, {cores} cores, {memory:.0f} GB; the run took {seconds:.0f} s",
    ]
    return "## Versions and hardware\n\n" + "\n".join(f"- {line}" for line in lines)
