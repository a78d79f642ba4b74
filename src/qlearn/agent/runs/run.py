"""The run folder. docs/runs.md describes the format."""

import dataclasses
import itertools
import json
import os
import re
import shutil
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from qlearn import files
from qlearn.agent import arrays, metrics
from qlearn.agent.arrays import ArrayFile, Arrays, reading
from qlearn.agent.position import Position
from qlearn.agent.runs.locking import LOCK, Folder
from qlearn.errors import QlearnError

FORMAT = 3
DESCRIPTION = "run.json"
METRICS = "metrics.csv"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SNAPSHOTS = "snapshots.safetensors"
FILES = (METRICS, SNAPSHOTS, CHECKPOINT, POLICY, DESCRIPTION)  # in the order that is safe to write
_POLICY_COPY = "policy"

Json = dict[str, object]


@dataclass(kw_only=True)
class RunDescription:
    """What run.json holds. A key that is added later needs a default."""

    algo: str
    task: Json
    eval_task: Json | None = None
    settings: Json
    given: list[str]  # the settings that the user chose
    recipe: dict[str, list[str]] = field(default_factory=dict)  # each row's origin and reason
    rules: dict[str, str] = field(default_factory=dict)  # the names of the user's own code
    rule_options: dict[str, str] = field(default_factory=dict)  # such as an encoder's activation
    fingerprint: str | None = None  # of the tasks on which the checkpoint's scores were measured
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Mapping[str, object]) -> Self:
        names = {each.name for each in dataclasses.fields(cls)}
        found = cls(**{name: value for name, value in data.items() if name in names})  # type: ignore[arg-type]
        parts = found.task, found.settings, found.recipe, found.rules, found.rule_options
        if not all(isinstance(part, dict) for part in parts):
            raise ValueError("its task, settings and rules must each be an object")
        if not isinstance(found.fingerprint, str | None) or found.fingerprint == "":
            raise ValueError("its fingerprint must be a digest, or null")
        return found


@dataclass(frozen=True)
class Contents:
    description: RunDescription
    position: Position
    metrics: list[metrics.Row]
    snapshots: Mapping[int, np.ndarray]
    policy: Arrays
    checkpoint: Arrays | None  # None before the first step, or if the file was left behind

    def copy(self) -> Self:
        """One that shares no memory with an agent, and reads no file."""
        checkpoint = None if self.checkpoint is None else dict(self.checkpoint)
        return deepcopy(dataclasses.replace(self, policy=dict(self.policy), checkpoint=checkpoint))


@dataclass(frozen=True)
class Stored:
    """A folder's contents in whichever format wrote them."""

    description: Json
    position: Json
    metrics: list[metrics.Row]
    snapshots: Mapping[int, np.ndarray]
    policy: Arrays
    checkpoint: Arrays | None

    def contents(self) -> Contents:
        """These must be of the present format."""
        description = RunDescription.from_json(self.description)
        position = Position(**self.position)  # type: ignore[arg-type]
        return Contents(
            description, position, self.metrics, self.snapshots, self.policy, self.checkpoint
        )


class RunFolder(Folder):
    """One agent's view of a folder. It writes only where it finds nothing, or finds exactly
    what it last read or wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._known: str | None = None

    @property
    def is_new(self) -> bool:
        """Whether this agent has yet to read or write here."""
        return self._known is None

    def held(self) -> AbstractContextManager[None]:
        """Keep other writers out."""
        return self._locked(self._require_ours)

    def write(self, contents: Contents) -> None:
        with self.held():
            try:
                for left in self.path.glob(f".*{files.PARTIAL}"):  # by a save that was killed
                    shutil.rmtree(left) if left.is_dir() else left.unlink()
                self._write_files(contents)
            except OSError as error:
                raise QlearnError(
                    f"Can't save {self.shown} at step {contents.position.steps:,}: "
                    f"{error.strerror or error}. Any earlier checkpoint there is whole; "
                    "free some space, or save elsewhere."
                ) from None
            finally:
                self._known = self._version()

    def _write_files(self, contents: Contents) -> None:
        """All are written before any takes its place. They then do so from the last to the first,
        an order that is safe to stop anywhere in."""
        description = {"format": FORMAT} | dataclasses.asdict(contents.description)
        header = dataclasses.asdict(contents.position) | {"rows": len(contents.metrics)}
        table = metrics.to_csv(contents.metrics)
        with ExitStack() as stack:

            def place(name: str) -> Path:
                return stack.enter_context(files.replacing(self.path / name))

            text = json.dumps({"checksum": _checksum(description)} | description, indent=2)
            place(DESCRIPTION).write_text(text + "\n", encoding="utf-8")
            arrays.write(place(POLICY), contents.policy, header)
            if contents.checkpoint is not None:
                copies = arrays.prefixed(_POLICY_COPY, contents.policy)
                copies[METRICS] = np.frombuffer(table, np.uint8)
                arrays.write(place(CHECKPOINT), {**contents.checkpoint, **copies}, header)
            if contents.snapshots:
                by_name = {str(step): q for step, q in contents.snapshots.items()}
                arrays.write(place(SNAPSHOTS), by_name, {})
            # On Windows, a spreadsheet keeps others from replacing its file. The checkpoint has
            # the same rows.
            with suppress(PermissionError), files.replacing(self.path / METRICS) as path:
                path.write_bytes(table)

    def read(self) -> Stored:
        folder = self.shown
        if not os.path.isfile(folder / DESCRIPTION):
            cause = f"it has no {DESCRIPTION}" if os.path.isdir(folder) else "no such folder"
            raise QlearnError(f"{folder} is not a run: {cause}. Name a folder that training made.")
        description = _read_description(folder / DESCRIPTION)
        # The checkpoint is read first: the other files are then as new as it, or newer.
        checkpoint = _if_there(folder / CHECKPOINT)
        policy = ArrayFile(folder / POLICY)
        newest = checkpoint or policy
        self._known = newest.checksum
        policy_arrays = dict(policy)
        # A save may have been killed between two files, so the checkpoint's own copies decide.
        if checkpoint:
            policy_arrays = dict(arrays.within(checkpoint, _POLICY_COPY))
        text = newest[METRICS].tobytes() if METRICS in newest else None
        with reading(folder / METRICS):
            if text is None and (folder / METRICS).exists():
                text = (folder / METRICS).read_bytes()
            position = dict(newest.header)
            rows = metrics.from_csv(text or b"")[: int(str(position.pop("rows")))]
        with reading(folder / SNAPSHOTS):
            by_name: Arrays = _if_there(folder / SNAPSHOTS) or {}
            snapshots = {step: by_name[str(step)] for step in sorted(map(int, by_name))}
        return Stored(description, position, rows, snapshots, policy_arrays, checkpoint)

    def _version(self) -> str | None:
        for name in (CHECKPOINT, POLICY):
            if (self.path / name).is_file():
                return ArrayFile(self.path / name, lazy=True).checksum
        return None

    def _require_ours(self) -> None:
        if os.path.isfile(self.path):
            raise QlearnError(f"{self.shown} is a file. Name a new or empty folder for the run.")
        names = os.listdir(self.path) if os.path.isdir(self.path) else []
        if all(name == LOCK or name.endswith(files.PARTIAL) for name in names):
            return
        if self.is_new:
            is_run = (self.path / DESCRIPTION).exists()
            raise QlearnError(
                f"{self.shown} already holds {'a run' if is_run else 'other files'}. Name a new or "
                f"empty folder{', or continue that run with `qlearn resume`' if is_run else ''}."
            )
        if self._version() != self._known:
            raise QlearnError(
                f"{self.shown} has changed since this agent read it. Load it again, or save "
                "to a new folder."
            )


def _if_there(path: Path) -> ArrayFile | None:
    return ArrayFile(path) if os.path.exists(path) else None


def _read_description(path: Path) -> Json:
    with reading(path):
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = description["format"] > FORMAT
        stated = description.pop("checksum", None)
        changed = stated not in (None, _checksum(description))
    if newer:
        raise QlearnError(
            f"{path.parent} has format {description['format']}, and this qlearn reads format "
            f"{FORMAT}. Upgrade qlearn to open it."
        )
    if changed:
        raise QlearnError(
            f"{path} is damaged or was edited. Restore it from a copy; or, if you meant the "
            'change, delete its "checksum" line.'
        )
    return description


def _checksum(description: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(description, sort_keys=True).encode())


def new_folder(name: str) -> Path:
    """Make a folder under runs/ that no one has used, such as runs/maze-3."""
    stem = re.sub(r"[^\w-]+", "-", Path(name.rpartition(":")[2]).stem).strip("-")[:60] or "run"
    try:
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (path := Path("runs", f"{stem}-{number}")).mkdir()
                break
    except OSError as error:
        raise QlearnError(f"Can't write to runs/: {error.strerror}. Give --out.") from None
    return path
