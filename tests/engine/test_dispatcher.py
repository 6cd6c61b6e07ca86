"""What becomes of runs that diverge, raise, or lose their worker; and checkpoints."""

from itertools import islice

import pytest
import torch

from models.training import Training
from study.execution.dispatcher import Failure
from study.plan.study import Study
from study.runs.stages import finish, steps_of
from study.runs.work import Work
from study.store.ids import RunId
from tests.studies import opened, outcomes, request, run_here

CPU = torch.device("cpu")
ONE_SEARCH = {"models": "drlm", "settings": "prediction"}


@pytest.fixture
def search(planted_file, tmp_path):
    warnings = []
    with opened(request(planted_file, tmp_path, trials=6, **ONE_SEARCH), warnings) as found:
        dispatcher, datasets = found
        yield dispatcher, datasets["prediction"], warnings


def drive(dispatcher, data, failure_of=lambda _: None):
    """Returns the runs that were started. An exception counts as it does on a worker."""
    started = []
    while job := dispatcher.claim():
        started.append(job.id)
        try:
            if failure := failure_of(job.id):
                dispatcher.fail(job.id, failure, "KeyError: 'x'")
                continue
            work = finish(Work(dispatcher.load(job), data, CPU))
        except Exception as error:
            dispatcher.fail(job.id, Failure.ERROR, repr(error))
        else:
            dispatcher.finish(job.id, work.record, work.files)
    return started


@pytest.mark.parametrize("failure", Failure)
def test_a_search_that_cannot_run_stops_with_the_real_error_and_records_nothing(search, failure):
    dispatcher, data, _ = search
    started = drive(dispatcher, data, lambda run_id: run_id.model == "drlm" and failure)
    assert [r.trial for r in started if r.model == "drlm"] == [0] * failure.value
    assert dispatcher.given_up == {RunId("search", "prediction", "drlm", 0): "KeyError: 'x'"}
    assert not dispatcher.study.trials("prediction", "drlm")


def raise_in_training(monkeypatch, when):
    learn = Training.learn

    def faulty(training, batch):
        if training.step == 1 and when(training._recipe):
            raise ValueError("planted")
        learn(training, batch)

    monkeypatch.setattr(Training, "learn", faulty)


@pytest.mark.slow
def test_a_trial_whose_own_values_raise_is_recorded_and_the_search_goes_on(search, monkeypatch):
    dispatcher, data, _ = search
    faulty = RunId("search", "prediction", "drlm", 2)

    def has_its_values(recipe):
        return faulty in dispatcher.claimed and recipe == dispatcher.claimed[faulty].recipe

    raise_in_training(monkeypatch, has_its_values)
    drive(dispatcher, data)
    assert dispatcher.study.finished[faulty].record["state"] == "failed"
    assert "ValueError: planted" in dispatcher.study.finished[faulty].record["error"]
    assert not dispatcher.study.missing()
    assert not dispatcher.given_up


@pytest.mark.parametrize("errors", [2, 4])
@pytest.mark.slow
def test_passing_errors_never_change_the_search(planted_file, tmp_path, monkeypatch, errors):
    """With four, the values that worked before fail too, so the trial is left for the next time."""
    scope = {"trials": 4, "until": "search", **ONE_SEARCH}
    calm = run_here(planted_file, tmp_path / "calm", **scope)
    faulty, left = RunId("search", "prediction", "drlm", 2), [True] * errors
    with opened(request(planted_file, tmp_path / "study", **scope)) as (dispatcher, datasets):
        raise_in_training(
            monkeypatch, lambda _: faulty in dispatcher.claimed and left and left.pop()
        )
        drive(dispatcher, datasets["prediction"])
    assert not left
    assert (faulty in Study(tmp_path / "study").finished) == (errors == 2)
    assert outcomes(run_here(planted_file, tmp_path / "study", **scope)) == outcomes(calm)


def test_a_run_that_is_lost_again_and_again_gets_more_room_until_it_ends(search):
    dispatcher, _, _ = search
    crowding = []
    for _ in range(Failure.LOST.value):
        first = dispatcher.claim().id
        dispatcher.fail(first, Failure.LOST, "MemoryError")
        crowding.append(dispatcher.crowding())
    assert crowding == [1, 2, 4, 8, 16, 1]
    assert dispatcher.claim().id != first
    assert first in dispatcher.study.missing()


def test_finishing_a_trial_does_not_plan_the_study_again(planted_file, tmp_path, monkeypatch):
    with opened(request(planted_file, tmp_path, trials=1000, seeds=100)) as (dispatcher, datasets):
        assert len(dispatcher.planned) > 12_000
        monkeypatch.delattr(Study, "plan_with")
        for _ in range(3):
            job = dispatcher.claim()
            work = finish(Work(job, datasets[job.id.setting], CPU))
            dispatcher.finish(job.id, work.record, work.files)
    assert len(dispatcher.missing) == len(dispatcher.planned) - 3


def test_diverged_trials_are_recorded_and_the_search_goes_on(planted_file, tmp_path):
    space = {"drlm": {"learning_rate": [0.01, 1e20]}}
    folder = run_here(planted_file, tmp_path, trials=5, space=space, **ONE_SEARCH)
    assert "diverged" in {run.record["state"] for run in folder.trials("prediction", "drlm")}
    assert folder.winner("prediction", "drlm").record["params"]["learning_rate"] < 1
    assert not folder.missing()


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_goes_on_from_its_one_checkpoint_to_the_same_result(search, damaged):
    dispatcher, data, warnings = search
    job = dispatcher.claim()
    undisturbed, work = finish(Work(job, data, CPU)), Work(job, data, CPU)
    for _ in islice(steps_of(work), 3):
        dispatcher.writer.save_checkpoint(job.id, work.checkpoint())
    (checkpoint,) = dispatcher.study.path.glob("checkpoints/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    resumed = finish(Work(dispatcher.load(job), data, CPU))
    assert resumed.curve == undisturbed.curve
    assert resumed.record.get("resumed_at") == (None if damaged else work.training.progress)
    assert any(str(checkpoint) in warning for warning in warnings) == damaged
    dispatcher.finish(job.id, resumed.record, resumed.files)
    assert not checkpoint.exists()
