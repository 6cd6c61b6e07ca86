"""This module writes a study folder. One process does so at a time, holding its lock."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from study.folder import files
from study.folder.files import FolderError
from study.folder.reader import (
    DEFINITIONS,
    FORMAT,
    PROVENANCE,
    StudyFolder,
    holds_study,
    run_folders,
)
from study.folder.runs import Run
from study.records import Record, RunId

PlainDataset = tuple[Mapping[str, Any], Mapping[str, Any]]

SET_ASIDE = "set-aside"
_LOCK = "driver.lock"
_CHECKSUM_BYTES = 64


def data_files(setting: str, dataset: PlainDataset) -> dict[str, bytes]:
    """Write a dataset as bytes that depend on nothing else, so that checksums compare datasets."""
    facts, arrays = dataset
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")  # `np.savez` would stamp it with the system
            entry.create_system = 3
            with archive.open(entry, "w", force_zip64=True) as member:
                np.save(member, array)
    return {f"data/{setting}.json": files.to_json(facts), f"data/{setting}.npz": buffer.getvalue()}


class FolderWriter:
    """Use this as a context manager: call `define`, then add runs. `folder` stays current."""

    folder: StudyFolder

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / _LOCK)

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise FolderError(f"{self.path} is a file; choose a folder with --out")
        ours = holds_study(self.path) or (self.path / _LOCK).exists()
        if not ours and self.path.exists() and any(self.path.iterdir()):
            raise FolderError(f"{self.path} holds other files; choose a new folder with --out")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise FolderError(
                f"another study.tune is working in {self.path}; wait for it, or stop it first"
            ) from None
        except OSError as error:
            raise FolderError(f"cannot write to {self.path}: {error.strerror}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def define(
        self,
        definition: Mapping[str, Any],
        corpus: dict[str, Any],
        datasets: Mapping[str, PlainDataset],
    ) -> list[str]:
        """Start or extend the study, clear away what is damaged, and say what that was."""
        resumed = holds_study(self.path)
        damaged = []
        contents: dict[str, bytes] = {}
        for setting, dataset in datasets.items():
            contents |= data_files(setting, dataset)
        checksums = {name: files.digest(content) for name, content in contents.items()}
        study = files.sealed({"format": FORMAT, **definition, "files": checksums})
        # The definition goes last: once it is there, so is all that it lists.
        contents |= {"corpus.json": files.sealed(corpus), **dict.fromkeys(DEFINITIONS, study)}
        for name, content in contents.items():
            path = self.path / name
            if not path.exists() or path.read_bytes() != content:
                if resumed and path.exists() and not _intact(path):
                    damaged.append(str(files.DamagedFile(path)))
                files.write_whole(path, content)
        self.folder = StudyFolder(self.path, thorough=True)
        for path in self.folder.damaged_runs:
            self._set_aside(path)
        for path in run_folders(self.path, files.PARTIAL):
            shutil.rmtree(path)
        if not self.folder.provenance and (self.path / PROVENANCE).exists():
            self._set_aside(self.path / PROVENANCE)
        wanted = {self._checkpoint_path(run_id) for run_id in self.folder.missing()}
        for path in set(self.path.glob("checkpoints/*.checkpoint*")) - wanted:
            if (
                path.name.endswith((".checkpoint", f".checkpoint{files.PARTIAL}"))
                and path.is_file()
            ):
                path.unlink()
        return damaged + self.folder.damaged

    def start_again(self, models: Collection[str]) -> None:
        """Set aside the runs of these models, and remove their checkpoints. Call this first."""
        folder = StudyFolder(self.path)
        for run_id in folder.finished.keys() | folder.missing():
            if run_id.parent in models:
                self._checkpoint_path(run_id).unlink(missing_ok=True)
                if run_id in folder.finished:
                    self._set_aside(folder.finished[run_id].path)

    def _set_aside(self, path: Path) -> None:
        """Move something out of the study. It is not deleted, as it may hold the user's files."""
        place = self.path / SET_ASIDE / path.relative_to(self.path)
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.exists():
            place = Path(tempfile.mkdtemp(dir=place.parent, prefix="again-"), place.name)
        path.rename(place)

    def add_provenance(self, entry: dict[str, Any]) -> None:
        """Record that a command has begun to work on the study."""
        self.folder.provenance.append({})
        self.amend_provenance(entry)

    def amend_provenance(self, facts: Mapping[str, Any]) -> None:
        """Add to the record of the current command."""
        self.folder.provenance[-1].update(facts)
        files.write_whole(self.path / PROVENANCE, files.to_json(self.folder.provenance))

    def add_run(self, run_id: RunId, record: Record, contents: Mapping[str, bytes]) -> Run:
        """Store a finished run in place of its checkpoint."""
        run = Run.write(self.path / "runs", run_id, record, contents)
        self.folder.finished[run_id] = run
        self._checkpoint_path(run_id).unlink(missing_ok=True)
        return run

    def _checkpoint_path(self, run_id: RunId) -> Path:
        return self.path / "checkpoints" / (str(run_id).replace("/", "_") + ".checkpoint")

    def save_checkpoint(self, run_id: RunId, state: bytes) -> None:
        """Replace a run's one checkpoint."""
        files.write_whole(self._checkpoint_path(run_id), files.digest(state).encode() + state)

    def load_checkpoint(self, run_id: RunId) -> bytes | None:
        """Read a run's checkpoint. A damaged one is set aside, and raises `FolderError`."""
        path = self._checkpoint_path(run_id)
        if not path.exists():
            return None
        content = path.read_bytes() if path.is_file() else b""
        state = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] != files.digest(state).encode():
            self._set_aside(path)
            raise files.DamagedFile(path)
        return state


def _intact(path: Path) -> bool:
    """Say whether a file that is about to change is merely out of date. Data never are."""
    try:
        return path.parent.name != "data" and bool(files.read_sealed(path))
    except FolderError:
        return False
