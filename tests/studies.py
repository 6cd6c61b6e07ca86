"""Running studies in tests: by command on real Ray, or in this process in a chosen order."""

import csv
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import torch

from models.hardware import keep_freed_memory
from study.console.terminal import console
from study.define.configuration import overlay
from study.define.request import Request
from study.execution.driver import begin
from study.execution.stopping import kill
from study.plan.study import Study
from study.runs.stages import finish
from study.runs.work import Work
from study.store.writer import FolderWriter
from tests.planted import planted_records
from tests.preloaded import TIMEOUT_SECONDS, Fork

ROOT = Path(__file__).parents[1]
QUICK_START = ROOT / "tests" / "quick_start"
# The dashboard and a second worker take longer to start than a small study takes to run.
LEAN = "[resources]\ndashboard = false\nworkers = 1\n"

needs_mounts = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode != 0,
    reason="needs a private mount namespace",
)


def write_corpus(path, records=None, columns=("text", "year", "label")):
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(attrgetter(*columns), records or planted_records((60,) * 12)))
    return path


def environment(**more):
    clean = {
        k: v for k, v in os.environ.items() if k not in ("RAY_ADDRESS", "CUDA_VISIBLE_DEVICES")
    }
    paths = f"{more.pop('PYTHONPATH', ROOT)}{os.pathsep}{QUICK_START}"
    return {**clean, "PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", "COLUMNS": "200", **more}


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, cwd=".", status=0, **variables):
    """Everything that the command printed."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with started(command(module, *arguments), log, cwd, **variables) as process:
            found = process.wait(TIMEOUT_SECONDS)
        printed = log.read_text()
    assert found == status, printed
    return printed


def start(line, log, cwd=".", **variables):
    """Start a command that appends to `log`. A plain `python -m` is forked, which is sooner."""
    Path(log).touch()
    read_at_start = {name for name in variables if name.startswith("PYTHON")} - {"PYTHONUSERBASE"}
    if line[:2] == [sys.executable, "-m"] and not read_at_start:
        return Fork(line[2], line[3:], cwd, environment(**variables), log)
    with open(log, "a") as file:
        return subprocess.Popen(
            line, cwd=cwd, env=environment(**variables), stdout=file, stderr=file
        )


@contextmanager
def started(line, log, cwd=".", **variables):
    """A command in its own process. If it outlasts the block, it is killed with all it started."""
    process = start(line, log, cwd, **variables)
    try:
        yield process
    finally:
        if process.poll() is None:
            leader = psutil.Process(process.pid)
            kill([leader, *leader.children(recursive=True)])
        process.wait()


def fetch(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None


def wait_for(condition, what, seconds=TIMEOUT_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def finished_runs(study):
    return {path.parent for path in study.glob("runs/*/*/*/*/run.json") if not path.parent.suffix}


def request(path, out, until=None, changed_code=None, **given):
    """Without a `path`, the request names no corpus and no budget, as `tune --out` does."""
    base = {"budget": "smoke", "corpus": {"corpus": str(path)}} if path else {}
    return Request(overlay(base, given), out, None, until, changed_code)


def drafted(path, out, **given):
    return request(path, out, **given).draft()


@contextmanager
def opened(asked, warnings=None):
    """Stores the study that is asked for, and yields its dispatcher and its datasets."""
    draft, warnings = asked.draft(), [] if warnings is None else warnings
    with FolderWriter(draft.path) as writer:
        with patch("study.execution.driver.warn", warnings.append), console.capture():
            dispatcher = begin(writer, draft, asked.scope(draft.definition))
        yield dispatcher, draft.datasets


def store(asked):
    """Stores a study without doing any of its runs."""
    with opened(asked) as (dispatcher, _):
        return dispatcher.study


def run_here(path, out, until=None, slots=1, order=0, warnings=None, device="cpu", **given):
    """The real dispatcher and work without Ray: `slots` runs at once, finishing in random order."""
    torch.set_num_threads(1)
    keep_freed_memory()
    chance = random.Random(order)
    with opened(request(path, out, until, **given), warnings) as (dispatcher, datasets):
        while dispatcher.has_work():
            while len(dispatcher.claimed) < slots and dispatcher.claim():
                pass
            job = dispatcher.load(chance.choice(list(dispatcher.claimed.values())))
            work = finish(Work(job, datasets[job.id.setting], torch.device(device)))
            dispatcher.finish(job.id, work.record, work.files)
    return Study(out)


def outcomes(folder, stages=None):
    """What the study's current runs found, without how long they took."""
    keys = ("state", "params", "valid_loss", "curve", "choice")
    return {
        str(run.id): (
            [run.record.get(key) for key in keys],
            {name: entry["sha256"] for name, entry in run.record["files"].items()},
        )
        for run in map(folder.finished.get, folder.plan)
        if run and (stages is None or run.id.stage in stages)
    }
