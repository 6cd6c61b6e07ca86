"""`activity.json`: what the driver is doing or last did. It is no part of the record."""

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from study.folder import FolderError, RunId
from study.folder.files import read_json, to_json, write_whole

_FILE = "activity.json"
_SILENCE_SECONDS = 120


def write(
    folder: Path,
    workers: int,
    dashboard: str | None,
    running: Mapping[RunId, float],
    failures: Mapping[str, str],
) -> None:
    note = {
        "host": socket.gethostname(),
        "process": os.getpid(),
        "time": time.time(),
        "workers": workers,
        "dashboard": dashboard,
        "running": {str(run_id): done for run_id, done in running.items()},
        "failures": failures,
    }
    write_whole(folder / _FILE, to_json(note))


def read(folder: Path) -> dict[str, Any]:
    """The last note, with nothing running if its driver has gone."""
    try:
        note = read_json(folder / _FILE)
    except FolderError:
        return {"workers": 0, "dashboard": None, "running": {}, "failures": {}}
    gone = note["host"] == socket.gethostname() and not psutil.pid_exists(note["process"])
    if gone or time.time() - note["time"] > _SILENCE_SECONDS:
        note |= {"running": {}, "dashboard": None}
    return note
