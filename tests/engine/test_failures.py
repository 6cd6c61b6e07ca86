"""Runs and machines that fail, through the real command and real Ray."""

import re
import signal
import subprocess
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from study.console.activity import Activity
from study.execution.dispatcher import Failure
from study.plan.study import Study
from study.runs.payloads import load_tensors
from tests.engine import faulty
from tests.studies import (
    command,
    environment,
    needs_mounts,
    opened,
    outcomes,
    request,
    run,
    run_here,
    started,
    wait_for,
)

pytestmark = pytest.mark.slow

HANGING_CALLBACK = """
import time

from ray.tune import Callback

class Hangs(Callback):
    def on_trial_start(self, **_):
        time.sleep(10**6)
"""
SLOW_DISK = """
import time

from study.store.writer import FolderWriter

def add_run_slowly(*arguments, add_run=FolderWriter.add_run):
    time.sleep(0.5)
    return add_run(*arguments)

FolderWriter.add_run = add_run_slowly
"""


def small_study(corpus, place, models, config="", workers=1):
    """The flags of a small study of these models, to be run in `place`."""
    faulty.write_models(place, place / "note")
    resources = f"[resources]\ndashboard = false\nworkers = {workers}\n"
    (place / "study.toml").write_text(resources + config)
    return [
        *("--corpus", corpus, "--budget", "smoke", "--config", "study.toml", "--out", "study"),
        *("--models", models, "--settings", "modeling", "--until", "finals"),
    ]


@pytest.fixture
def flags(unlabelled_file, tmp_path):
    return partial(small_study, unlabelled_file, tmp_path)


def first_trial(model):
    return f"search/modeling/mine@{model}/trial0"


@pytest.fixture(scope="module")
def troubled(unlabelled_file, tmp_path_factory):
    """One study of a sound model, beside one for each way in which a model's runs can fail."""
    place = tmp_path_factory.mktemp("troubled")
    models = "mine:Hangs,mine:Raises,mine:Perishes,mine:BreaksItsCard,drlm,lstm"
    config = "timeout_seconds = 16\n[recipe.drlm]\nlearning_rate = 1e20"
    flags = [*small_study(unlabelled_file, place, models, config, workers=2), "--trials", 6]
    log, stall = place / "log", f"{first_trial('Hangs')} seems stalled"
    with started(command("study.tune", *flags), log, cwd=place) as driver:
        wait_for(lambda: stall in log.read_text() or driver.poll(), "the run to be named")
        driver.send_signal(signal.SIGSTOP)  # so that the run is not ended before `status` looks
        while_stalled = run("study.status", place / "study")
        driver.send_signal(signal.SIGCONT)
        assert driver.wait(600) == 1, log.read_text()
    study = Study(place / "study")
    return SimpleNamespace(study=study, printed=log.read_text(), while_stalled=while_stalled)


@pytest.mark.parametrize(
    ("model", "failure", "cause"),
    [
        ("Raises", Failure.ERROR, "KeyError: 'planted'"),
        ("Perishes", Failure.LOST, "can't allocate memory"),
    ],
)
def test_a_run_that_keeps_failing_is_given_up(troubled, model, failure, cause):
    trial = first_trial(model)
    assert troubled.printed.count(f"{trial} will be tried again") == failure.value - 1
    assert re.search(f"{trial} is given up: .*{cause}", troubled.printed)


def test_a_model_that_raises_or_dies_is_named_with_the_cause(troubled):
    assert "Raises fails on a tiny text with KeyError" in troubled.printed
    assert 'raise KeyError("planted")' in troubled.printed
    assert "mine:Perishes crashed in the quick checks" in troubled.printed
    deaths = f"{first_trial('Perishes')} will be tried again: its worker died"
    assert troubled.printed.count(deaths) == Failure.LOST.value / 2


def test_a_model_that_never_returns_is_named_and_then_ended(troubled):
    assert f"unknown while runs are stalled: {first_trial('Hangs')}" in troubled.while_stalled
    assert "left on" not in troubled.while_stalled
    assert "time.sleep(10**6)" in troubled.printed
    assert "silent for 16 s, which is its [resources] timeout_seconds" in troubled.printed


def test_a_search_that_only_diverges_stops_early(troubled):
    assert "first 4 trials of the search modeling/drlm all failed" in troubled.printed
    assert "not finite" in troubled.printed
    assert len(troubled.study.trials("modeling", "drlm")) == 4


def test_a_cuda_error_costs_one_process_and_changes_no_result(troubled, unlabelled_file, tmp_path):
    assert len(re.findall("will be tried again: .*CUDA error", troubled.printed)) == 1
    calm = run_here(unlabelled_file, tmp_path, "search", models="lstm", settings="modeling")
    expected = outcomes(calm)["search/modeling/lstm/trial0"]
    assert outcomes(troubled.study)[first_trial("BreaksItsCard")] == expected
    trials = troubled.study.trials("modeling", "mine:BreaksItsCard")
    assert {trial.record["state"] for trial in trials} <= {"complete", "pruned"}


def test_the_other_models_finish(troubled):
    study = troubled.study
    assert {run.id.model for run in study.runs} == {"lstm", "mine:BreaksItsCard", "drlm", "ngram"}
    for model in ("lstm", "mine:BreaksItsCard"):
        assert len(study.results("finals", "modeling", model)) == 2
    assert run("study.status", study.path).count("was given up") == 4
    assert (study.path / "progress.html").read_text().count("was given up") == 4


@pytest.fixture(scope="module")
def flawed(planted_file, tmp_path_factory):
    """One study on a slow disk, with faults in the user's code that are worth no traceback."""
    place = tmp_path_factory.mktemp("flawed")
    (place / "spoilt.py").write_text(SLOW_DISK + "from ray.tune import Callback\n")
    tracking = '[tracking]\ncallbacks = ["spoilt:Callback"]'  # so that the driver imports it
    flags = small_study(planted_file, place, "tests.models.test_conformance:Stateless", tracking)
    flags += ["--classifiers", "mine:Picky", "--trials", 0, "--seeds", 1]
    printed = run("study.tune", *flags, cwd=place, status=1)
    return SimpleNamespace(study=Study(place / "study"), printed=printed)


def test_a_failed_quick_check_is_named(flawed):
    assert "Warning: Stateless does not carry its state from word to word" in flawed.printed


def test_a_slow_write_is_followed_up_although_no_run_is_left_to_keep_tune_going(flawed):
    """Left to itself, Tune would wait for ten minutes, and the fixture's command would time out."""
    (invocation,) = flawed.study.provenance
    assert "seconds" in invocation  # which is noted as the command ends
    assert not Activity.read(flawed.study.path).runs


def test_a_classifier_that_fails_later_is_named_and_the_rest_is_kept(flawed):
    cause = "The classifier mine:Picky failed in predict: ValueError: too many texts"
    assert cause in flawed.printed
    assert "Traceback" not in flawed.printed
    complete = {run.id.model for run in flawed.study.runs if run.complete}
    assert complete == {"tests.models.test_conformance:Stateless", "ngram", "tfidf"}


def test_a_hanging_callback_is_named_once_and_the_study_succeeds(flags, tmp_path):
    """Each run gets a fresh process here, which must also last to the study's end."""
    (tmp_path / "callbacks.py").write_text(HANGING_CALLBACK)
    tracking = '[tracking]\ncallbacks = ["callbacks:Hangs"]\ntimeout_seconds = 1'
    arguments = [*flags("lstm", "reuse_workers = false\n" + tracking), "--trials", 0, "--seeds", 1]
    printed = run("study.tune", *arguments, cwd=tmp_path, status=0)
    assert printed.count("callbacks:Hangs, whose on_trial_start did not return within 1 s") == 1
    complete = {one.id.model for one in Study(tmp_path / "study").runs if one.complete}
    assert complete == {"lstm", "ngram"}


def test_a_fault_in_the_driver_ends_the_study(flags, tmp_path):
    source = (
        "from study.store.writer import FolderWriter\nFolderWriter.add_run = lambda *_: 1 / 0\n"
    )
    (tmp_path / "spoilt.py").write_text(source + "from ray.tune import Callback\n")
    importing_it = '[tracking]\ncallbacks = ["spoilt:Callback"]'
    printed = run("study.tune", *flags("lstm", importing_it), cwd=tmp_path, status=1)
    assert "ZeroDivisionError" in printed


def test_closing_the_terminal_stops_a_study_that_started_in_a_hard_place(flags, tmp_path):
    """TMPDIR is as long as Slurm makes it, and the user has modules with our packages' names."""
    (temporary := tmp_path / ("job" * 20)).mkdir()
    (tmp_path / "models").mkdir()
    for name in ("study.py", "analysis.py", "corpora.py", "models/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module was run')")
    line = [*command("study.cli")[:1], "-P", "-c", "from study.cli import main; main()", "tune"]
    line = ["env", "--default-signal=HUP", *line]  # in case the tests run under nohup
    arguments = [*map(str, flags("lstm", "[network]\nepochs = 100000")), "--out", "out"]
    log, out = tmp_path / "log", tmp_path / "out"
    with started([*line, *arguments], log, cwd=tmp_path, TMPDIR=str(temporary)) as driver:
        wait_for((out / "activity.json").exists, "the driver's note")
        assert "running" in run("study.status", out).splitlines()[0]
        wait_for(lambda: any(r.progress for r in Activity.read(out).runs.values()), "training")
        assert "running, " in run("study.status", out)
        family = psutil.Process(driver.pid).children(recursive=True)
        assert not list(out.glob("checkpoints/*"))
        driver.send_signal(signal.SIGHUP)
        assert driver.wait(10) == 128 + signal.SIGHUP
    assert not [p for p in psutil.wait_procs(family, 5)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert "go on with:\n  driftstudy tune --out out" in log.read_text()
    assert "Warning" not in log.read_text()
    with opened(request(None, out)) as (dispatcher, _):
        saved = load_tensors(dispatcher.load(dispatcher.claim()).checkpoint)
    assert saved["training"]["step"] > 0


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
