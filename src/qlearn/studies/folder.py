"""The study's folder. docs/studies.md describes it."""

import csv
import dataclasses
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from qlearn.agent.arrays import reading
from qlearn.agent.cells import inert
from qlearn.agent.locking import LOCK, Folder
from qlearn.agent.run import new_folder
from qlearn.errors import QlearnError
from qlearn.studies.trial import Outcome, Trial

DESCRIPTION, REPORT, ERROR = "study.json", "report.html", "error.txt"


class StudyFolder(Folder):
    def __init__(self, path: str | os.PathLike, description: dict[str, Any]) -> None:
        super().__init__(path)
        self._description = json.loads(json.dumps(description))

    @classmethod
    def under_runs(cls, description: dict[str, Any], resume: bool) -> "StudyFolder":
        """A new folder, or with `resume` the one where this same study was left unfinished."""
        name = description["task"]["name"].rpartition(":")[2]
        for file in sorted(Path("runs").glob(f"*/{DESCRIPTION}")) if resume else []:
            found = cls(file.parent, description)
            with suppress(QlearnError):
                if not (file.parent / REPORT).exists() and not found._differences():
                    return found
        return cls(new_folder(f"{description['command']}-{Path(name).stem}"), description)

    @contextmanager
    def held(self) -> Iterator[None]:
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

    def write_csv(self, name: str, rows: list[dict[str, Any]]) -> None:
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
        return [key for key, value in self._description.items() if saved.get(key) != value]

    def _require_ours(self) -> None:
        if (self.path / DESCRIPTION).exists():
            if differences := self._differences():
                raise QlearnError(
                    f"{self.shown} holds a different study: it differs in {', '.join(differences)}"
                    ". Name a new or empty folder, or give that study's command again."
                )
        elif self.path.exists() and set(os.listdir(self.path)) - {LOCK, f".{DESCRIPTION}"}:
            raise QlearnError(f"{self.shown} holds other files. Name a new or empty folder.")


def write(file: Path, contents: bytes) -> None:
    """The file is whole or as it was, wherever this stops."""
    staged = file.with_name(f".{file.name}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(contents)
        staged.replace(file)
    except OSError as error:
        raise QlearnError(
            f"Can't write {file}: {error.strerror}. Free some space; the study then resumes."
        ) from None
