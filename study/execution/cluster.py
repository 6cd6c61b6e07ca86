"""Starting or joining Ray. Ray reads its settings on import, so nothing imports it before this."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from corpora.builtin.downloads import cache_folder
from corpora.errors import InputError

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
_WORKER_PACKAGES = ("corpora", "models", "study")


@dataclass(frozen=True)
class Connection:
    dashboard: str | None
    token_file: Path | None


def private_environment(home: Path) -> dict[str, str]:
    """Settings under which Ray listens on loopback, asks for a token and probes nothing."""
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
    """Ray itself would keep trying for minutes."""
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


@contextmanager
def connect(
    address: str | None, dashboard: bool, packages: Sequence[Path] = ()
) -> Iterator[Connection]:
    """A cluster's workers are sent our code, and the user's own `packages`."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its settings were made")
    options: dict[str, Any]
    if address is None:
        home = cache_folder().absolute() / "ray"
        os.environ.pop("RAY_AUTH_TOKEN", None)
        os.environ.update(private_environment(home) | _TASK_LOGS)
        token_file = home / _TOKEN
        options = {"include_dashboard": dashboard, "dashboard_host": "127.0.0.1"}
    else:
        check_address(address)
        os.environ.update(_QUIET)
        if address.startswith(("127.", "localhost")):
            os.environ.update(_LOOPBACK)
        token_file = None
        root = Path(__file__).parents[2]
        shipped = dict.fromkeys([*(root / name for name in _WORKER_PACKAGES), *packages])
        options = {"runtime_env": {"py_modules": list(map(str, shipped))}}
        options["runtime_env"]["env_vars"] = _TASK_LOGS
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        try:
            context = ray.init(
                address or "local", logging_level=logging.ERROR, log_to_driver=False, **options
            )
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"cannot join a Ray cluster at {address}: {error}") from None
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler prints a stack dump
        url = context.dashboard_url
        yield Connection(f"http://{url}" if url else None, token_file if url else None)
    finally:
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        kill(started)


def kill(processes: list[psutil.Process]) -> None:
    """Ray's agents outlive it by many seconds otherwise."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
