"""The run folder. docs/runs.md describes the format."""

import itertools
import json
import os
import re
import shutil
import zlib
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qlearn.agent import arrays, metrics
from qlearn.agent.arrays import ArrayFile, Arrays, reading
from qlearn.agent.locking import LOCK, Folder
from qlearn.errors import QlearnError

FORMAT = 1
DESCRIPTION = "run.json"
METRICS = "metrics.csv"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SNAPSHOTS = "snapshots.safetensors"
_STAGING = ".saving"
_POLICY_PREFIX = "policy/"


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]
    position: dict[str, Any]
    metrics: list[metrics.Row]
    snapshots: Arrays
    policy: Arrays
    checkpoint: Arrays | None  # None before the first step, or if the file was left behind


class RunFolder(Folder):
    """One agent's view of a folder. It writes only where it finds nothing, or finds exactly
    what it last read or wrote."""

    def __init__(self, path: str | os.PathLike) -> None:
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
            staging = self.path / _STAGING
            try:
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                names = _stage(staging, contents)
                for name in names:
                    with (staging / name).open("r+b") as file:
                        os.fsync(file.fileno())
                for name in names:
                    os.replace(staging / name, self.path / name)
                _flush_names(self.path)
            except OSError as error:
                raise QlearnError(
                    f"Can't save {self.shown} at step {contents.position['steps']:,}: "
                    f"{error.strerror or error}. Any earlier checkpoint there is whole; "
                    "free some space, or save elsewhere."
                ) from None
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                self._known = self._version()

    def read(self) -> Contents:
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
            names = [name for name in checkpoint if name.startswith(_POLICY_PREFIX)]
            policy_arrays = {name.removeprefix(_POLICY_PREFIX): checkpoint[name] for name in names}
        text = newest[METRICS].tobytes() if METRICS in newest else None
        with reading(folder / METRICS):
            if text is None and (folder / METRICS).exists():
                text = (folder / METRICS).read_bytes()
            position = dict(newest.header)
            rows = metrics.from_csv(text or b"")[: position.pop("rows")]
        snapshots: Arrays = _if_there(folder / SNAPSHOTS) or {}
        return Contents(description, position, rows, snapshots, policy_arrays, checkpoint)

    def _version(self) -> str | None:
        for name in (CHECKPOINT, POLICY):
            if (self.path / name).is_file():
                return ArrayFile(self.path / name).checksum
        return None

    def _require_ours(self) -> None:
        if os.path.isfile(self.path):
            raise QlearnError(f"{self.shown} is a file. Name a new or empty folder for the run.")
        if not os.path.isdir(self.path) or set(os.listdir(self.path)) <= {LOCK, _STAGING}:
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


def _read_description(path: Path) -> dict[str, Any]:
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


def _checksum(description: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(description, sort_keys=True).encode())


def _flush_names(folder: Path) -> None:
    """Make renames outlast a power cut, on the systems that can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _stage(folder: Path, contents: Contents) -> list[str]:
    """Write every file, and return their names in an order that is safe to stop anywhere in."""
    header = contents.position | {"rows": len(contents.metrics)}
    table = metrics.to_csv(contents.metrics)
    (folder / METRICS).write_bytes(table)
    names = [METRICS]
    if contents.snapshots:
        arrays.write(folder / SNAPSHOTS, contents.snapshots, {})
        names.append(SNAPSHOTS)
    if contents.checkpoint is not None:
        copies = {_POLICY_PREFIX + name: array for name, array in contents.policy.items()}
        copies[METRICS] = np.frombuffer(table, np.uint8)
        arrays.write(folder / CHECKPOINT, {**contents.checkpoint, **copies}, header)
        names.append(CHECKPOINT)
    arrays.write(folder / POLICY, contents.policy, header)
    description = {"format": FORMAT} | contents.description
    text = json.dumps({"checksum": _checksum(description)} | description, indent=2)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
    return [*names, POLICY, DESCRIPTION]


def new_folder(name: str) -> Path:
    """Make a folder under runs/ that no one has used, such as runs/maze-3."""
    stem = re.sub(r"[^\w-]+", "-", Path(name.rpartition(":")[2]).stem).strip("-")[:60] or "run"
    try:
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = Path("runs", f"{stem}-{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise QlearnError(f"Can't write to runs/: {error.strerror}. Give --out.") from None
    return path
