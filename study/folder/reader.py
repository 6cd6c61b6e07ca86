"""Reading a study folder, finished or not."""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from study.folder import files
from study.folder.files import DamagedFile, FolderError
from study.folder.ids import RunId
from study.folder.plan import Plan, make_plan
from study.folder.runs import Run

FORMAT = 1
# Everything else can be made again from the corpus, so only the definition is kept twice.
DEFINITIONS = ("study.json", "study.copy.json")


def holds_study(path: Path) -> bool:
    return any((path / name).is_file() for name in DEFINITIONS)


def read_definition(path: Path) -> tuple[dict[str, Any], list[DamagedFile]]:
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


class StudyFolder:
    """A snapshot of a study. Damaged runs count as missing and are listed in `damaged`."""

    def __init__(self, path: str | os.PathLike[str], thorough: bool = False) -> None:
        self.path = Path(path)
        self.definition, errors = read_definition(self.path)
        self.name: str = self.definition["name"]
        self.config: dict[str, Any] = self.definition["config"]
        self.models: dict[str, Any] = self.definition["models"]
        self.searches: dict[str, Any] = self.definition["searches"]
        self.corpus: dict[str, Any] = self._read_corpus()
        self.finished: dict[RunId, Run] = {}
        self.damaged_runs: list[Path] = []
        for run_path in sorted(self.path.glob("runs/*/*/*/*/")):
            if run_path.is_dir() and run_path.suffix != files.PARTIAL:
                try:
                    run = Run.open(run_path, thorough)
                    self.finished[run.id] = run
                except DamagedFile as error:
                    errors.append(error)
                    self.damaged_runs.append(run_path)
        self.provenance: list[dict[str, Any]] = []
        if (self.path / "provenance.json").exists():
            try:
                self.provenance = files.read_json(self.path / "provenance.json")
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
        """Every finished run, those of former winners included."""
        return list(self.finished.values())

    def dataset(self, setting: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The facts and arrays that `corpora.dataset.Dataset.from_plain` takes."""
        facts, arrays = (
            files.read_checked(self.path / name, self.definition["files"][name])
            for name in (f"data/{setting}.json", f"data/{setting}.npz")
        )
        return json.loads(facts), dict(np.load(io.BytesIO(arrays)))

    def trials(self, setting: str, model: str) -> list[Run]:
        ids = (RunId("search", setting, model, n) for n in range(self.config["trials"]))
        return [self.finished[run_id] for run_id in ids if run_id in self.finished]

    def winner(self, setting: str, model: str) -> Run | None:
        """The best complete trial so far; the earlier one wins a tie."""
        complete = (run for run in self.trials(setting, model) if run.complete)
        return min(complete, key=lambda run: run.record["valid_loss"], default=None)

    def plan(self, provisional: bool = False) -> Plan:
        """With `provisional`, an unfinished search's best trial counts as its winner."""

        def winner_of(setting: str, model: str) -> int | None:
            decided = provisional or len(self.trials(setting, model)) == self.config["trials"]
            winner = self.winner(setting, model)
            return winner.id.trial if winner and decided else None

        return make_plan(self.definition, bool(self.corpus["labels"]), self.finished, winner_of)

    def plan_with_winner(self, trial: int | None) -> Plan:
        """The plan as it was while `trial` was winning, in whichever search."""
        labelled = bool(self.corpus["labels"])
        return make_plan(self.definition, labelled, self.finished, lambda *_: trial)

    def missing(self) -> list[RunId]:
        return [run_id for run_id in self.plan() if run_id not in self.finished]

    def _current(self, stage: str, setting: str, model: str) -> list[Run]:
        ids = (key for key in self.plan(provisional=True) if key[:3] == (stage, setting, model))
        runs = (self.finished.get(run_id) for run_id in ids)
        return [run for run in runs if run and run.complete]

    def results(self, stage: str, setting: str, model: str) -> list[Run]:
        """Complete runs by seed, none of which descends from a former winner."""
        runs = self._current(stage, setting, model)
        return [run for run in runs if stage != "recursive" or run.id.seed is not None]

    def choice(self, model: str) -> Run | None:
        """The run that chose the settings of a -F or test-time variant."""
        setting = "static" if "static" in self.config["settings"] else "prediction"
        runs = self._current("recursive", setting, model)
        return next((run for run in runs if run.id.seed is None), None)
