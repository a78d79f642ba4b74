"""The command export."""

import argparse
from typing import cast

from qlearn.cli import parsing
from qlearn.cli.output import Output


def add_commands(commands: parsing.Commands) -> None:
    exporting = parsing.command(commands, "export", export)
    parsing.add_run(exporting)
    exporting.add_argument("file", help="NAME.onnx, or NAME.csv for a table.")


def export(given: argparse.Namespace, output: Output) -> None:
    """Write a run's policy as an ONNX model, or its table as CSV."""
    from qlearn.export import write

    contents = write(parsing.open_run(given), given.file)
    lines = [("Wrote", given.file)]
    if "rows" in contents:
        lines.append(("States", f"{contents['rows']:,}"))
    for label, side in {"Input": "inputs", "Output": "outputs"}.items():
        for name, value in cast(dict, contents.get(side, {})).items():
            shape, note = ", ".join(map(str, value["shape"])), ", optional" * value["optional"]
            lines.append((label, f"{name}: {value['type']} [{shape}]{note}"))
    output.result({"run": given.run, "file": given.file} | contents, lines)
