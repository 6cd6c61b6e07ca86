"""What the progress page, the journal and the token hold. test_watching.py has a real study."""

import math
import re
import statistics
import time
from dataclasses import replace
from html import unescape

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from study.console import trials
from study.console.activity import Activity, RunningRun
from study.console.page import SHOWN_TRIALS, Page
from study.execution.cluster import sign_in_token
from study.plan.schedule import UnderWay, seconds_left
from study.plan.study import Study
from study.search.journal import Journal
from study.store.ids import SearchId
from tests.browser import local_page, needs_chromium
from tests.studies import request, run_here, store

LSTM = SearchId("prediction", "lstm")
MARKUP = "<img src=x onerror=alert(1)>"


def page_of(study, **note):
    return Page(study).render(study.plan, Activity.now(**note))


def words(page):
    body = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def change(study, run_id, **facts):
    run = study.finished[run_id]
    study.add(replace(run, record=run.record | facts))


def test_a_run_has_a_fine_training_curve_that_agrees_with_its_checks(planted_file, tmp_path):
    scope = {"models": "lstm", "settings": "prediction", "trials": 1}
    study = run_here(planted_file, tmp_path, "search", network={"tokens_per_step": 128}, **scope)
    record = study.finished[LSTM.trial(0)].record
    assert (len(record["curve"]), len(record["training_curve"])) == (2, 24)

    def total(points):
        starts = [0, *(point["step"] for point in points[:-1])]
        return sum(p["train_loss"] * (p["step"] - s) for p, s in zip(points, starts, strict=True))

    assert total(record["training_curve"]) == pytest.approx(total(record["curve"]), rel=1e-5)


def test_finals_have_their_mean_and_spread_on_validation_text_alone(smoke_study):
    study = Study(smoke_study)
    text = words(page_of(study))
    for search in study.definition.network_searches:
        finals = study.results("finals", *search)
        scores = [math.exp(run.record["valid_loss"]) for run in finals]
        assert (
            f"{search.model} 2/2 {statistics.mean(scores):.5g} {statistics.stdev(scores):.3g}"
            in text
        )
        tested = [table[table.split == "test"] for table in (r.table("scores") for r in finals)]
        for score in (math.exp(table.loss.sum() / table.tokens.sum()) for table in tested):
            assert f" {score:.5g} " not in text


def test_a_search_is_led_and_drawn_by_its_own_metric(planted_file, tmp_path):
    scope = {"models": "ngram", "classifiers": "tfidf", "settings": "prediction", "trials": 3}
    study = run_here(planted_file, tmp_path, "finals", **scope)
    search, text = SearchId("prediction", "tfidf"), words(page := page_of(study))
    scores = [run.record["objective_score"] for run in study.trials(*search)]
    best = f"Trial {scores.index(max(scores))} leads, with a validation top1 of {max(scores):.5g}"
    assert best in text
    assert "validation top1, higher is better" in text
    assert "ngram 1/1" in text
    assert "prediction/ngram" not in text  # it has no trials
    assert "learning curves" not in page
    mirrored = optuna.load_study(study_name=str(search), storage=journal_of(study))
    assert (mirrored.metric_names, mirrored.best_value) == (["validation top1"], max(scores))


def test_the_page_follows_a_trial_from_running_to_finished(smoke_study):
    study = Study(smoke_study)
    last, note = study.finished.pop(LSTM.trial(1)), Activity.now(active=True)
    page, running = Page(study), RunningRun(params={}, heard_at=time.time(), patience=60)
    running.hear({"seconds": 1, "progress": 0.5, **last.record["curve"][0]})
    assert "prediction/lstm 1/2 trials" in words(page.render(study.plan, note))
    live = note.model_copy(update={"runs": {str(last.id): running}})
    assert "1 running, 50% 1 " in words(page.render(study.plan, live))
    study.add(last)
    page.forget(last.id)
    assert "prediction/lstm 2/2 trials" in words(page.render(study.plan, note))


def test_a_huge_search_shows_its_leader_and_few_others(smoke_study):
    study = Study(smoke_study)
    first = study.finished[LSTM.trial(0)]
    study.config = study.config.replace(trials=1000)
    study.definition = study.definition.replace(config=study.config)
    for number in range(1000):
        loss = 1 if number == 437 else 3 + number % 7 * 200  # the largest overflow
        study.add(replace(first, id=LSTM.trial(number), record=first.record | {"valid_loss": loss}))
    section = re.search(r'<article id="prediction/lstm">.*?</article>', page_of(study), re.DOTALL)[
        0
    ]
    assert "Trial 437 leads" in words(section)
    assert section.count("<tbody") == SHOWN_TRIALS
    assert len(section) < 40_000
    assert not re.search(r"\b(inf|nan)\b", section)


def test_the_time_left_is_known_before_any_run_has_finished(planted_file, tmp_path):
    study = store(request(planted_file, tmp_path, models="lstm", settings="modeling", trials=0))
    finals = {run_id: () for run_id in study.plan if run_id[:3] == ("finals", "modeling", "lstm")}
    assert seconds_left(study, finals, {}, workers=1) is None
    under_way = {next(iter(finals)): UnderWay(progress=0.25, seconds=100)}
    assert seconds_left(study, finals, under_way, workers=1) == pytest.approx(300 + 400, abs=1)


@pytest.mark.parametrize("unit", ["epochs", "steps"])
def test_a_longer_training_is_not_expected_to_make_its_updates_longer(planted_file, tmp_path, unit):
    def updating_seconds(length):
        scope = {"models": "lstm", "trials": 0, "network": {unit: length}}
        study = store(request(planted_file, tmp_path / str(length), **scope))
        final = next(run_id for run_id in study.plan if run_id.model == "lstm")
        updates = {run_id: () for run_id in study.plan if run_id.stage == "recursive"}
        return seconds_left(study, updates, {final: UnderWay(0.5, seconds=50 * length)}, 1)

    assert updating_seconds(40) == pytest.approx(updating_seconds(2))
    assert updating_seconds(2) > 100


def test_counting_and_training_say_nothing_of_each_others_time(planted_file, tmp_path):
    study = store(request(planted_file, tmp_path, models="lstm", settings="modeling", trials=0))
    first = {run_id.model: run_id for run_id in study.plan if run_id.stage == "finals"}
    both = dict.fromkeys([first["lstm"], first["ngram"]], ())
    halfway = UnderWay(progress=0.5, seconds=100)
    assert seconds_left(study, both, {first["lstm"]: halfway}, 1) == pytest.approx(100, abs=1)
    assert seconds_left(study, both, {first["ngram"]: halfway}, 1) is None


def test_a_log_line_has_a_runs_epoch_and_perplexities():
    run = RunningRun(params={}, heard_at=0, patience=60, host="node7")
    point = {"step": 5, "epoch": 0.5, "train_loss": math.log(200)}
    run.hear({"seconds": 9, "progress": 0.25, "training_curve": [point]})
    expected = "a on node7: running, 25%, epoch 0.5, training perplexity 200"
    assert trials.running_line("a", run) == expected


@pytest.mark.slow
@needs_chromium
def test_a_phone_shows_all_of_it_as_text_and_does_not_believe_an_old_page(smoke_study, tmp_path):
    study = Study(smoke_study)
    study.name = MARKUP + "x" * 100
    change(study, LSTM.trial(1), state="failed", valid_loss=None, error=f"{MARKUP}\n{MARKUP}")
    change(study, LSTM.trial(0), params={MARKUP: "y" * 100})
    del study.finished[name := next(run for run in study.plan if run.stage == "generation")]
    runs = {str(name): RunningRun(params={}, heard_at=0, patience=60, host=MARKUP)}
    note = Activity.now(active=True, runs=runs)
    with local_page((file := tmp_path / "progress.html").as_uri()) as (page, refused):
        page.set_viewport_size({"width": 390, "height": 800})
        file.write_text(Page(study).render(study.plan, note))
        page.goto(file.as_uri())
        page.click("summary")  # which also keeps the page from reloading
        assert page.inner_text("body").count(MARKUP) == 6
        assert f"{name} is stalled for" in page.inner_text("#problems")
        assert not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        heights = "labels => labels.map(label => label.getBoundingClientRect().height)"
        assert min(page.locator("svg text").evaluate_all(heights)) >= 11
        note.time -= 100
        file.write_text(Page(study).render(study.plan, note))
        page.reload()
        assert page.inner_text("#state").startswith("Last heard from")
        assert not page.is_visible("#running")
    assert not refused


def journal_of(study):
    return JournalStorage(JournalFileBackend(str(study.path / "journal.log")))


def test_optuna_dashboard_shows_perplexities_and_times_and_may_rename_a_search(study_copy):
    from optuna_dashboard import wsgi
    from werkzeug.test import Client

    study = Study(study_copy)
    last = study.finished.pop(LSTM.trial(1))
    (study_copy / "journal.log").unlink()
    journal, storage = Journal(study), journal_of(study)
    dashboard = Client(wsgi(storage))
    number = storage.get_study_id_from_name(str(LSTM))
    assert dashboard.post(f"/api/studies/{number}/rename", json={"study_name": "mine"}).json
    study.add(last)
    journal.update(LSTM)
    shown = dashboard.get(f"/api/studies/{storage.get_study_id_from_name(str(LSTM))}").json
    assert shown["objective_names"] == ["validation perplexity"]
    records = [run.record for run in study.trials(*LSTM)]
    assert [t["values"] for t in shown["trials"]] == [[math.exp(r["valid_loss"])] for r in records]
    mirrored = optuna.load_study(study_name=str(LSTM), storage=storage).trials
    seconds = [trial.duration.total_seconds() for trial in mirrored]
    assert seconds == pytest.approx([record["seconds"] for record in records], abs=1e-5)


def test_a_token_that_others_may_know_is_neither_used_nor_changed(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH")
    monkeypatch.setenv("HOME", str(tmp_path))
    token = tmp_path / ".ray" / "auth_token"
    assert sign_in_token() == sign_in_token() == token
    token.chmod(0o640)
    assert sign_in_token() is None
    token.chmod(0o600)
    token.write_text("the team's")
    assert sign_in_token() is None
    assert token.read_text() == "the team's"
