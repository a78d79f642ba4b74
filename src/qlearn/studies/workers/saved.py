"""A run folder as bytes, for workers that share no disk with the study."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from qlearn import files
from qlearn.agent.agent import Agent
from qlearn.agent.runs import run


class SavedRun(NamedTuple):
    contents: dict[str, bytes]

    @classmethod
    def read(cls, folder: Path, leave_out: str = "") -> "SavedRun":
        names = [name for name in run.FILES if name != leave_out and (folder / name).exists()]
        return cls({name: (folder / name).read_bytes() for name in names})

    @classmethod
    def of(cls, source: object) -> "SavedRun | None":
        """What acting needs of an agent or a run folder. None for anything else."""
        if isinstance(source, Agent):
            with tempfile.TemporaryDirectory() as folder:
                source.save(Path(folder, "run"))
                return cls.of(Path(folder, "run"))
        if isinstance(source, str | os.PathLike) and source != "random":
            run.RunFolder(source).read()  # which says what is wrong with it, if anything is
            return cls.read(Path(source).expanduser(), leave_out=run.CHECKPOINT)
        return None

    def write(self, folder: Path) -> None:
        for name in run.FILES:
            if name in self.contents:
                files.write(folder / name, self.contents[name])
