"""What becomes of runs that diverge, raise, or lose their worker; and checkpoints."""

import math

import pytest
import torch

from study.execution import dispatcher as rules
from study.execution import driver
from study.execution.work import Work
from study.folder import FolderWriter, RunId
from tests.studies import open_dispatcher, request, run, run_here

CPU = torch.device("cpu")
ONE_SEARCH = {"models": "drlm", "settings": "prediction"}


@pytest.fixture
def opened(planted_file, tmp_path):
    assignment = driver.assign(request(planted_file, tmp_path, trials=6, **ONE_SEARCH), gpu=False)
    warnings = []
    with FolderWriter(tmp_path) as writer:
        dispatcher = open_dispatcher(writer, assignment, warnings)
        yield dispatcher, assignment.definition.datasets["prediction"], warnings


def drive(dispatcher, data, error_of):
    """Returns the runs that were started."""
    started = []
    while run_id := dispatcher.next_run(1):
        started.append(run_id)
        job = dispatcher.job(run_id)
        if failure := error_of(run_id):
            dispatcher.fail(run_id, *failure)
        else:
            dispatcher.finish(run_id, **Work(job, data, CPU).advance(math.inf))
    return started


def test_a_search_that_cannot_run_stops_at_once_with_the_real_error(opened):
    dispatcher, data, _ = opened
    started = drive(dispatcher, data, lambda r: r.stage == "search" and ("KeyError: 'x'", False))
    assert [r.trial for r in started if r.stage == "search"] == [0] * rules.ATTEMPTS_AFTER_ERROR
    assert dispatcher.failures() == {"search/prediction/drlm/trial0": "KeyError: 'x'"}
    assert not dispatcher.folder.trials("prediction", "drlm")


def test_one_trial_that_raises_is_recorded_and_the_search_goes_on(opened):
    dispatcher, data, _ = opened
    faulty = RunId("search", "prediction", "drlm", 2)
    drive(dispatcher, data, lambda run_id: run_id == faulty and ("ValueError: no", False))
    assert dispatcher.folder.finished[faulty].record["state"] == "failed"
    assert not dispatcher.folder.missing()
    assert not dispatcher.failures()


def test_a_run_short_of_memory_gets_more_room_and_is_never_recorded_as_a_result(opened):
    dispatcher, _, _ = opened
    for _ in range(2):
        first = dispatcher.next_run(2)
        dispatcher.fail(first, "MemoryError", lost=True)
    assert dispatcher.next_run(2) == first
    assert dispatcher.next_run(2) is None
    for _ in range(rules.ATTEMPTS_AFTER_LOSS - 2):
        dispatcher.fail(first, "MemoryError", lost=True)
        following = dispatcher.next_run(2)
    assert following != first
    assert dispatcher.next_run(2) is not None
    assert first in dispatcher.folder.missing()


def test_diverged_trials_are_recorded_and_the_search_goes_on(planted_file, tmp_path):
    space = {"drlm": {"learning_rate": {"low": 0.01, "high": 1e20, "log": True}}}
    folder = run_here(planted_file, tmp_path, trials=5, space=space, **ONE_SEARCH)
    assert "diverged" in {run.record["state"] for run in folder.trials("prediction", "drlm")}
    assert folder.winner("prediction", "drlm").record["params"]["learning_rate"] < 1
    assert not folder.missing()


def test_a_search_that_only_diverges_stops_early_on_ray(planted_file, tmp_path):
    config = tmp_path / "wild.toml"
    config.write_text("[recipe.drlm]\nlearning_rate = 1e20\n[resources]\ndashboard = false")
    flags = ["--budget", "smoke", "--models", "drlm", "--settings", "modeling", "--trials", 30]
    flags += ["--config", config, "--out", tmp_path / "study"]
    printed = run("study.tune", "--corpus", planted_file, *flags, status=1)
    assert "first 4 trials all failed" in printed
    assert "not finite" in printed
    assert len(list(tmp_path.glob("study/runs/search/*/*/*"))) == 4


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_goes_on_from_its_one_checkpoint_to_the_same_result(opened, damaged):
    dispatcher, data, warnings = opened
    run_id = dispatcher.next_run(1)
    undisturbed = Work(dispatcher.job(run_id), data, CPU).advance(math.inf)
    work = Work(dispatcher.job(run_id), data, CPU)
    for _ in range(3):
        assert work.advance(0) is None
        dispatcher.writer.save_checkpoint(run_id, work.checkpoint())
    (checkpoint,) = dispatcher.folder.path.glob("checkpoints/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    resumed = Work(dispatcher.job(run_id), data, CPU).advance(math.inf)
    assert resumed["record"]["curve"] == undisturbed["record"]["curve"]
    assert resumed["record"].get("resumed_at") == (None if damaged else work.training.progress)
    assert any(str(checkpoint) in warning for warning in warnings) == damaged
    dispatcher.finish(run_id, **resumed)
    assert not checkpoint.exists()
