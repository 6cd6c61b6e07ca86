"""A finished run is a folder with its record, `run.json`, and the files that the record lists."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Required, Self, TypedDict

from study.store import files
from study.store.definition import Params, Recipe
from study.store.ids import RunId

if TYPE_CHECKING:
    import pandas as pd

RECORD = "run.json"


class TrainingPoint(TypedDict):
    """This holds the mean training loss since the point before it, in nats a token."""

    step: int
    epoch: float
    train_loss: float


class Check(TrainingPoint):
    """A check is one validation during training."""

    valid_loss: float


class FileEntry(TypedDict):
    """This entry lets a reader see whether one of a run's files is intact."""

    bytes: int
    sha256: str


class Record(TypedDict, total=False):
    """A record says what a run did and found. Its stage decides which keys it has."""

    id: str
    state: Required[Literal["complete", "pruned", "diverged", "failed"]]
    error: str
    random_seed: int
    recipe: Recipe
    params: Params
    parameters: int
    curve: list[Check]
    training_curve: list[TrainingPoint]  # finer than the checks, and only for showing
    valid_loss: Any  # a float, or None if the run diverged or failed
    objective_score: float  # of a trial, if the search's objective is not the validation loss
    objective_loss: float  # the same on a log scale, on which lower is better
    valid_scores: dict[str, float]  # of a trial's classifier, which show the search's luck
    choice: dict[str, Any]
    updates: dict[str, list[dict[str, Any]]]  # a policy's, by the name of each interval's table
    classifier: dict[str, Any]
    seconds: float
    scoring_seconds: float
    resumed_at: float
    device: str
    threads: int
    hardware: str
    files: dict[str, FileEntry]


def pruned(record: Record) -> Record:
    """Give the record of a trial that is stopped where its curve ends."""
    best = min(check["valid_loss"] for check in record["curve"])
    return {**record, "state": "pruned", "valid_loss": best}


@dataclass(frozen=True)
class Run:
    """A run is one finished piece of a study's work."""

    id: RunId
    path: Path
    record: Record

    @property
    def complete(self) -> bool:
        """Say whether the run went to its end, and was not pruned, diverged or failed."""
        return self.record["state"] == "complete"

    def has(self, table: str) -> bool:
        """Say whether the run stored this table."""
        return f"{table}.parquet" in self.record["files"]

    def read(self, name: str) -> bytes:
        """Read one of the run's files."""
        return files.read_checked(self.path / name, self.record["files"][name]["sha256"])

    def table(self, name: str) -> "pd.DataFrame":
        """Read one of the run's tables."""
        from pyarrow import parquet  # slow to import, and `study.status` reads no table

        return parquet.ParquetFile(io.BytesIO(self.read(f"{name}.parquet"))).read().to_pandas()

    @classmethod
    def open(cls, path: Path, thorough: bool) -> Self:
        """Read a run's record. Weights can be huge, so only `thorough` verifies their checksum."""
        record = files.read_sealed(path / RECORD)
        run = cls(RunId.parse(record["id"]), path, record)
        if path.parts[-4:] != tuple(record["id"].split("/")):
            raise files.DamagedFile(path / RECORD)
        for name, entry in record["files"].items():
            file = path / name
            if not file.is_file() or file.stat().st_size != entry["bytes"]:
                raise files.DamagedFile(file)
            if thorough or file.suffix == ".parquet":
                run.read(name)
        return run
