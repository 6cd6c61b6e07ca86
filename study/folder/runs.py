"""This module reads and writes one finished run: `run.json` and the files that it lists."""

import io
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from study.folder import files
from study.records import Record, RunId

if TYPE_CHECKING:
    import pandas as pd

RECORD = "run.json"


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
        import pandas as pd  # slow to import, and `study.status` reads no table

        return pd.read_parquet(io.BytesIO(self.read(f"{name}.parquet")))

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

    @classmethod
    def write(
        cls, runs: Path, run_id: RunId, record: Record, contents: Mapping[str, bytes]
    ) -> Self:
        """Store a run under the folder `runs`, whole or not at all."""
        path = runs / str(run_id)
        partial = path.with_name(path.name + files.PARTIAL)
        listing = {
            name: {"bytes": len(content), "sha256": files.digest(content)}
            for name, content in contents.items()
        }
        sealed = files.sealed({"id": str(run_id), **record, "files": listing})
        try:
            for name, content in {**contents, RECORD: sealed}.items():
                files.write_whole(partial / name, content)
            partial.rename(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return cls(run_id, path, files.read_sealed(path / RECORD))
