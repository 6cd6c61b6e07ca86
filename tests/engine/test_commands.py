"""The commands, on a real local Ray."""

import re
import signal
import subprocess

import pytest

from study.plan.study import Study
from study.runs.rerun import run_again
from tests import faults
from tests.corpora import mirror
from tests.engine import faulty
from tests.studies import (
    LEAN,
    command,
    environment,
    finished_runs,
    needs_mounts,
    outcomes,
    run,
    run_here,
    started,
    wait_for,
    write_corpus,
)

pytestmark = pytest.mark.slow


def test_sigterm_waits_for_runs_to_save_but_ctrl_c_after_it_does_not(unlabelled_file, tmp_path):
    """The run never gets to saving, as its model does not return."""
    log, note = tmp_path / "log", tmp_path / "note"
    faulty.write_models(tmp_path, note)
    (tmp_path / "lean.toml").write_text(LEAN)
    flags = ["--corpus", unlabelled_file, "--budget=smoke", "--config=lean.toml", "--out=s"]
    line = command("study.tune", *flags, "--models", "mine:NotesItsCard")
    with started(line, log, cwd=tmp_path) as driver:
        wait_for(note.exists, "the run to start")
        driver.terminate()
        wait_for(lambda: "Press Ctrl-C again" in log.read_text(), "the offer to stop at once")
        with pytest.raises(subprocess.TimeoutExpired):
            driver.wait(1)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(5) == 128 + signal.SIGTERM
    assert "go on with" in log.read_text()
    assert "SIGTERM received" not in log.read_text()


def test_a_moved_study_stops_and_goes_on_in_its_new_place_without_its_corpus(tmp_path):
    """Each run gets a fresh process here, as long runs do, which changes no result."""
    corpus = write_corpus(tmp_path / "c.csv", columns=("text", "year"))
    here, there = tmp_path / "here", tmp_path / "there"
    scope = {"models": "lstm", "settings": "modeling", "trials": 12}
    expected = outcomes(run_here(corpus, tmp_path / "calm", **scope))
    (tmp_path / "lean.toml").write_text(LEAN + "reuse_workers = false")
    flags = ["--corpus", corpus, "--budget", "smoke", "--config", "lean.toml", "--out", here]
    flags += [f"--{key}={value}" for key, value in scope.items()]
    with started(command("study.tune", *flags), log := tmp_path / "log", cwd=tmp_path) as driver:
        wait_for(lambda: len(finished_runs(here)) >= 2, "two finished runs")
        here.rename(there)
        assert driver.wait(60) == 1
    assert f"Error: {here} was moved or deleted" in log.read_text().splitlines()[-1]
    assert "Traceback" not in log.read_text()
    assert not here.exists()
    corpus.unlink()
    assert f"Go on with: python -m study.tune --out {there}" in run("study.status", there)
    assert outcomes(run_here(None, there)) == expected


@needs_mounts
def test_a_disk_that_turns_read_only_is_named_in_one_line(unlabelled_file, tmp_path):
    """The disk is swapped for a read-only view of itself, as a writer's lock forbids a remount."""
    (tmp_path / "disk").mkdir()
    (tmp_path / "lean.toml").write_text(LEAN)
    script = (
        '"$@" & until [ -e disk/s/activity.json ]; do sleep 0.05; done; '
        "mount --bind disk disk; mount -o remount,bind,ro disk; wait $!"
    )
    flags = ["--corpus", unlabelled_file, "--budget", "smoke", "--config", "lean.toml"]
    tune = command("study.tune", *flags, "--out", "disk/s")
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *tune]
    done = subprocess.run(line, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(
        r"Error: the disk cannot be used \(Read-only .* at disk/s/.*\n", done.stderr
    )


@needs_mounts
def test_a_full_disk_is_reported_and_the_same_study_finishes_later(unlabelled_file, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "quiet.toml").write_text(LEAN)
    script = 'mount -t tmpfs -o size=200k none disk; "$@"; status=$?; cp -r disk/s s; exit $status'
    flags = ["--corpus", unlabelled_file, "--budget", "smoke", "--config", "quiet.toml"]
    flags += ["--models", "lstm,drlm", "--settings", "modeling", "--out", "disk/s"]
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *command("study.tune", *flags)]
    done = subprocess.run(line, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"the disk is full .* at disk/s/", done.stderr)
    assert "Traceback" not in done.stderr
    assert finished_runs(tmp_path / "s")
    assert not Study(tmp_path / "s", thorough=True).damaged
    fresh = run_here(unlabelled_file, tmp_path / "fresh", models="lstm,drlm", settings="modeling")
    assert outcomes(run_here(unlabelled_file, tmp_path / "s")) == outcomes(fresh)


@pytest.mark.usefixtures("no_figures")
def test_a_study_on_ray_under_random_kills_is_that_of_a_calm_single_process(study_copy, tmp_path):
    killed, reference = tmp_path / "killed", Study(study_copy)
    commands = faults.commands_for(killed, write_corpus(tmp_path / "planted.csv"), scope={})
    log = faults.disturb(commands, killed, reference, kills=3, seed=1)
    assert [whom for whom, _ in log].count("driver") >= 2
    assert outcomes(Study(killed)) == outcomes(reference)
    calm = faults.tables(study_copy)
    assert len(calm) > 20
    assert faults.tables(killed) == calm


def test_a_run_of_any_stage_repeats_exactly(smoke_study):
    folder = Study(smoke_study)
    for stage in ("search", "finals", "recursive", "classification", "generation"):
        recorded = [r for r in folder.runs if r.id.stage == stage and "drlm" in r.id.model][-1]
        again = run_again(folder, recorded)
        assert again.record.get("valid_loss") == recorded.record.get("valid_loss")
        assert again.files == {name: recorded.read(name) for name in recorded.record["files"]}
    assert "matches the record" in run("study.rerun", smoke_study, "search/modeling/dwe/trial1")
    assert "no finished run" in run(
        "study.rerun", smoke_study, "search/modeling/dt/trial7", status=2
    )


def test_status_and_scaling_describe_a_finished_study(smoke_study):
    status = run("study.status", cwd=smoke_study.parents[1])
    assert "finished\nsearch 28/28, finals 28/28" in status
    assert re.search(r"^512 .*x", run("study.scaling", smoke_study), re.MULTILINE)


def test_a_dry_run_estimates_and_writes_nothing(planted_file, tmp_path):
    flags = ["--corpus", planted_file, "--models", "lstm", "--settings", "modeling", "--dry-run"]
    printed = run("study.tune", *flags, "--budget", "smoke", cwd=tmp_path)
    assert "To do: 13 of 13 runs (search 4, finals 4, classification 4, generation 1)" in printed
    assert re.search(r"Estimated time: \d+ s", printed)
    assert not list(tmp_path.iterdir())


def test_s2_is_downloaded_from_a_mirror_and_keeps_the_authors_splits(tmp_path, monkeypatch):
    with mirror.serve(mirror.write_s2(tmp_path / "mirror")) as address:
        variables = mirror.mirror_environment(address, tmp_path / "cache")
        flags = ["--corpus=s2", "--budget=smoke", "--models=drlm", "--dry-run"]
        printed = run("study.tune", *flags, cwd=tmp_path, **variables)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        folder = run_here("s2", tmp_path / "study", models="drlm")
    assert "Classification is skipped" in printed
    assert not folder.missing()
    listed = mirror.split_lists(mirror.made_up_records())
    for setting, prefix in [("prediction", "pred"), ("modeling", "model")]:
        scores = folder.results("finals", setting, "drlm")[0].table("scores")
        expected = {
            "valid": len(listed[f"{prefix}_val.txt"]),
            "test": len(listed[f"{prefix}_test.txt"]),
        }
        assert scores.split.value_counts().to_dict() == expected
