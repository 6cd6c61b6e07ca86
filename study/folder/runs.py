"""One finished run on disk: `run.json` and the files that it lists."""

import io
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from study.folder import files
from study.folder.ids import RunId

if TYPE_CHECKING:
    import pandas as pd

RECORD = "run.json"


@dataclass(frozen=True)
class Run:
    id: RunId
    path: Path
    record: dict[str, Any]

    @property
    def complete(self) -> bool:
        return self.record["state"] == "complete"

    def has(self, table: str) -> bool:
        return f"{table}.parquet" in self.record["files"]

    def read(self, name: str) -> bytes:
        return files.read_checked(self.path / name, self.record["files"][name]["sha256"])

    def table(self, name: str) -> "pd.DataFrame":
        import pandas as pd  # slow to import, and `study.status` reads no table

        return pd.read_parquet(io.BytesIO(self.read(f"{name}.parquet")))

    @classmethod
    def open(cls, path: Path, thorough: bool) -> Self:
        """Unless `thorough`, only the size of weights and features is checked: they can be huge."""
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
        cls, runs: Path, run_id: RunId, record: Mapping[str, Any], contents: Mapping[str, bytes]
    ) -> Self:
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
