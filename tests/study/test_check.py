"""`driftstudy check`, through the real command, on text whose change is planted."""

import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from typer.testing import CliRunner

from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.splits.staleness import all_text
from corpora.text.subwords import whole_words
from study.bench.monitoring import null_verdict
from study.bench.null_corpora import Pool
from study.cli.app import app
from study.monitor import Verdict
from study.monitor.accuracy import _bunching, _score
from study.monitor.surges import RISE, History
from study.plan.study import Study
from tests.estimators import own
from tests.studies import request, run, run_here, store

LABELS, YEARS, YEARLY = ("amber", "birch", "coral"), 6, 600
STALENESS = {"settings": "staleness", "budget": "quick", "trials": 0}


def texts(count, seed, word=None, share=0.1):
    """Each has nine words by Zipf's law and one that mostly gives its label away."""
    random, zipf = np.random.default_rng(seed), 1 / np.arange(1, 1001)
    labels = random.choice(LABELS, count)
    hints = np.where(random.random(count) < 0.8, labels, random.choice(LABELS, count))
    words = random.choice(1000, (count, 9), p=zipf / zipf.sum())
    written = [" ".join([*(f"w{n}" for n in row), h]) for row, h in zip(words, hints, strict=True)]
    if word:
        written[: int(share * count)] = [f"{word} {text}" for text in written[: int(share * count)]]
    return pd.DataFrame({"Ticket body": written, "team": labels})


def corpus(path, threads=False):
    """With `threads`, each run of 25 texts shares a word of its own, and no column says so."""
    frame = texts(YEARS * YEARLY, seed=0)
    frame = with_thread_words(frame, "old") if threads else frame
    frame.assign(year=2001 + np.arange(len(frame)) // YEARLY).to_csv(path, index=False)
    return {"corpus": str(path), "text_column": "Ticket body", "label_column": "team"}


def with_thread_words(frame, stem):
    words = [f" {stem}{row // 25}" * (row % 2) for row in range(len(frame))]
    return frame.assign(**{"Ticket body": frame["Ticket body"] + words})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    place = tmp_path_factory.mktemp("check")
    given = STALENESS | {"corpus": corpus(place / "tickets.csv")}
    return run_here(None, place / "study", "finals", **given).path


def stored(place, threads=False, **given):
    """A study without any runs, which is all that a check needs."""
    given = STALENESS | {"corpus": corpus(place / "tickets.csv", threads)} | given
    return store(request(None, place / "study", **given)).path


def invoke(study, file, *flags, status):
    result = CliRunner().invoke(app, ["check", str(study), str(file), *flags])
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def check(study, tmp_path):
    def checked(frame, *flags, status, study=study, labelled=False):
        frame = frame if labelled else frame.drop(columns="team")
        frame.to_csv(tmp_path / "new.csv", index=False)
        output = invoke(study, tmp_path / "new.csv", "--json", *flags, status=status)
        return output if status == 2 else json.loads(output)

    return checked


def test_fresh_text_passes_and_the_study_is_left_alone(study, check):
    def contents():
        return {path: path.stat().st_mtime_ns for path in (study, *study.rglob("*"))}

    before, found = contents(), check(texts(600, 1), status=0)
    assert (found["verdict"], found["texts"], found["latest_period"]) == ("current", 600, "2006")
    assert found["language"]["ci_low"] <= 0 <= found["language"]["ci_high"]
    assert (found["language"]["causes"], found["accuracy"]) == ([], None)
    assert contents() == before
    score = Study(study).results("finals", "staleness", "tfidf")[0].record["valid_scores"]["top1"]
    needed = found["classifier"]["labels_needed"][0]
    assert 196 * math.sqrt(score * (1 - score) / needed["labels"]) == pytest.approx(5, abs=0.15)
    assert f"About {needed['labels']} labels" in found["sentences"][-1]


def test_a_new_word_raises_the_alarm_unless_it_is_tolerated(check):
    found = check(texts(600, 1, "zeitgeist"), status=3)
    assert found["language"]["causes"] == [{"word": "zeitgeist", "count": 60, "latest_count": 0}]
    assert "zeitgeist (60 against 0)" in found["sentences"][3]
    assert check(texts(600, 1, "zeitgeist"), "--tolerance", "20", status=0)["verdict"] == "current"


def test_a_thread_or_two_and_one_reposted_text_raise_no_alarm(check):
    one_thread = texts(600, 1, "zeitgeist").assign(talk=np.maximum(np.arange(600), 59))
    check(one_thread, "--cluster-column", "talk", status=0)
    two_threads = one_thread.assign(talk=np.where(one_thread.index < 30, 0, one_thread["talk"]))
    check(two_threads, "--cluster-column", "talk", status=0)
    check(one_thread.rename(columns={"talk": "thread_id"}), status=0)
    check(one_thread.rename(columns={"talk": "thread_id"}), "--cluster-column", "none", status=3)
    story = texts(1, 2, "zeitgeist", share=1)
    reposts = [story.replace("^", f"RT @user{n}: ", regex=True) for n in range(60)]
    found = check(pd.concat([texts(600, 1), *reposts]), status=0)
    assert found["dropped"] == {"copy of another text": 59}


def test_unnamed_threads_raise_no_alarm_if_the_study_has_them_too(check, tmp_path):
    new = with_thread_words(texts(600, 1), "new")
    check(new, status=0, study=stored(tmp_path, threads=True))
    check(new, status=3)


def test_the_studys_own_texts_and_too_few_texts_tell_nothing(check):
    found = check(texts(YEARS * YEARLY, 0).tail(200), status=0, labelled=True)
    assert (found["verdict"], found["texts"], found["accuracy"]) == ("cannot tell", 0, None)
    for count in (1, 100):
        found = check(texts(count, 1), status=0)
        assert found["verdict"] == "cannot tell"
        assert "too little" in found["sentences"][2]


def test_labels_give_the_accuracy_which_may_raise_the_alarm_alone(check):
    new = texts(600, 1)
    found = check(new.assign(team=new["team"].str.upper()[:300]), status=0, labelled=True)
    assert found["accuracy"]["labelled"] == 300
    for part in ("new", "latest"):  # the hint is right in 80% and a third of the rest
        assert found["accuracy"][part]["ci_low"] < 86.7 < found["accuracy"][part]["ci_high"]
    new.loc[:119, "team"] = "delta"
    found = check(new, status=3, labelled=True)
    assert found["language"]["verdict"] == "current"
    assert found["accuracy"]["new_labels"] == {"delta": 120}
    assert (
        found["accuracy"]["change"]["ci_low"] < -86.7 / 5 < found["accuracy"]["change"]["ci_high"]
    )
    check(new, "--score-tolerance", "30", status=0, labelled=True)
    assert check(new, "--label-column", "none", status=0, labelled=True)["accuracy"] is None
    assert "None of the new labels" in check(
        new.assign(team=new.index % 3), status=2, labelled=True
    )


def test_the_users_own_classifier_is_fitted_on_nothing_that_it_is_scored_on(check, tmp_path):
    study = stored(tmp_path, classifiers="tests.estimators.own:Recording")
    own.SEEN.clear()
    found = check(texts(50, 1), status=0, study=study, labelled=True)
    assert found["classifier"]["name"] == "tests.estimators.own:Recording"
    earlier = texts(YEARS * YEARLY, 0)["Ticket body"][:-YEARLY]
    assert [set(fitted) for fitted, _ in own.SEEN] == [set(earlier)]


@pytest.mark.parametrize(("setting", "status"), [("modeling", 3), ("prediction", 0)])
def test_a_study_with_a_vocabulary_of_words_says_what_it_can(check, tmp_path, setting, status):
    study = stored(tmp_path, settings=setting, models="ngram")
    found = check(texts(600, 1, "zeitgeist", share=0.2), status=status, study=study)
    if status:
        assert "zeitgeist (120 against few)" in found["sentences"][3]
    else:
        assert (found["verdict"], "go unseen" in found["notes"][-1]) == ("cannot tell", True)


def test_every_format_gives_the_same_answer_with_any_dates_or_none(study, tmp_path):
    new = texts(120, 1, "zeitgeist", share=0.5)[["Ticket body"]]
    new.assign(date="2007-01-31").to_csv(tmp_path / "one.csv", sep=";", encoding="utf-8-sig")
    new.assign(date="soon").to_json(tmp_path / "any.jsonl", orient="records", lines=True)
    new.set_axis(["text"], axis=1).to_parquet(tmp_path / "none.parquet")
    (tmp_path / "folder").mkdir()
    for number, text in enumerate(new["Ticket body"]):
        (tmp_path / "folder" / f"{number:03}.txt").write_text(text)
    outputs = [json.loads(invoke(study, file, "--json", status=3)) for file in tmp_path.iterdir()]
    assert [found["language"] for found in outputs] == 4 * [outputs[0]["language"]]


def test_bad_input_exits_with_2_and_names_the_cause(study, tmp_path):
    (new := tmp_path / "new.csv").write_text("text,n\nsome words,1\n")
    (empty := tmp_path / "empty.csv").write_text("text,n\n,1\n")
    bare = shutil.copytree(study, tmp_path / "bare", ignore=shutil.ignore_patterns("data"))
    for arguments, message in (
        ((study, tmp_path / "missing.csv"), "There is no file"),
        ((study, empty), "holds no text"),
        ((study, new, "--label-column", "kind"), "no column 'kind'"),
        ((study, new, "--tolerance", "inf"), "finite"),
        ((tmp_path, new), "not a study folder"),
        ((bare, new), "needs the study's text"),
    ):
        assert message in invoke(*arguments, status=2)


def test_running_text_is_refused(running_text, tmp_path):
    study = store(request(running_text, tmp_path / "study")).path
    assert "no latest period" in invoke(study, running_text / "test.txt", status=2)


@pytest.mark.slow
def test_the_module_form_sets_the_status_and_loads_neither_ray_nor_torch(study, tmp_path):
    texts(600, 1, "zeitgeist")[["Ticket body"]].to_csv(tmp_path / "new.csv")
    output = run("study.check", study, tmp_path / "new.csv", status=3, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert imported & {"pandas", "ray", "torch"} == {"pandas"}
    assert "The models have fallen behind." in output


def test_subwords_are_joined_into_the_words_that_were_read():
    frame = (
        texts(300, 0).set_axis(["text", "label"], axis=1).assign(year=2001 + np.arange(300) // 50)
    )
    frame["text"] += " naïve 東京"
    read = load_corpus(CorpusOptions("words"), frame)
    data = read.dataset("staleness")
    joined = whole_words(data, all_text(data))
    assert np.array_equal(joined.rows.offsets, read.words.rows.offsets)
    spelt = [np.array(words.names)[words.rows.values] for words in (joined, read.words)]
    assert np.array_equal(*spelt)


def test_the_loss_of_a_surge_is_as_documented():
    history = History(sparse.csr_array([[9_000.0, 0], [999, 1]]), np.array([0, 1]), 0.5)
    text = sparse.csr_array([[30.0, 50], [30, 2], [30, 2], [55, 1]])
    uses = history.uses(text, history.spans(np.array([2, 1]))[1])
    # The count of 50 is cut to 2, which leaves 7. The latest period's rate is the higher one.
    assert uses.loss == pytest.approx(7 / 200 * math.log(1 + (7 - 2) / (200 / 1_000) - RISE))


def test_a_score_has_wilsons_interval_which_threads_widen():
    hits, alone, one_label = np.arange(1000) < 800, np.arange(1000), np.zeros(1000, int)
    wilson = stats.binomtest(800, 1000).proportion_ci(method="wilson")
    plain = _score(hits.astype(float), alone, one_label, 1, 1)
    assert (plain.ci_low, plain.ci_high) == pytest.approx(100 * np.array(wilson), abs=0.02)
    named = _score(hits.astype(float), alone // 25, one_label, 1, 1)
    hidden = _score(hits.astype(float), alone, alone // 100, 25, 1)
    for found in (named, hidden):
        assert found.ci_high - found.ci_low == pytest.approx(500 * np.ptp(wilson), rel=0.1)
    random = np.random.default_rng(0)
    latest, threads = random.integers(20, size=5000), np.repeat(random.integers(20, size=40), 25)
    assert _bunching(random.integers(20, size=1000), latest) < 3 < 8 < _bunching(threads, latest)


def test_the_benchmark_draws_null_corpora_that_raise_no_alarm():
    pool = Pool(texts(8_000, 3)["Ticket body"], np.split(np.arange(8_000), 20))
    verdict = null_verdict(pool, "threads and reposts", np.random.default_rng(0))
    assert verdict is Verdict.CURRENT
