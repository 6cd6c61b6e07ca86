"""This module starts or joins Ray. Ray reads its settings on import, so only this may begin it."""

import logging
import os
import secrets
import shutil
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from corpora.builtin.downloads import cache_folder
from corpora.errors import InputError
from study.config.own_code import OUR_PACKAGES
from study.console.terminal import CommandFailed

_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Lets the dashboard show each run's own part of a reused worker's log.
_TASK_LOGS = {"RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1"}
_TOKEN = Path(".ray", "auth_token")
_LONGEST_TMPDIR = 36  # Ray puts sockets below it, and their paths are limited to 107 bytes
_LEAST_TMP_BYTES = 20 * 2**20


@dataclass(frozen=True)
class Connection:
    """A connection tells the user where the dashboard is, and what opens it."""

    dashboard: str | None
    token_file: Path | None


def private_environment(home: Path) -> dict[str, str]:
    """Make settings under which Ray listens on loopback, asks for a token and probes nothing."""
    (home / _TOKEN).parent.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    # Without this file in its home the dashboard asks the clouds' metadata addresses where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = home / _TOKEN
    if not token.exists() or not token.stat().st_size:
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
    return {
        **_LOOPBACK,
        **_QUIET,
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # packages in the real home stay importable
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
    }


def check_address(address: str) -> None:
    """Refuse an address at which nothing answers. Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) >= 2**16:
        raise InputError(
            "--address takes the head's own address (HOST:6379, or auto) on a machine of "
            "the cluster; from elsewhere, use `ray job submit`"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None


@cache
def import_ray(address: str | None) -> dict[str, str]:
    """Import Ray under our settings, and return those that only its own processes may keep."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its settings were made")
    if address is None:
        os.environ.pop("RAY_AUTH_TOKEN", None)
        settings = private_environment(cache_folder().absolute() / "ray") | _TASK_LOGS
        if len(os.fsencode(os.environ.get("TMPDIR", ""))) > _LONGEST_TMPDIR:
            os.environ.setdefault("RAY_TMPDIR", "/tmp")
    else:
        check_address(address)
        settings = _QUIET | (_LOOPBACK if address.startswith(("127.", "localhost")) else {})
    # A callback such as W&B's looks for its key in the user's real home.
    private = {"HOME": settings.pop("HOME")} if "HOME" in settings else {}
    os.environ.update(settings)
    with _environment(private):
        import ray  # noqa: F401
    return private


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def connect(
    address: str | None, dashboard: bool, packages: Sequence[Path] = ()
) -> Iterator[Connection]:
    """Start Ray, or join a cluster and send its workers our code and the user's `packages`."""
    private = import_ray(address)
    import ray

    from study.execution.machine import cores

    root = Path(__file__).parents[2]
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        options |= {"include_dashboard": dashboard, "dashboard_host": "127.0.0.1"}
        options["num_cpus"] = cores()
    else:
        shipped = dict.fromkeys([*(root / name for name in OUR_PACKAGES), *packages])
        options["runtime_env"] = {"py_modules": list(map(str, shipped)), "env_vars": _TASK_LOGS}
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        try:
            # Workers look in Ray's starting folder first, and the user's may hold a `study.py`.
            with (
                tempfile.TemporaryDirectory() as empty,
                chdir(empty if address else root),
                _environment(private),
            ):
                context = ray.init(address or "local", **options)
        except Exception as error:  # Ray has no one error for a start that fails
            raise _start_failure(address, error) from None
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler prints a stack dump
        url = context.dashboard_url
        token_file = Path(private["HOME"], _TOKEN) if url and private else None
        yield Connection(f"http://{url}" if url else None, token_file)
    finally:
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        kill(started)


def temporary_folder() -> str:
    """Name the folder under which a local Ray keeps its logs and sockets."""
    return os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"


def _start_failure(address: str | None, error: Exception) -> Exception:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    if address:
        return InputError(f"cannot join a Ray cluster at {address}: {cause}")
    folder = temporary_folder()
    if os.path.isdir(folder) and shutil.disk_usage(folder).free < _LEAST_TMP_BYTES:
        return CommandFailed(
            f"Ray did not start, since the disk of its temporary folder {folder} is full: "
            "make room there, or name another folder in RAY_TMPDIR"
        )
    return CommandFailed(
        f"Ray did not start ({cause}). If the machine is busy, run the command again, or set "
        f"dashboard = false under [resources]. Ray's logs are under {folder}/ray"
    )


def kill(processes: list[psutil.Process]) -> None:
    """End these processes. Ray's agents would otherwise outlive it by many seconds."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
