"""This module writes a study folder. One process does so at a time, holding its lock."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from corpora.description import Description
from study.store import files
from study.store.definition import Definition
from study.store.files import DamagedFile, FolderError
from study.store.folder import (
    DEFINITIONS,
    PROVENANCE,
    Invocation,
    PlainDataset,
    StudyFolder,
    data_names,
    holds_study,
    read_definition,
    read_description,
    run_folders,
)
from study.store.ids import RunId
from study.store.migrate import CORPUS, FORMAT
from study.store.runs import RECORD, Record, Run

SET_ASIDE = "set-aside"
_LOCK = "driver.lock"
_CHECKPOINT = ".checkpoint"
_CHECKSUM_BYTES = 64


class FolderMoved(Exception):
    """The folder that a writer has locked is no longer at its path."""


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
    facts_name, arrays_name = data_names(setting)
    return {facts_name: files.to_json(facts), arrays_name: buffer.getvalue()}


class FolderWriter:
    """Use this as a context manager, which holds the lock: call `define`, then add runs."""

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
            self._locked_file = (self.path / _LOCK).stat()
        except Timeout:
            raise FolderError(
                f"another study.tune is working in {self.path}; wait for it, or stop it first"
            ) from None
        except OSError as error:
            raise FolderError(f"cannot write to {self.path}: {error.strerror}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def check_in_place(self) -> None:
        """Raise `FolderMoved` unless the path still leads to the folder that was locked."""
        try:
            in_place = os.path.samestat((self.path / _LOCK).stat(), self._locked_file)
        except (FileNotFoundError, NotADirectoryError):
            in_place = False
        if not in_place:
            raise FolderMoved(f"{self.path} was moved or deleted while the study ran")

    def make_folder(self, relative: Path) -> Path:
        """Make a folder inside the study's. That itself is never made again, in case it moved."""
        self.check_in_place()
        folder = self.path
        for part in relative.parts:
            folder /= part
            folder.mkdir(exist_ok=True)
        return folder

    def write(self, name: str | Path, content: bytes) -> None:
        """Write one of the folder's files, whole or not at all."""
        self.make_folder(Path(name).parent)
        files.write_whole(self.path / name, content)

    def define(
        self, definition: Definition, corpus: Description, datasets: Mapping[str, PlainDataset]
    ) -> list[str]:
        """Start or extend the study with these datasets, and name the damaged files it replaced.

        What is unchanged is not written, so it keeps its format.
        """
        stored, damaged = read_definition(self.path) if holds_study(self.path) else (None, [])
        rewrite = bool(damaged)
        checksums = dict(definition.files)
        for setting, dataset in datasets.items():
            for name, content in data_files(setting, dataset).items():
                path, checksums[name] = self.path / name, files.digest(content)
                if not path.is_file() or path.read_bytes() != content:
                    if stored and name in stored.files:
                        damaged.append(DamagedFile(path))
                    self.write(name, content)
        try:
            described = read_description(self.path) if stored else None
        except DamagedFile as error:
            described = None
            damaged.append(error)
        definition = definition.replace(files=checksums)
        if rewrite or described != corpus or stored != definition:
            self.write(CORPUS, files.sealed({"format": FORMAT, **corpus}))
            # The definition goes last: once it is there, so is all that it lists.
            content = files.sealed({"format": FORMAT, **definition.model_dump(mode="json")})
            for name in DEFINITIONS:
                self.write(name, content)
        return list(map(str, damaged))

    def clear_damage(self, folder: StudyFolder) -> None:
        """Set aside what a snapshot found damaged, and remove what a kill left half written."""
        for path in folder.damaged_runs:
            self._set_aside(path)
        for path in run_folders(self.path, files.PARTIAL).values():
            shutil.rmtree(path)
        if not folder.provenance and (self.path / PROVENANCE).exists():
            self._set_aside(self.path / PROVENANCE)

    def discard(self, run_ids: Iterable[RunId]) -> None:
        """Set aside those of these runs that are finished, and remove the others' checkpoints."""
        for run_id in run_ids:
            (self.path / _checkpoint_name(run_id)).unlink(missing_ok=True)
            if (path := self.path / "runs" / str(run_id)).exists():
                self._set_aside(path)

    def _set_aside(self, path: Path) -> None:
        """Move something out of the study. It is not deleted, as it may hold the user's files."""
        relative = path.relative_to(self.path)
        place = self.make_folder(SET_ASIDE / relative.parent) / relative.name
        if place.exists():
            place = Path(tempfile.mkdtemp(dir=place.parent, prefix="again-"), place.name)
        path.rename(place)

    def write_provenance(self, invocations: Sequence[Invocation]) -> None:
        self.write(PROVENANCE, files.to_json(invocations))

    def add_run(self, run_id: RunId, record: Record, contents: Mapping[str, bytes]) -> Run:
        """Store a finished run, whole or not at all, in place of its checkpoint."""
        path, partial = self.path / "runs" / str(run_id), Path("runs", f"{run_id}{files.PARTIAL}")
        listing = {
            name: {"bytes": len(content), "sha256": files.digest(content)}
            for name, content in contents.items()
        }
        sealed = files.sealed({"id": str(run_id), **record, "files": listing})
        try:
            folder = self.make_folder(partial)
            for name, content in {**contents, RECORD: sealed}.items():
                files.write_whole(folder / name, content)
            folder.rename(path)
        finally:
            shutil.rmtree(self.path / partial, ignore_errors=True)
        (self.path / _checkpoint_name(run_id)).unlink(missing_ok=True)
        return Run(run_id, path, files.read_sealed(path / RECORD))

    def save_checkpoint(self, run_id: RunId, state: bytes) -> None:
        """Replace a run's one checkpoint."""
        self.write(_checkpoint_name(run_id), files.digest(state).encode() + state)

    def load_checkpoint(self, run_id: RunId) -> bytes | None:
        """Read a run's checkpoint. A damaged one is set aside, and raises `DamagedFile`."""
        path = self.path / _checkpoint_name(run_id)
        if not path.exists():
            return None
        content = path.read_bytes() if path.is_file() else b""
        state = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] != files.digest(state).encode():
            self._set_aside(path)
            raise DamagedFile(path)
        return state

    def keep_checkpoints(self, run_ids: Iterable[RunId]) -> None:
        """Remove every checkpoint but those of these runs."""
        wanted = {self.path / _checkpoint_name(run_id) for run_id in run_ids}
        for ending in (_CHECKPOINT, _CHECKPOINT + files.PARTIAL):
            for path in self.path.glob(f"checkpoints/*{ending}"):
                if path.is_file() and path not in wanted:
                    path.unlink()


def _checkpoint_name(run_id: RunId) -> Path:
    return Path("checkpoints", str(run_id).replace("/", "_") + _CHECKPOINT)
