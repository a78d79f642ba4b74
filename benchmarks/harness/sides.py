"""The sides of the comparison, and the virtual environments that the peers run in."""

import json
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness.processes import BENCHMARKS, Finished, run


@dataclass
class PeerEnvironment:
    """A virtual environment with the pins of `peers/<name>.txt`, built when first needed."""

    name: str
    used: bool = False

    @property
    def requirements(self) -> Path:
        return BENCHMARKS / "peers" / f"{self.name}.txt"

    @property
    def pins(self) -> list[str]:
        lines = self.requirements.read_text().splitlines()
        return [line for line in lines if line and not line.startswith("#")]

    def python(self) -> Path:
        folder = BENCHMARKS / ".venvs" / self.name
        python, stamp = folder / "bin" / "python", folder / "installed.txt"
        wanted = "\n".join([sys.version, *self.pins])
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"Installing {', '.join(self.pins)}...", file=sys.stderr)
            run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder)
            if uv := shutil.which("uv"):
                # Without bytecode, a peer's first command would be timed while it compiles some.
                install = [uv, "pip", "install", "--compile-bytecode", "--python", str(python)]
            else:
                run(python, "-m", "ensurepip")
                install = [str(python), "-m", "pip", "install"]
            run(*install, "-r", self.requirements)
            stamp.write_text(wanted)
        self.used = True
        return python


@dataclass(frozen=True)
class Side:
    """A module that serves measurements, each in a new process."""

    module: str
    environment: PeerEnvironment | None = None

    def run(
        self, function: str, variables: Mapping[str, str] | None = None, **arguments: object
    ) -> Finished:
        python = self.environment.python() if self.environment else sys.executable
        text = json.dumps(arguments, default=asdict)
        return run(python, "-m", self.module, function, text, variables=variables)

    def call(self, function: str, **arguments: Any) -> Any:
        return self.run(function, **arguments).result


PEERS = _bettermdptools, _baselines, _rejax = [
    PeerEnvironment(name) for name in ("bettermdptools", "baselines", "rejax")
]
QLEARN = Side("harness.ours")
BETTERMDPTOOLS = Side("peers.bettermdptools", _bettermdptools)
SB3 = Side("peers.sb3", _baselines)
SBX = Side("peers.sbx", _baselines)
REJAX = Side("peers.rejax", _rejax)


def qlearn_command(*arguments: object, out: Path | None = None, **options: Any) -> Finished:
    """Run a whole `qlearn` command. What it saves is thrown away, unless `out` is given."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--json", "--out", out or Path(folder, "out"))
        return run(sys.executable, "-m", "qlearn", *arguments, *flags, **options)


def compile_cache(folder: Path | str) -> dict[str, str]:
    """The environment variable that makes JAX keep its compiled code in `folder`."""
    return {"JAX_COMPILATION_CACHE_DIR": str(folder)}
