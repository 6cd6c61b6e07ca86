"""What released versions stored keeps working. Never regenerate these archives: add one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from analysis.results import Results
from analysis.sections import policies
from study.api import load_model, open_study
from study.define.config_file import read_config_file
from study.plan.study import Study
from study.runs.rerun import compare, run_again
from tests.studies import run_here
from tests.study.stored import KINDS, STORED, unpack


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks `study/`, its corpus and configuration, and the results first reported from it."""
    shutil.unpack_archive(STORED / "format-1.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path / "study", thorough=True)


def test_it_opens_whole_and_reports_the_same_means(stored):
    assert not stored.damaged
    assert not stored.missing()
    keys = ["setting", "model", "metric"]
    then = pd.read_csv("results.csv").set_index(keys)["mean"]
    now = Results(stored, "lstm").frames()[0].set_index(keys)["mean"]
    assert list(now[then.index]) == pytest.approx(list(then), rel=1e-4)


@pytest.mark.parametrize("model", ["lstm", "dt", "dwe", "drlm-id", "drlm"])
def test_its_weights_still_give_its_scores(stored, model):
    scores = stored.results("finals", "prediction", model)[0].table("scores")
    texts = pd.read_csv("planted.csv").iloc[scores.document].assign(loss=scores.loss.to_numpy())
    last = texts[texts.year == texts.year.max()]
    scored = open_study(stored.path).model(model, setting="prediction").score(list(last.text), 2007)
    assert list(scored.loss) == pytest.approx(list(last.loss), rel=1e-4)


def test_its_finals_rerun_within_the_tolerance_and_another_seed_does_not(stored):
    for model in stored.config.models:
        first, second = stored.results("finals", "prediction", model)[:2]
        again = run_again(stored, first)
        assert set(compare(first, again).values()) <= {"identical", "close"}
        assert compare(second, again)["scores.parquet"] == "different"


def test_its_recipes_still_train_and_it_can_grow(stored):
    trial = stored.winner("modeling", "drlm")
    again = run_again(stored, trial).record
    assert again["state"] == "complete"
    # Another processor rounds otherwise.
    assert again["valid_loss"] == pytest.approx(trial.record["valid_loss"], rel=1e-4)
    Path("planted.csv").unlink()
    grown = run_here(None, stored.path, trials=3, models="drlm,lstm-time")
    assert len(grown.trials("modeling", "drlm")) == 3
    added, *_ = grown.results("finals", "modeling", "lstm-time")
    assert "optimiser" not in added.record["recipe"]  # so it has Adam, as its rivals had
    assert all(grown.finished[run.id] == run for run in stored.runs)
    assert grown.searches.items() >= stored.searches.items()


def test_the_command_that_made_it_finds_nothing_to_do_or_to_change(stored):
    given = read_config_file(Path("small.toml"))
    before = (stored.path / "study.json").read_bytes()
    assert run_here(None, stored.path).finished == stored.finished
    assert (stored.path / "study.json").read_bytes() == before
    assert run_here("planted.csv", stored.path, **given).finished == stored.finished


@pytest.mark.slow
def test_an_unfinished_study_of_the_first_release_finishes_without_its_corpus(tmp_path):
    """Its driver was killed during the search, which goes on by today's rules."""
    shutil.unpack_archive(STORED / "format-1-unfinished.tar.xz", tmp_path)
    (tmp_path / "links.csv").unlink()
    before, warnings = Study(tmp_path / "study", thorough=True), []
    after = run_here(None, before.path, warnings=warnings)
    assert not warnings
    assert before.missing()
    assert not after.missing()
    assert all(after.finished[run.id] == run for run in before.runs)
    keys = ["setting", "model", "metric"]
    then = pd.read_csv(tmp_path / "results.csv").set_index(keys)["mean"].filter(like="ppl")
    now = Results(after, "lstm").frames()[0].set_index(keys)["mean"]
    assert len(then) == 28
    assert now[then.index].between(1, len(after.dataset("prediction").vocabulary)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_unfinished_study_of_each_kind_finishes_alike_without_its_corpus(
    kind, tmp_path, monkeypatch
):
    expected = pd.DataFrame(unpack(kind, tmp_path, monkeypatch)["results"])
    Path("planted.csv").unlink(missing_ok=True)
    shutil.rmtree("topics", ignore_errors=True)
    before, warnings = Study("unfinished"), []
    after = run_here(None, before.path, warnings=warnings)
    assert not warnings
    assert not after.missing()
    assert all(after.finished[run.id] == run for run in before.runs)
    assert any("resumed_at" in run.record for run in after.runs if run.id not in before.finished)
    pd.testing.assert_frame_equal(open_study(after.path).results(), expected, rtol=1e-3)


def test_the_file_that_repeats_a_sized_study_of_format_1_still_does(tmp_path):
    path = tmp_path / "repeat.toml"
    path.write_text('[corpus]\ncorpus = "sotu"\nreader_version = 2\n[search]\nlag = 1\nversion = 2')
    assert read_config_file(path) == {
        "corpus": {"corpus": "sotu"},
        "search": {"lag": 1},
        "optimiser": "adam",
    }


def test_a_saved_model_scores_as_it_did_and_goes_on_learning(tmp_path):
    """It is a Forecast that keep-current has brought up to 2006."""
    shutil.unpack_archive(STORED / "saved-model-1.tar.xz", tmp_path)
    model, then = load_model(tmp_path / "model.pt"), pd.read_csv(tmp_path / "scores.csv")
    assert (model.policy, model.learnt_until) == ("keep-current", "2006")
    assert list(model.update(then.text, 2007).loss) == pytest.approx(list(then.loss), rel=1e-4)
    assert model.learnt_until == "2007"
    assert list(model.score(then.text, 2008).loss) != pytest.approx(list(then.loss), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_study_of_each_kind_opens_whole_with_the_same_results(kind, tmp_path, monkeypatch):
    expected = pd.DataFrame(unpack(kind, tmp_path, monkeypatch)["results"])
    finished, unfinished = (Study(name, thorough=True) for name in ("finished", "unfinished"))
    assert not finished.damaged + unfinished.damaged
    # It lacks only the runs that follow the policies from one start.
    assert {run.part.rpartition("-")[2] for run in finished.missing()} <= {"start", "test"}
    assert unfinished.missing()
    assert len(finished.finished) == len(list(tmp_path.glob("finished/runs/*/*/*/*")))
    pd.testing.assert_frame_equal(open_study("finished").results(), expected, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_saved_models_of_each_kind_do_what_they_did(kind, tmp_path, monkeypatch):
    expected = unpack(kind, tmp_path, monkeypatch)
    assert {path.name for path in tmp_path.glob("models/*")} == set(expected["models"])
    for file, then in expected["models"].items():
        assert_does_what_it_did(load_model(f"models/{file}"), then, expected)


def assert_does_what_it_did(model, then, expected):
    texts, date = expected["texts"], then["date"]
    assert (model.policy, model.learnt_until) == (then["policy"], then["learnt_until"])
    assert list(model.score(texts, date).loss) == pytest.approx(then["loss"], rel=1e-4)
    if "generated" in then:
        assert model.generate("the", date).text[0] == then["generated"]
    if "probability" in then:
        found = model.classify(texts, date).probability
        assert list(found) == pytest.approx(then["probability"], abs=0.01)
    if "loss_after_update" in then:
        model.update(expected["new_texts"], date)
        found = model.score(texts, date + 1).loss
        assert list(found) == pytest.approx(then["loss_after_update"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dated", "staleness", "running"])
def test_updates_are_tuned_and_followed_as_they_were(kind, tmp_path, monkeypatch):
    unpack(kind, tmp_path, monkeypatch)
    study = Study("finished")
    runs = [run for run in study.current_runs if run.id.stage in ("recursive", "policies")]
    runs = [run for run in runs if run.id.seed != 1 and run.id[1:3] != ("staleness", "lstm")]
    assert len(runs) >= 4
    for run in runs:
        again = run_again(study, run)
        assert set(compare(run, again).values()) <= {"identical", "close"}
        if run.id.seed is None:
            then, now = (one.record["choice"]["tried"] for one in (run, again))
            assert now == [pytest.approx(tried, rel=1e-3) for tried in then]


@pytest.mark.slow
def test_a_staleness_study_gives_no_advice_until_its_policies_share_a_start(tmp_path, monkeypatch):
    unpack("staleness", tmp_path, monkeypatch)
    before = Study("finished")
    assert "as --out, adds those runs" in policies.answer(Results(before, "lstm"))
    advised = open_study("finished").model("lstm").policy
    after = run_here(None, before.path, models="lstm")
    assert all(after.finished[run.id] == run for run in before.runs)
    [record] = policies.answer(Results(after, "lstm"))
    assert record.question == "advice"
    assert open_study("finished").model("lstm").policy == advised is not None
