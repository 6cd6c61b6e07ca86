"""Runs and machines that fail, through the real command and real Ray."""

import re
import signal
import subprocess

import psutil
import pytest

from study.execution.dispatcher import Failure
from study.plan.study import Study
from tests.engine import faulty
from tests.studies import (
    command,
    environment,
    needs_mounts,
    outcomes,
    run,
    run_here,
    started,
    wait_for,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def flags(planted_file, tmp_path):
    """Gives the flags of a small study of these models, to be run in `tmp_path`."""
    faulty.write_models(tmp_path, tmp_path / "note")

    def flags(models, config="", workers=1):
        resources = f"[resources]\ndashboard = false\nworkers = {workers}\n"
        (tmp_path / "study.toml").write_text(resources + config)
        scope = ["--models", models, "--settings", "modeling", "--until", "finals"]
        return [
            *("--corpus", planted_file, "--budget", "smoke", "--config", "study.toml"),
            *("--out", "study", *scope),
        ]

    return flags


def test_models_that_raise_lack_memory_or_die_are_given_up_and_the_rest_finish(flags, tmp_path):
    models = "lstm,mine:Raises,mine:Greedy,mine:Dies"
    printed = run("study.tune", *flags(models, workers=2), cwd=tmp_path, status=1)
    assert "Raises fails on a tiny text with KeyError" in printed
    assert "mine:Dies crashed in the quick checks" in printed
    assert 'raise KeyError("planted")' in printed
    for model, failure, cause in [
        ("Raises", Failure.ERROR, "KeyError: 'planted'"),
        ("Greedy", Failure.LOST, "can't allocate memory"),
        ("Dies", Failure.LOST, "its worker died"),
    ]:
        trial = f"search/modeling/mine@{model}/trial0"
        assert printed.count(f"{trial} will be tried again") == failure.value - 1
        assert re.search(f"{trial} is given up: .*{cause}", printed)
    folder = Study(tmp_path / "study")
    assert {run.id.model for run in folder.runs} == {"lstm"}
    assert len(folder.results("finals", "modeling", "lstm")) == 2
    assert run("study.status", tmp_path / "study").count("was given up") == 3


def test_a_model_that_never_returns_is_named_and_then_ended(flags, tmp_path):
    line = command("study.tune", *flags("mine:Hangs,lstm", "timeout_seconds = 16", workers=2))
    log, trial = tmp_path / "log", "search/modeling/mine@Hangs/trial0"
    with started(line, log, cwd=tmp_path) as driver:
        wait_for(lambda: f"{trial} seems stalled" in log.read_text(), "the run to be named")
        status = run("study.status", tmp_path / "study")
        assert driver.wait(120) == 1
    assert f"unknown while runs are stalled: {trial}" in status
    assert "left on" not in status
    assert "time.sleep(10**6)" in log.read_text()
    assert "silent for 16 s, which is its [resources] timeout_seconds" in log.read_text()
    assert len(Study(tmp_path / "study").results("finals", "modeling", "lstm")) == 2


def test_a_cuda_error_costs_one_process_and_changes_no_result(flags, planted_file, tmp_path):
    printed = run("study.tune", *flags("mine:BreaksItsCard"), cwd=tmp_path)
    assert len(re.findall("will be tried again: .*CUDA error", printed)) == 1
    calm = run_here(planted_file, tmp_path / "calm", "finals", models="lstm", settings="modeling")
    found = outcomes(Study(tmp_path / "study"), ["search"])
    assert (
        found["search/modeling/mine@BreaksItsCard/trial0"]
        == outcomes(calm)["search/modeling/lstm/trial0"]
    )
    assert all(state in ("complete", "pruned") for (state, *_), _ in found.values())


def test_a_model_that_fails_a_quick_check_is_warned_of_and_runs(flags, planted_file, tmp_path):
    """Each run gets a fresh process here, as long runs do, which changes no result."""
    models = "lstm,tests.models.test_conformance:Stateless"
    arguments = [*flags(models, "reuse_workers = false"), "--trials", 0, "--seeds", 1]
    printed = run("study.tune", *arguments, cwd=tmp_path)
    assert "Warning: Stateless does not carry its state from word to word" in printed
    scope = {"models": models, "settings": "modeling", "trials": 0, "seeds": 1}
    expected = outcomes(run_here(planted_file, tmp_path / "calm", "finals", **scope))
    assert len(expected) == 2
    assert outcomes(Study(tmp_path / "study")) == expected


def test_a_fault_in_the_driver_ends_the_study(flags, tmp_path):
    source = (
        "from study.store.writer import FolderWriter\nFolderWriter.add_run = lambda *_: 1 / 0\n"
    )
    (tmp_path / "spoilt.py").write_text(source + "from models.lstm import LSTM\n")
    printed = run("study.tune", *flags("spoilt:LSTM"), cwd=tmp_path, status=1)
    assert "ZeroDivisionError" in printed


def test_closing_the_terminal_stops_a_study_that_started_in_a_hard_place(flags, tmp_path):
    """TMPDIR is as long as Slurm makes it, and the user has modules with our packages' names."""
    (temporary := tmp_path / ("job" * 20)).mkdir()
    (tmp_path / "note").touch()
    (tmp_path / "models").mkdir()
    for name in ("study.py", "analysis.py", "corpora.py", "models/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module was run')")
    line = [*command("study.cli")[:1], "-P", "-c", "from study.cli import main; main()", "tune"]
    line = ["env", "--default-signal=HUP", *line]  # in case the tests run under nohup
    arguments = [*map(str, flags("mine:Dawdles", "[network]\nepochs = 1000")), "--out", "out"]
    log = tmp_path / "log"
    with started([*line, *arguments], log, cwd=tmp_path, TMPDIR=str(temporary)) as driver:
        wait_for(
            lambda: "Ray" in log.read_text() or (tmp_path / "out/activity.json").exists(), "it"
        )
        assert "running" in run("study.status", tmp_path / "out").splitlines()[0]
        wait_for(lambda: "running, " in run("study.status", tmp_path / "out"), "a run")
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(signal.SIGHUP)
        assert driver.wait(10) == 128 + signal.SIGHUP
    assert not [p for p in psutil.wait_procs(family, 5)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert "go on with:\n  driftstudy tune --out out" in log.read_text()
    assert "Warning" not in log.read_text()


def test_ray_failing_to_start_gives_one_line(flags, tmp_path):
    too_long = str(tmp_path / ("x" * 80))
    printed = run("study.tune", *flags("lstm"), cwd=tmp_path, status=1, RAY_TMPDIR=too_long)
    assert re.search(r"Error: Ray did not start \(.*socket.*\)\. If .*\n$", printed, re.IGNORECASE)
    assert "Traceback" not in printed


@needs_mounts
def test_a_full_temporary_disk_is_named(flags, tmp_path):
    script = 'mount -t tmpfs -o size=4k none /mnt; head -c 4096 /dev/zero >/mnt/full; exec "$@"'
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *command("study.tune", *flags("lstm"))]
    variables = environment(RAY_TMPDIR="/mnt")
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "temporary folder /mnt is full" in done.stderr
    assert "Traceback" not in done.stderr
