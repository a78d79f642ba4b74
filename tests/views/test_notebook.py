"""The tutorial's notebook, run in a real kernel."""

import json
import subprocess
import sys
from pathlib import Path

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tutorial.ipynb"


def test_it_runs_with_its_progress_bars_and_plots(tmp_path):
    command = [sys.executable, "-m", "nbconvert", "--to", "notebook", "--execute", "--stdout"]
    done = subprocess.run([*command, NOTEBOOK], capture_output=True, timeout=600, cwd=tmp_path)
    assert done.returncode == 0, done.stderr.decode()
    cells = [cell["outputs"] for cell in json.loads(done.stdout)["cells"] if "outputs" in cell]

    def shown(outputs, kind):
        return ["".join(each["data"][kind]) for each in outputs if kind in each.get("data", {})]

    maze, explained, detour, _, cliff, pong, _ = cells
    assert "Learning curve" in shown(maze, "text/html")[-1]
    assert "New value" in shown(explained, "text/plain")[-1]
    assert all(len(shown(outputs, "image/png")) == 1 for outputs in (detour, cliff, pong))
    assert len(cliff) == 1  # twenty quiet runs leave nothing but their figure
    assert sum("<progress" in html for html in shown(pong, "text/html")) == 1
    assert "Warning" not in "".join(
        line for cell in cells for each in cell for line in each.get("text", [])
    )
