"""`activity.json` says what the driver is doing or last did. It is no part of the record."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
from pydantic import BaseModel, Field, ValidationError

from study.store.files import DamagedFile, read_json
from study.store.runs import Check
from study.store.writer import FolderWriter

_FILE = "activity.json"
_SILENCE_SECONDS = 120


class RunningRun(BaseModel):
    """This is what the driver has last heard of a run."""

    params: dict[str, Any]
    heard_at: float
    patience: float  # after so many seconds of silence, the run counts as stalled
    host: str = ""
    progress: float = 0
    seconds: float = 0  # of work, those before a checkpoint included
    epoch: float | None = None
    train_loss: float | None = None  # the latest
    valid_loss: float | None = None  # the best so far
    # Only the driver has the curves, which it draws on the page.
    curve: list[Any] = Field(default=[], exclude=True)
    training_curve: list[Any] = Field(default=[], exclude=True)

    def hear(self, result: Mapping[str, Any]) -> None:
        """Take in a result that the run has reported to Tune."""
        self.heard_at, self.seconds = time.time(), result["seconds"]
        self.progress = result.get("progress", 0)
        self.training_curve = result.get("training_curve", [])
        if "valid_loss" in result:
            self.curve.append({key: result[key] for key in Check.__annotations__})
            self.valid_loss = min(check["valid_loss"] for check in self.curve)
        if points := self.training_curve[-1:] + self.curve[-1:]:
            latest = max(points, key=lambda point: point["step"])
            self.epoch, self.train_loss = latest["epoch"], latest["train_loss"]

    @property
    def silence(self) -> float:
        """Give the seconds since the run last reported."""
        return time.time() - self.heard_at

    @property
    def stalled(self) -> bool:
        """Say whether the run has been silent for longer than it should."""
        return self.silence > self.patience


class Activity(BaseModel):
    """The driver writes this every few seconds, and `study.status` reads it."""

    host: str
    process: int
    time: float
    active: bool = False
    workers: int = 0
    seconds_left: float | None = None  # of the work that the driver was asked for
    dashboard: str | None = None
    token_file: Path | None = None  # holds the token that opens the dashboard
    runs: dict[str, RunningRun] = {}
    failures: dict[str, str] = {}

    @classmethod
    def now(cls, **facts: Any) -> Self:
        """Describe this process at this moment."""
        return cls(host=socket.gethostname(), process=os.getpid(), time=time.time(), **facts)

    def write(self, writer: FolderWriter) -> None:
        """Replace the folder's note."""
        writer.write(_FILE, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the folder's note, with nothing running if its driver has gone."""
        path = folder / _FILE
        try:
            note = cls.model_validate(read_json(path)) if path.exists() else cls.now()
        except ValidationError:
            raise DamagedFile(path) from None
        if not (note.active and note._driver_lives()):
            note.active, note.runs, note.dashboard, note.token_file = False, {}, None, None
        return note

    def _driver_lives(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.time < _SILENCE_SECONDS
        with suppress(psutil.Error):
            driver = psutil.Process(self.process)  # its number may have gone to a later process
            return driver.create_time() <= self.time and driver.status() != psutil.STATUS_ZOMBIE
        return False
