"""Check the lower bounds in pyproject.toml: `python benchmarks/lowest.py`.

It installs the lowest declared version of every dependency, and of the extras below, in one new
environment. There it trains a table and a network, and uses each extra once.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("atari", "box2d", "onnx", "ray", "render", "tensorboard", "tune")
COMMANDS = (
    "train maze --out table --tensorboard",
    "report table",
    "train CartPole-v1 --steps 5000 --out network",
    "report network",
    "export network network.onnx",
    "record table log.csv --epsilon 0.3",
    "train log.csv --algo q --episode episode --time step --action action --reward reward",
    "tune FrozenLake-v1 --steps 2000 --trials 2 --seeds 1 --workers 1",
)
IMPORTS = """
import qlearn, ray
from qlearn.views import plots
plots.values(qlearn.load("table")).savefig("values.png")
for task in ("ALE/Pong-v5", "LunarLander-v3"):
    print(qlearn.DQN(task, replay_size=2000).evaluate(1, max_steps=10))
"""


def lowest_requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    return [re.sub(">=", "==", line, count=1) for line in project["dependencies"] + extras]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "venv"), with_pip=True)
        python = Path(folder, "venv", "Scripts" if sys.platform == "win32" else "bin", "python")

        def run(*arguments: str | Path) -> None:
            subprocess.run([python, *arguments], cwd=folder, check=True)

        run("-m", "pip", "install", "--quiet", "--no-compile", ROOT, *lowest_requirements())
        for command in COMMANDS:
            print(f"\n$ qlearn {command}", flush=True)
            run("-m", "qlearn", *command.split())
        run("-c", IMPORTS)
    print("\nThe lowest versions work.")


if __name__ == "__main__":
    main()
