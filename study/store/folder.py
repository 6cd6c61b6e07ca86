"""This module reads a study folder, finished or not."""

import io
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from corpora.dataset import Dataset
from corpora.description import Description
from corpora.errors import InputError
from study.store import files
from study.store.definition import Definition
from study.store.files import DamagedFile, FolderError
from study.store.ids import RunId
from study.store.migrate import CORPUS, DEFINITION, FORMAT, migrate
from study.store.runs import Run

DEFINITIONS = (DEFINITION, "study.copy.json")  # nothing could make it again, so it is kept twice
PROVENANCE = "provenance.json"

PlainDataset = tuple[dict[str, Any], dict[str, Any]]  # as `Dataset.to_plain` gives it


class Invocation(TypedDict):
    """An invocation says which code and which machine one command worked with."""

    started: str
    command: str
    version: str | None
    commit: str | None
    python: NotRequired[str]
    libraries: dict[str, str]
    hardware: str
    workers: int
    seconds: NotRequired[float]  # from its first run's start to its last one's end, once it ended
    busy_seconds: NotRequired[float]  # of all its workers


def holds_study(path: Path) -> bool:
    return any((path / name).is_file() for name in DEFINITIONS)


def run_folders(path: Path, suffix: str = "") -> dict[RunId, Path]:
    """Find the folders that are named as runs. Any others are the user's, and are left alone."""
    folders = {}
    for folder in sorted(path.glob(f"runs/*/*/*/*{suffix}/")):
        with suppress(InputError):
            folders[RunId.parse("/".join(folder.parts[-4:]).removesuffix(suffix))] = folder
    return folders


def read_definition(path: Path) -> tuple[Definition, list[DamagedFile]]:
    """Read `study.json` or its copy, and list whichever is damaged."""
    if not holds_study(path):
        raise FolderError(f"{path} is not a study folder: it has no {DEFINITION}")
    intact, damaged = [], []
    for name in DEFINITIONS:
        try:
            intact.append(_read_migrated(path / name, DEFINITION))
        except DamagedFile as error:
            damaged.append(error)
    if not intact:
        raise FolderError(f"{damaged[0]}, and so is its copy: restore one, or use a new folder")
    return Definition.model_validate(intact[0]), damaged


def read_description(path: Path) -> Description:
    """Read `corpus.json`."""
    return cast(Description, _read_migrated(path / CORPUS, CORPUS))


def _read_migrated(path: Path, kind: str) -> dict[str, Any]:
    stored = files.read_json(path)
    # A later format may be sealed in another way, so it is not called damaged.
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version <= FORMAT:
        stored = files.unsealed(stored, path)
    try:
        version = stored.pop("format", 1)
        return migrate(kind, stored, version)
    except FolderError as error:
        raise FolderError(f"{path.parent} cannot be opened: {error}") from None


def data_names(setting: str) -> tuple[str, str]:
    """Name the files of a setting's facts and of its arrays."""
    return f"data/{setting}.json", f"data/{setting}.npz"


def read_plain_dataset(path: Path, definition: Definition, setting: str) -> PlainDataset:
    facts, arrays = (
        files.read_checked(path / name, definition.files[name]) for name in data_names(setting)
    )
    return json.loads(facts), dict(np.load(io.BytesIO(arrays)))


def read_dataset(path: Path, definition: Definition, corpus: Description, setting: str) -> Dataset:
    """Read a setting's text as the corpus gave it. The periods' labels are in its description."""
    data = Dataset.from_plain(*read_plain_dataset(path, definition, setting))
    return replace(data, periods=tuple(period["label"] for period in corpus["timeline"]))


def _read_provenance(path: Path) -> list[Invocation]:
    entries = files.read_json(path) if path.exists() else []
    if not isinstance(entries, list):
        raise DamagedFile(path)
    for entry in entries:
        if not isinstance(entry, dict) or not entry.keys() >= Invocation.__required_keys__:
            raise DamagedFile(path)
    return entries


class StudyFolder:
    """This is a snapshot of a folder. Damaged runs count as missing and are listed in `damaged`.

    Weights can be huge, so only `thorough` verifies their checksums.
    """

    def __init__(self, path: str | os.PathLike[str], thorough: bool = False) -> None:
        self.path = Path(path)
        self.definition, errors = read_definition(self.path)
        self.name, self.config = self.definition.name, self.definition.config
        self.models, self.searches = self.definition.models, self.definition.searches
        try:
            self.corpus = read_description(self.path)
        except DamagedFile as error:
            raise FolderError(
                f"{error}: `driftstudy tune --out {self.path}` makes it again from the corpus"
            ) from None
        self.finished: dict[RunId, Run] = {}
        self.damaged_runs: list[Path] = []
        for run_id, run_path in run_folders(self.path).items():
            try:
                self.finished[run_id] = Run.open(run_path, thorough)
            except DamagedFile as error:
                errors.append(error)
                self.damaged_runs.append(run_path)
        self.provenance: list[Invocation] = []
        try:
            self.provenance = _read_provenance(self.path / PROVENANCE)
        except DamagedFile as error:
            errors.append(error)
        self.damaged = [str(error) for error in errors]

    @property
    def runs(self) -> list[Run]:
        """List every finished run, those of former winners included."""
        return list(self.finished.values())

    def dataset(self, setting: str) -> Dataset:
        return read_dataset(self.path, self.definition, self.corpus, setting)

    def plain_dataset(self, setting: str) -> PlainDataset:
        """Read a setting's facts and named arrays."""
        return read_plain_dataset(self.path, self.definition, setting)
