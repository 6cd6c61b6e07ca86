"""This module reads a study folder, finished or not."""

import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import InputError
from study.folder import files
from study.folder.files import DamagedFile, FolderError
from study.folder.runs import Run
from study.records import RunId, StudyEntry
from study.search.trials import objective_loss
from study.stages import STAGES
from study.stages.plan import Plan, make_plan
from study.stages.stage import Outline

FORMAT = 1
# Everything else can be made again from the corpus, so only the definition is kept twice.
DEFINITIONS = ("study.json", "study.copy.json")
PROVENANCE = "provenance.json"
_PROVENANCE_KEYS = {"started", "command", "version", "commit", "libraries", "hardware", "workers"}


def holds_study(path: Path) -> bool:
    """Say whether a folder holds a study."""
    return any((path / name).is_file() for name in DEFINITIONS)


def run_folders(path: Path, suffix: str = "") -> list[Path]:
    """List the folders that are named as runs. Any others are the user's, and are left alone."""
    folders = []
    for folder in sorted(path.glob(f"runs/*/*/*/*{suffix}/")):
        with suppress(InputError):
            if RunId.parse("/".join(folder.parts[-4:]).removesuffix(suffix)).stage in STAGES:
                folders.append(folder)
    return folders


def read_definition(path: Path) -> tuple[StudyEntry, list[DamagedFile]]:
    """Read `study.json` or its copy, and list whichever is damaged."""
    if not holds_study(path):
        raise FolderError(f"{path} is not a study folder: it has no {DEFINITIONS[0]}")
    intact, damaged = [], []
    for name in DEFINITIONS:
        try:
            stored = files.read_json(path / name)
            version = stored.get("format") if isinstance(stored, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise FolderError(
                    f"{path} has format {version}, and this driftstudy reads up to {FORMAT}: "
                    "upgrade driftstudy"
                )
            intact.append(files.read_sealed(path / name))
        except DamagedFile as error:
            damaged.append(error)
    if not intact:
        raise FolderError(f"{damaged[0]}, and so is its copy: restore one, or use a new folder")
    return intact[0], damaged


def _read_provenance(path: Path) -> list[dict[str, Any]]:
    entries = files.read_json(path) if path.exists() else []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and entry.keys() >= _PROVENANCE_KEYS for entry in entries
    ):
        raise DamagedFile(path)
    return entries


class StudyFolder:
    """This is a snapshot of a study. Damaged runs count as missing and are listed in `damaged`."""

    def __init__(self, path: str | os.PathLike[str], thorough: bool = False) -> None:
        self.path = Path(path)
        self.definition, errors = read_definition(self.path)
        self.name, self.config = self.definition["name"], self.definition["config"]
        self.models, self.searches = self.definition["models"], self.definition["searches"]
        self.corpus: dict[str, Any] = self._read_corpus()
        self.finished: dict[RunId, Run] = {}
        self.damaged_runs: list[Path] = []
        for run_path in run_folders(self.path):
            try:
                run = Run.open(run_path, thorough)
                self.finished[run.id] = run
            except DamagedFile as error:
                errors.append(error)
                self.damaged_runs.append(run_path)
        self.provenance: list[dict[str, Any]] = []
        try:
            self.provenance = _read_provenance(self.path / PROVENANCE)
        except DamagedFile as error:
            errors.append(error)
        self.damaged = [str(error) for error in errors]

    def _read_corpus(self) -> dict[str, Any]:
        try:
            return files.read_sealed(self.path / "corpus.json")
        except DamagedFile as error:
            raise FolderError(f"{error}: run the study's command again to restore it") from None

    @property
    def runs(self) -> list[Run]:
        """List every finished run, those of former winners included."""
        return list(self.finished.values())

    def dataset(self, setting: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Read the facts and arrays that `corpora.dataset.Dataset.from_plain` takes."""
        facts, arrays = (
            files.read_checked(self.path / name, self.definition["files"][name])
            for name in (f"data/{setting}.json", f"data/{setting}.npz")
        )
        return json.loads(facts), dict(np.load(io.BytesIO(arrays)))

    def trials(self, setting: str, model: str, end: int | None = None) -> list[Run]:
        """List a search's finished trials in order: all, or those before number `end`."""
        numbers = range(self.config["trials"] if end is None else end)
        ids = (RunId("search", setting, model, n) for n in numbers)
        return [self.finished[run_id] for run_id in ids if run_id in self.finished]

    def winner(self, setting: str, model: str) -> Run | None:
        """Find the best complete trial so far. The earlier one wins a tie."""
        complete = (run for run in self.trials(setting, model) if run.complete)
        return min(complete, key=lambda run: objective_loss(run.record), default=None)

    def plan(self, provisional: bool = False) -> Plan:
        """Plan the study. With `provisional`, a search's best trial so far is its winner."""

        def winner_of(setting: str, model: str) -> int | None:
            decided = provisional or len(self.trials(setting, model)) == self.config["trials"]
            winner = self.winner(setting, model)
            return winner.id.trial if winner and decided else None

        return self.plan_with(winner_of)

    def plan_with(self, winner_of: Callable[[str, str], int | None]) -> Plan:
        """Plan the study with these winners, given by setting and model."""
        labelled = bool(self.corpus["labels"])
        return make_plan(Outline(self.definition, labelled, self.finished, winner_of))

    def classification_skipped(self, setting: str) -> str | None:
        """Say why a setting is not classified although the corpus has labels, if it is not."""
        return self.definition.get("unlabelled", {}).get(setting)

    def missing(self) -> list[RunId]:
        """List the planned runs that are not finished."""
        return [run_id for run_id in self.plan() if run_id not in self.finished]

    def _current(self, stage: str, setting: str, model: str) -> list[Run]:
        ids = (key for key in self.plan(provisional=True) if key[:3] == (stage, setting, model))
        runs = (self.finished.get(run_id) for run_id in ids)
        return [run for run in runs if run and run.complete]

    def results(self, stage: str, setting: str, model: str) -> list[Run]:
        """List complete runs by seed, leaving out those that descend from a former winner."""
        runs = self._current(stage, setting, model)
        return [run for run in runs if stage != "recursive" or run.id.seed is not None]

    def choice(self, model: str) -> Run | None:
        """Find the run that chose the settings of an updated model."""
        setting = "static" if "static" in self.config["settings"] else "prediction"
        runs = self._current("recursive", setting, model)
        return next((run for run in runs if run.id.seed is None), None)
