"""This module starts or joins Ray. Ray reads its settings on import, so only this may begin it."""

import atexit
import logging
import os
import re
import secrets
import shutil
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from corpora.builtin.downloads import cache_folder
from corpora.errors import CommandFailed, InputError
from study.define.own_code import OUR_PACKAGES
from study.execution.stopping import kill

# These settings rest on side effects, which were checked in this version of Ray.
CHECKED_RAY = "2.61"
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_TUNE = {
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # a run's task fails for the dashboard's sake alone
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner however quiet it is told to be
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the folder is the record, not Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the limit
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
# Ray would start an idle worker for each core, which Tune cannot use: its own have other variables.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
_TASK_LOGS = {
    "RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1",  # opens a reused worker's log at the run's start
    "RAY_WARN_BLOCKING_GET_INSIDE_ASYNC": "0",  # a worker blocks in a thread, and not in its loop
}
# The driver keeps its own of these: a callback such as W&B's looks for its key in the real home.
_RAYS_OWN = ["HOME", "USERPROFILE", "TMPDIR"]
_TOKEN = Path(".ray", "auth_token")
_OUR_TOKEN = "driftstudy-"  # begins a token that we made
_LONGEST_TMPDIR = 36  # Ray puts sockets below it, and their paths are limited to 107 bytes
_LEAST_TMP_BYTES = 20 * 2**20
_VERSIONS = re.compile(r"Ray: (\S+)\s+Python: (\S+)")  # the cluster's and ours, if they differ


@dataclass(frozen=True)
class Connection:
    """A connection tells the user where the dashboard is, and what opens it."""

    dashboard: str | None
    token_file: Path | None


def private_environment(home: Path) -> dict[str, str]:
    """Make settings under which Ray listens on loopback, asks for a token and probes nothing."""
    _make_token(token := home / _TOKEN)
    home.chmod(0o700)
    # Without this file in its home the dashboard asks the clouds' metadata addresses where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **_LOOPBACK,
        **_QUIET,
        **_NO_SPARE_WORKERS,
        "HOME": str(home),
        "USERPROFILE": str(home),  # which is the home on Windows
        "PYTHONUSERBASE": site.getuserbase(),  # packages in the real home stay importable
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
    }


def _make_token(path: Path) -> None:
    """Write a token, unless the file holds one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or not path.stat().st_size:
        path.touch(mode=0o600)
        path.write_text(_OUR_TOKEN + secrets.token_hex(32))


def sign_in_token() -> Path | None:
    """Find or make the token that `ray get-auth-token` prints, as the dashboard's sign-in advises.

    One that we did not make is passed over, since all the users of some cluster may know it.
    """
    with suppress(OSError, RuntimeError):  # the home may be read-only, or there may be none
        path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / _TOKEN).absolute()
        if not path.exists():
            _make_token(path)
        is_private = os.name != "posix" or not path.stat().st_mode & 0o077
        if is_private and path.read_bytes().startswith(_OUR_TOKEN.encode()):
            return path
    return None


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
        raise InputError(
            "Ray was imported before the study could make its settings: if a model of your own "
            "imports it, as for a Tune callback, move that to another file"
        )
    if address is None:
        os.environ.pop("RAY_AUTH_TOKEN", None)
        settings = _local_settings()
    else:
        check_address(address)
        settings = _QUIET | (_LOOPBACK if address.startswith(("127.", "localhost")) else {})
    private = {name: settings.pop(name) for name in _RAYS_OWN if name in settings}
    # Once Ray's threads read the environment, adding a variable to it can crash the process.
    os.environ.update(settings | _TUNE)
    with _environment(private):
        import ray
    if address is None and not ray.__version__.startswith(f"{CHECKED_RAY}."):
        raise InputError(
            f"only Ray {CHECKED_RAY} is known to stay on this machine when a study starts it, and "
            f'this is Ray {ray.__version__}: pip install "ray[tune,default]=={CHECKED_RAY}.*", '
            "or join a cluster with --address"
        )
    return private


def _local_settings() -> dict[str, str]:
    try:
        settings = private_environment(cache_folder().absolute() / "ray")
    except OSError:  # the cache is read-only, so the token lasts for this command only
        home = tempfile.mkdtemp(prefix="driftstudy-")
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        settings = private_environment(Path(home))
    if token := sign_in_token():
        settings["RAY_AUTH_TOKEN_PATH"] = str(token)
    if len(os.fsencode(os.environ.get("TMPDIR", ""))) > _LONGEST_TMPDIR:
        # The dashboard's processes make sockets in TMPDIR itself, whatever RAY_TMPDIR says.
        settings |= {"TMPDIR": "/tmp", "RAY_TMPDIR": os.environ.get("RAY_TMPDIR", "/tmp")}
    return settings | _TASK_LOGS


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _local_services(dashboard: bool) -> Iterator[None]:
    """Choose how a local Ray starts its services, for which `ray.init` has no options.

    The dashboard's agent takes any free port. A second Ray on the machine would otherwise find the
    usual one taken, start some seconds late, and show no logs. The API server and the two monitors
    are processes that serve only the dashboard here.
    """
    from ray._private import node, parameter

    monitors: dict[str, Any] = {"no_monitor": not dashboard, "include_log_monitor": dashboard}
    chosen = partial(parameter.RayParams, dashboard_agent_listen_port=0, **monitors)
    with (
        patch.object(parameter, "RayParams", chosen),
        nullcontext() if dashboard else patch.object(node.Node, "start_api_server"),
    ):
        yield


@contextmanager
def connect(
    address: str | None, dashboard: bool, packages: Sequence[Path] = ()
) -> Iterator[Connection]:
    """Start Ray, or join a cluster and send its workers our code and the user's `packages`."""
    private = import_ray(address)
    import ray

    from study.hardware import cores

    root = Path(__file__).parents[2]
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        _check_temporary_disk()
        options |= {"include_dashboard": dashboard, "dashboard_host": "127.0.0.1"}
        options["num_cpus"] = cores()
        if sys.platform == "darwin":
            options["num_gpus"] = 0  # Ray would count Apple's, which our models do not use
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
                nullcontext() if address else _local_services(dashboard),
            ):
                context = ray.init(address or "local", **options)
        except Exception as error:  # Ray has no one error for a start that fails
            raise _start_failure(address, error) from None
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler prints a stack dump
        url = context.dashboard_url
        token_file = Path(os.environ["RAY_AUTH_TOKEN_PATH"]) if url and private else None
        yield Connection(f"http://{url}" if url else None, token_file)
    finally:
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        kill(started)


def temporary_folder() -> str:
    """Name the folder under which a local Ray keeps its logs and sockets."""
    return os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"


def _check_temporary_disk() -> None:
    """Ray would take half a minute to fail on a full disk, and not say why."""
    folder = temporary_folder()
    if os.path.isdir(folder) and shutil.disk_usage(folder).free < _LEAST_TMP_BYTES:
        raise CommandFailed(
            f"Ray cannot start, since the disk of its temporary folder {folder} is full: "
            "make room there, or name another folder in RAY_TMPDIR"
        )


def _start_failure(address: str | None, error: Exception) -> Exception:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    if address and len(versions := _VERSIONS.findall(str(error))) == 2:
        (their_ray, their_python), (our_ray, our_python) = versions
        remedies = [f"use Python {their_python}"] if their_python != our_python else []
        if their_ray != our_ray:
            remedies.append(f'pip install "ray[tune,default]=={their_ray}"')
        return InputError(
            f"the cluster at {address} has Ray {their_ray} and Python {their_python}, but this "
            f"command has Ray {our_ray} and Python {our_python}. They must be the same: "
            f"{' and '.join(remedies)}, or run this on the cluster with `ray job submit`"
        )
    if address:
        return InputError(f"cannot join a Ray cluster at {address}: {cause}")
    return CommandFailed(
        f"Ray did not start ({cause}). If the machine is busy, run the command again, or set "
        f"dashboard = false under [resources]. Ray's logs are under {temporary_folder()}/ray"
    )
