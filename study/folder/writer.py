"""Writing a study folder. One process does it, holding the folder's lock."""

import io
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from study.folder import files
from study.folder.files import FolderError
from study.folder.ids import RunId
from study.folder.reader import DEFINITIONS, FORMAT, StudyFolder, holds_study
from study.folder.runs import Run

PlainDataset = tuple[Mapping[str, Any], Mapping[str, Any]]

_LOCK = "driver.lock"
_CHECKSUM_BYTES = 64


def data_files(setting: str, dataset: PlainDataset) -> dict[str, bytes]:
    """A dataset as files whose bytes depend on nothing else, so checksums compare datasets."""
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
    """Use as a context manager, call `define`, then add runs; `folder` stays current."""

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
        """Start or extend the study, and clear away what is damaged; returns what that was.

        `definition` has the keys name, config, models and searches.
        """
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
        for path in [*self.folder.damaged_runs, *self.path.glob(f"runs/*/*/*/*{files.PARTIAL}")]:
            shutil.rmtree(path)
        wanted = {self._checkpoint_path(run_id) for run_id in self.folder.missing()}
        for path in set(self.path.glob("checkpoints/*")) - wanted:
            path.unlink()
        return damaged + self.folder.damaged

    def add_provenance(self, entry: dict[str, Any]) -> None:
        self.folder.provenance.append({})
        self.amend_provenance(entry)

    def amend_provenance(self, facts: Mapping[str, Any]) -> None:
        self.folder.provenance[-1].update(facts)
        files.write_whole(self.path / "provenance.json", files.to_json(self.folder.provenance))

    def add_run(
        self, run_id: RunId, record: Mapping[str, Any], contents: Mapping[str, bytes]
    ) -> Run:
        run = Run.write(self.path / "runs", run_id, record, contents)
        self.folder.finished[run_id] = run
        self._checkpoint_path(run_id).unlink(missing_ok=True)
        return run

    def _checkpoint_path(self, run_id: RunId) -> Path:
        return self.path / "checkpoints" / (str(run_id).replace("/", "_") + ".checkpoint")

    def save_checkpoint(self, run_id: RunId, state: bytes) -> None:
        files.write_whole(self._checkpoint_path(run_id), files.digest(state).encode() + state)

    def load_checkpoint(self, run_id: RunId) -> bytes | None:
        """A damaged checkpoint is removed, and raises `FolderError`."""
        path = self._checkpoint_path(run_id)
        if not path.exists():
            return None
        content = path.read_bytes()
        state = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] != files.digest(state).encode():
            path.unlink()
            raise files.DamagedFile(path)
        return state


def _intact(path: Path) -> bool:
    """Whether a file that is about to change is merely out of date. Data never are."""
    try:
        return path.parent.name != "data" and bool(files.read_sealed(path))
    except FolderError:
        return False
