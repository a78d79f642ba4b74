"""The study's folder. docs/studies.md describes it."""

import csv
import dataclasses
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qlearn.agent.arrays import reading
from qlearn.agent.runs.cells import inert
from qlearn.agent.runs.locking import LOCK, Folder
from qlearn.agent.runs.run import new_folder
from qlearn.errors import QlearnError
from qlearn.files import PARTIAL, write
from qlearn.studies.subject import UNKNOWN
from qlearn.studies.trial import Outcome, Trial
from qlearn.studies.variants import Keywords

DESCRIPTION, REPORT, ERROR = "study.json", "report.html", "error.txt"


class StudyFolder(Folder):
    def __init__(self, path: str | os.PathLike, description: Keywords) -> None:
        super().__init__(path)
        self._description = json.loads(json.dumps(description))

    @classmethod
    def under_runs(cls, description: Keywords) -> "StudyFolder":
        """The folder where this same study was left unfinished, or else a new one."""
        for file in sorted(Path("runs").glob(f"*/{DESCRIPTION}")):
            found = cls(file.parent, description)
            with suppress(QlearnError):
                if not (file.parent / REPORT).exists() and not found._differences():
                    return found
        name = Path(str(description["name"]).rpartition(":")[2]).stem
        return cls(new_folder(f"{description['command']}-{name}"), description)

    @property
    def unknown(self) -> list[str]:
        """The parts that have no fingerprint, and so never count as the same again."""
        lists = {k: v for k, v in self._description.items() if isinstance(v, list)}
        return [name for name, prints in lists.items() if any(UNKNOWN in each for each in prints)]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Claim a new or empty folder, or one that holds this same study."""
        with self._locked(self._require_ours):
            write(self.path / DESCRIPTION, json.dumps(self._description, indent=2).encode())
            yield

    def outcome(self, trial: Trial) -> Outcome | None:
        """That of a finished trial. One that failed has none, and so is tried again."""
        file = self._result(trial)
        if not file.exists():
            return None
        with reading(file):
            return Outcome(**json.loads(file.read_bytes()))

    def record(self, trial: Trial, outcome: Outcome) -> None:
        error = self.path / trial.name / ERROR
        if outcome.error:
            write(error, outcome.error.encode(errors="replace"))
        else:
            write(self._result(trial), json.dumps(dataclasses.asdict(outcome)).encode())
            error.unlink(missing_ok=True)

    def write_csv(self, name: str, rows: list[Keywords]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list({column: None for row in rows for column in row}))
        writer.writeheader()
        writer.writerows({column: inert(value) for column, value in row.items()} for row in rows)
        write(self.path / name, text.getvalue().encode(errors="replace"))

    def _result(self, trial: Trial) -> Path:
        return self.path / trial.name / ("paused.json" if trial.until else "result.json")

    def _differences(self) -> list[str]:
        with reading(self.shown / DESCRIPTION):
            saved = dict(json.loads((self.path / DESCRIPTION).read_bytes()))
        ours = self._description
        return [key for key in ours | saved if saved.get(key) != ours.get(key)]

    def _require_ours(self) -> None:
        if not (self.path / DESCRIPTION).exists():
            names = os.listdir(self.path) if self.path.exists() else []
            if any(name != LOCK and not name.endswith(PARTIAL) for name in names):
                raise QlearnError(f"{self.shown} holds other files. Name a new or empty folder.")
        elif self.unknown:
            raise QlearnError(
                f"{self.shown} holds a study, and its {' and '.join(self.unknown)} can't be shown "
                "to be the same as this one's. Name a new or empty folder."
            )
        elif differences := self._differences():
            raise QlearnError(
                f"{self.shown} holds a different study: it differs in {', '.join(differences)}. "
                "Name a new or empty folder, or give that study's command again."
            )
