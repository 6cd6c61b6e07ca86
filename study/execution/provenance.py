"""This module records which code and which machine a command used."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import torch

from study.console.terminal import command_line
from study.hardware import device_name
from study.store.folder import Invocation

_LIBRARIES = ("torch", "ray", "optuna", "numpy", "pandas", "pyarrow", "scipy")


def _version_and_commit() -> tuple[str | None, str | None]:
    try:
        installed = metadata.distribution("driftstudy")
    except metadata.PackageNotFoundError:
        version, origin = None, {}
    else:
        version, origin = (
            installed.version,
            json.loads(installed.read_text("direct_url.json") or "{}"),
        )
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return version, origin.get("vcs_info", {}).get("commit_id")
    describe = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return version, subprocess.check_output(
            describe, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return version, None


def invocation(workers: int) -> Invocation:
    """Describe this command for `provenance.json`."""
    version, commit = _version_and_commit()
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": command_line(),
        "version": version,
        "commit": commit,
        "python": platform.python_version(),
        "libraries": {name: metadata.version(name) for name in _LIBRARIES},
        "hardware": device_name(torch.device("cuda" if torch.cuda.is_available() else "cpu")),
        "workers": workers,
    }
