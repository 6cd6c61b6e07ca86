import datetime
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial import distance

from study.api import load_model, open_study
from study.plan.study import Study
from study.runs.payloads import load_tensors
from tests.planted import FUNCTION_WORDS, TOPICS, VOCABULARY, planted_records
from tests.studies import environment, run_here, write_corpus

ROOT = Path(__file__).parents[2]
TEXTS = ["the fjording of embered", "with embering and fjordish"]


@pytest.fixture(scope="module")
def study(smoke_study):
    return open_study(smoke_study)


@pytest.fixture(scope="module")
def variants(tmp_path_factory, planted_file):
    """A study with every method of updating."""
    scope = {"models": "lstm+cache,lstm+dynamic,dwe,drlm", "settings": "prediction"}
    out = tmp_path_factory.mktemp("variants")
    return run_here(planted_file, out, "recursive", trials=0, seeds=1, **scope).path


@pytest.fixture(scope="module")
def future(smoke_study):
    """The prediction setting's held-out documents as text, in the order of their scores."""
    data = Study(smoke_study).dataset("prediction")
    documents = data.valid.followed_by(data.test)
    rows = np.split(documents.tokens, documents.offsets[1:-1])
    texts = [" ".join(data.vocabulary[word] for word in row[:-1]) for row in rows]
    return pd.DataFrame({"text": texts, "year": 2000 + documents.timesteps})


@pytest.mark.slow
def test_the_documented_examples_run_without_ray(smoke_study, planted_file, tmp_path):
    shutil.copytree(smoke_study, tmp_path / "studies" / "my-study")
    shutil.copy(planted_file, tmp_path / "titles.csv")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    script = (
        "".join(examples) + "import sys; print({'ray', 'optuna', 'analysis'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "To do: 0 of" in done.stdout
    assert "log_probability" in done.stdout
    assert done.stdout.endswith("set()\n")


def test_results_are_the_test_perplexities_of_the_scores(study):
    results = study.results().set_index(["setting", "model", "seed"])
    assert len(results) == 2 * (6 + 6 + 3) + 2  # and the n-gram model, once a setting
    scores = study.scores("drlm-f").query("seed == 1 and split == 'test'")
    assert set(scores["period"]) == {"2010", "2011"}
    years = [
        np.exp(year["loss"].sum() / year["tokens"].sum()) for _, year in scores.groupby("period")
    ]
    micro = np.exp(scores["loss"].sum() / scores["tokens"].sum())
    assert results.loc["prediction", "drlm-f", 1].tolist() == pytest.approx([micro, np.mean(years)])


def test_each_search_has_one_best_trial(study):
    floor = study.trials().query("model == 'tfidf' and setting == 'prediction'")
    assert floor.query("best")["valid_score"].tolist() == [floor["valid_score"].max()]
    searches = study.trials().query("model != 'tfidf'").groupby(["setting", "model"])
    assert len(searches) == 12
    for _, trials in searches:
        lowest = trials.query("state == 'complete'")["valid_ppl"].min()
        assert trials.query("best")["valid_ppl"].tolist() == [lowest]
        assert (trials["learning_rate"] > 0).all()


@pytest.mark.parametrize("name", ["lstm", "dt", "dwe", "drlm-id", "drlm"])
def test_a_loaded_model_repeats_the_stored_scores(study, future, name):
    found = study.model(name, seed=1).score(future["text"], future["year"])
    stored = study.scores(name).query("seed == 1")
    for column in ("timestep", "loss", "tokens", "known_loss", "known_tokens"):
        np.testing.assert_allclose(found[column], stored[column], rtol=1e-5)


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm"])
def test_updating_year_by_year_repeats_the_recursive_variant(study, future, name):
    model, losses = study.model(name), pd.Series(np.nan, future.index)
    for year, rows in future.groupby("year"):
        losses[rows.index] = model.update(rows["text"], year)["loss"].to_numpy()
    stored, parent = (study.scores(key).query("seed == 0")["loss"] for key in (f"{name}-f", name))
    assert np.abs(losses - stored).max() < np.abs(parent - stored).max() / 10


def test_an_update_leaves_the_past_and_other_copies_alone(study):
    model = study.model("drlm", setting="modeling")
    before = model.score(TEXTS, [2011, 2020])
    model.update(TEXTS, 2015)
    assert (model.score(TEXTS, [2011, 2020])["loss"] == before["loss"]).tolist() == [True, False]
    assert study.model("drlm", setting="modeling").score(TEXTS, [2011, 2020]).equals(before)


def test_loading_leaves_the_callers_random_numbers_alone(study):
    state = torch.get_rng_state()
    study.model("dwe").update(TEXTS, 2009)
    assert torch.equal(torch.get_rng_state(), state)


def test_dates_may_be_written_in_many_ways(study):
    dates = [2005, "2005", " 2005Q3", "2005-12-31", datetime.date(2005, 1, 1), np.int64(2005)]
    dates += [datetime.datetime(2005, 6, 1, 12), pd.Timestamp("2005-06-01")]
    found = study.model("drlm").score([TEXTS[0].upper()] * len(dates), dates)
    assert set(found["timestep"]) == {5}
    assert found["known_tokens"].tolist() == [4] * len(dates)


def test_no_texts_or_dates_give_no_rows(study):
    model = study.model("drlm")
    assert list(model.score([], 2005)) == list(model.score(TEXTS, 2005))
    assert model.generate("the", []).empty
    assert list(model.classify([], 2005)) == list(model.classify(TEXTS, 2005))
    assert model.estimate_date([]).empty


@pytest.mark.parametrize("normalise", [False, True])
def test_generated_text_has_the_probability_that_scoring_gives(study, normalise):
    model = study.model("drlm")
    found = model.generate("The", [2000, 2030], normalise=normalise)
    assert [text.split()[0] for text in found["text"]] == ["the", "the"]
    losses = model.score(found["text"], found["date"])["loss"]
    np.testing.assert_allclose(-found["log_probability"], losses, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.model("gpt"), "no model 'gpt'. It has: lstm, dt"),
        (lambda s: s.model("drlm-f"), "load drlm and call update"),
        (lambda s: s.model("drlm", seed=7), "no finished seed 7. It has: 0, 1"),
        (lambda s: s.model("drlm", setting="static"), "no setting 'static'"),
        (lambda s: s.scores("drlm-f", setting="modeling"), "modeling setting has no model"),
        (lambda s: s.model("drlm").score(TEXTS, "soon"), "not a date"),
        (lambda s: s.model("drlm").score(TEXTS, 1999), "before the corpus"),
        (lambda s: s.model("drlm").score(TEXTS, 2112), "more than 100 timesteps"),
        (lambda s: s.model("drlm").score(TEXTS, [2001] * 3), "2 texts but 3 dates"),
        (lambda s: s.model("drlm").score(["the", " "], 2001), "Text 2 of 2 has no words"),
        (lambda s: s.model("drlm").score(["the", None], 2001), "strings"),
        (lambda s: s.model("drlm").generate("", 2001), "no words"),
        (lambda s: s.model("dt").update(TEXTS, 2009), "these can: lstm, dwe, drlm"),
        (lambda s: s.model("lstm").update(TEXTS, "2008-12-31"), "learnt from text up to 2008"),
        (lambda s: s.model("drlm").update(TEXTS, [2009, 2010]), "one date"),
        (lambda s: s.model("drlm").update([], 2009), "at least one text"),
        (lambda s: s.model("drlm").classify(TEXTS), "needs a date"),
        (lambda s: s.model("dwe").vector("zzyzx", 2001), "not among the 36 words"),
        (lambda s: s.model("dwe").vector("the fjording", 2001), "read as 2 words"),
        (lambda s: s.model("dwe").vector(["the"], 2001), "one word and one date"),
        (lambda s: s.model("dwe").neighbours("the", [2001, 2002]), "one word and one date"),
        (lambda s: s.model("dwe").neighbours("the", 2001, count=0), "at least 1, not 0"),
        (lambda s: s.model("lstm").estimate_date(TEXTS), "alike at every date"),
    ],
)
def test_mistakes_are_named(study, call, message):
    with pytest.raises(ValueError, match=message):
        call(study)


def test_a_period_is_learnt_once_and_a_refused_update_does_not_count(study):
    model = study.model("lstm")
    with pytest.raises(ValueError, match="no words"):
        model.update([""], 2009)
    model.update(TEXTS, 2009)
    with pytest.raises(ValueError, match="up to 2009, and 2009Q4 is not in a later period"):
        model.update(TEXTS, "2009Q4")


@pytest.mark.parametrize("table", [pd.DataFrame({"text": TEXTS}), {"text": TEXTS}])
@pytest.mark.parametrize("use", ["score", "classify", "update"])
def test_a_table_is_not_taken_for_its_columns_names(study, table, use):
    with pytest.raises(ValueError, match="Give one column"):
        getattr(study.model("drlm"), use)(table, 2009)


def stored_labels(study, name):
    folder = Study(study.path)
    table = folder.results("classification", "prediction", name)[0].table("predictions")
    return [[folder.corpus["labels"][n] for n in row] for row in table["predicted"]]


@pytest.mark.parametrize("name", ["lstm", "drlm"])
def test_classifying_repeats_the_stored_predictions(study, future, name):
    found = study.model(name).classify(future["text"], future["year"])
    assert found["labels"].tolist() == stored_labels(study, name)
    assert found["label"].tolist() == [labels[0] for labels in found["labels"]]
    assert found["probability"].between(1 / len(TOPICS), 1).all()


def test_an_updated_model_keeps_its_parents_classifier(study, future):
    model, (first, second, _) = study.model("lstm"), (rows for _, rows in future.groupby("year"))
    model.update(first["text"], 2009)
    stored = pd.Series(stored_labels(study, "lstm-f"))[second.index]
    assert model.classify(second["text"], 2010)["label"].tolist() == stored.str[0].tolist()


def test_a_vector_is_the_embedding_unless_the_model_moves_it(study):
    folder = Study(study.path)
    row = folder.dataset("prediction").vocabulary.index("fjording")
    weights = load_tensors(folder.results("finals", "prediction", "drlm")[0].read("weights.pt"))
    for year in (2000, 2030):
        assert study.model("drlm").vector("Fjording", year) == pytest.approx(
            weights["embedding"][row].numpy()
        )
    for name in ("dt", "dwe"):
        first, last, later = (study.model(name).vector("fjording", y) for y in (2000, 2008, 2030))
        assert not np.array_equal(first, last)
        assert np.array_equal(last, later)


@pytest.mark.filterwarnings("ignore:.*has not moved")
def test_neighbours_are_the_other_words_by_cosine(study):
    model = study.model("dwe")
    found, vector = model.neighbours("fjording", 2004, count=1000), model.vector("fjording", 2004)
    assert set(found["word"]) == set(VOCABULARY[2:]) - {"fjording"}
    expected = [1 - distance.cosine(vector, model.vector(word, 2004)) for word in found["word"]]
    np.testing.assert_allclose(found["similarity"], expected, atol=1e-5)
    assert found["similarity"].is_monotonic_decreasing
    assert model.neighbours("fjording", 2004).equals(found[:10])


def test_planted_dates_are_recovered(planted_file, tmp_path):
    scope = {"models": "drlm", "settings": "modeling", "trials": 0, "seeds": 1}
    network = {"epochs": 15, "tokens_per_step": 128}
    run_here(planted_file, tmp_path / "study", "finals", network=network, **scope)
    fresh = pd.DataFrame(planted_records((20,) * 12, seed=1))
    found = open_study(tmp_path / "study").model("drlm").estimate_date(fresh["text"])
    years = found.drop(columns="text").astype(int)
    assert (years["period"] - fresh["year"]).abs().mean() < 2.2  # the best fixed guess is 3 out
    assert fresh["year"].between(years["earliest"], years["latest"]).mean() > 0.85
    assert (years["latest"] - years["earliest"]).mean() < 8


def test_a_word_of_several_subwords_has_whole_words_as_neighbours(tmp_path):
    corpus = {"corpus": str(write_corpus(tmp_path / "text.csv")), "subwords": 300}
    scope = {"models": "lstm", "settings": "modeling", "trials": 0, "seeds": 1}
    run_here(corpus["corpus"], tmp_path / "study", "finals", corpus=corpus, **scope)
    found = open_study(tmp_path / "study").model("lstm").neighbours("zzyzx", 2004, count=1000)
    assert set(FUNCTION_WORDS) <= set(found["word"]) <= set(VOCABULARY)


@pytest.mark.slow
def test_running_text_has_vectors_but_no_labels_or_dates(static_study):
    study = open_study(static_study.path)
    assert len(study.model("lstm").neighbours("the", count=3)) == 3
    with pytest.raises(ValueError, match="No training document has a label"):
        study.model("lstm").classify("the w1")
    with pytest.raises(ValueError, match="alike at every date"):
        study.model("lstm").estimate_date("the w1")
    with pytest.raises(ValueError, match="only scores: look at words with lstm"):
        study.model("lstm+cache").vector("the")


def test_an_unfinished_study_gives_what_it_has(study, study_copy):
    shutil.rmtree(study_copy / "runs" / "recursive")
    assert len(open_study(study_copy).results()) == 26
    with pytest.raises(ValueError, match="has not chosen a step size for drlm-f"):
        open_study(study_copy).model("drlm").update(TEXTS, 2009)
    shutil.rmtree(study_copy / "runs")
    empty = open_study(study_copy)
    assert (len(empty.trials()["valid_ppl"]), len(empty.results()["micro_ppl"])) == (0, 0)
    with pytest.raises(ValueError, match="No final run of drlm is complete"):
        empty.model("drlm")


def test_a_folder_without_a_study_is_refused(tmp_path):
    with pytest.raises(ValueError, match="not a study folder"):
        open_study(tmp_path)


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm", "lstm+cache", "lstm+dynamic"])
def test_an_updated_model_is_saved_and_goes_on_without_its_study(name, variants, tmp_path):
    model = open_study(shutil.copytree(variants, tmp_path / "study")).model(name)
    shutil.rmtree(tmp_path / "study")
    untaught = list(model.score(TEXTS, 2010)["loss"])
    model.update(TEXTS * 20, 2009)
    model.save(tmp_path / "model.pt", with_text=name == "lstm+cache")
    loaded = load_model(tmp_path / "model.pt")
    assert loaded.learnt_until == "2009"
    for year in (2010, 2011):
        losses = [list(one.update(TEXTS * 20, year)["loss"][:2]) for one in (model, loaded)]
        assert losses[0] == losses[1] != untaught
