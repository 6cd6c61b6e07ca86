"""Classifiers that read texts: what they are given, how they are scored, and how they fail."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from analysis.results import Results
from analysis.sections import classification
from corpora.errors import InputError
from models.estimators.tfidf import Tfidf
from study.metrics import MACRO_F1, document_scores
from study.runs.rerun import compare, run_again
from tests.estimators import own
from tests.planted import planted_records, shuffled
from tests.studies import drafted, outcomes, run_here, write_corpus

OWN = "tests.estimators.own:"
ALONE = {"models": "ngram", "settings": "prediction", "budget": "quick"}


@pytest.fixture(scope="module")
def written():
    """Texts with capitals and punctuation, one of which is cut into three documents."""
    records = list({r.text: r for r in planted_records((40,) * 8)}.values())
    records = [replace(r, text=f"{r.text.title()}, é!") for r in records]
    records[0] = replace(records[0], text=" ".join(f"Word{n}" for n in range(300)))
    return records


@pytest.fixture(scope="module")
def study(written, tmp_path_factory):
    place = tmp_path_factory.mktemp("classifiers")
    names = [OWN + name for name in ("bayes", "Recording", "stochastic")]
    own.SEEN.clear()
    return run_here(write_corpus(place / "c.csv", written), place / "s", classifiers=names, **ALONE)


def test_a_users_classifier_gets_each_training_text_once_as_it_was_written(study, written):
    texts, labels = own.SEEN[-1]
    trained = {r.text: r.label for r in written if r.year < 2006}
    assert len(texts) == len(set(texts)) > 0.9 * len(trained)
    assert written[0].text in texts
    assert labels == [trained[text] for text in texts]


def test_tfidf_scores_as_the_same_pipeline_does_in_plain_scikit_learn(study):
    data, [final] = study.dataset("prediction"), study.results("finals", "prediction", "tfidf")
    (texts, labels), (test, truth) = (
        (data.written.texts_of(part), part.labels)
        for part in (shuffled(data.written.one_each(data.train)), data.test)
    )
    guesses = (
        Tfidf().build(final.record["recipe"], False, 0, "cpu").fit(texts, labels).predict(test)
    )
    levels = Results(study, "lstm").levels
    assert levels["prediction", "top1"]["tfidf"].mean == pytest.approx(np.mean(guesses == truth))
    expected = f1_score(truth, guesses, average="macro")
    assert levels["prediction", MACRO_F1.name]["tfidf"].mean == pytest.approx(expected)


def test_only_a_declared_space_is_searched_and_only_randomness_gets_seeds(study):
    tried = [run.record["params"] for run in study.trials("prediction", OWN + "bayes")]
    assert tried[0] == {"alpha": 1.0, "binary": False}
    assert len({one["alpha"] for one in tried}) == 5
    assert not study.trials("prediction", OWN + "Recording")
    seeds = {m: [r.id.seed for r in study.results("finals", "prediction", m)] for m in study.models}
    assert seeds.pop(OWN + "stochastic") == [0, 1, 2]
    assert all(found == [None] for found in seeds.values())


def test_rivals_are_compared_with_tfidf_and_a_run_repeats(study):
    [answer] = classification.RIVALS.answer(Results(study, "lstm"))
    assert "better than TF-IDF" in answer.sentence
    [(_, verdicts)] = classification.RIVALS.findings(Results(study, "lstm"))
    assert any("Recording" in text and "worse than TF-IDF" in text for text in verdicts)
    final = study.results("finals", "prediction", OWN + "stochastic")[1]
    assert set(compare(final, run_again(study, final)).values()) == {"identical"}


def test_test_labels_change_no_trial(study, written, tmp_path):
    changed = [replace(r, label="amber") if r.year > 2006 else r for r in written]
    other = run_here(write_corpus(tmp_path / "c.csv", changed), tmp_path / "s", **ALONE)
    for mine, theirs in zip(
        *(s.trials("prediction", "tfidf") for s in (study, other)), strict=True
    ):
        assert mine.record["valid_scores"] == theirs.record["valid_scores"]


def test_a_classifier_joins_a_study_whose_corpus_is_gone(written, tmp_path):
    corpus = write_corpus(tmp_path / "c.csv", written)
    before = outcomes(run_here(corpus, tmp_path / "s", trials=0, **ALONE))
    corpus.unlink()
    grown = run_here(None, tmp_path / "s", classifiers=OWN + "bayes")
    assert before.items() < outcomes(grown).items()
    assert grown.results("finals", "prediction", OWN + "bayes")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Raises", "Raises failed in fit: RuntimeError: no licence for this"),
        ("Exits", "failed in predict: SystemExit"),
        ("Short", r"one label for each text\. For \d+ texts it gave an array of shape \(1,\)"),
        ("Silent", "it gave None"),
        ("Numbers", "predicted nan, which is none of the labels"),
        ("Probabilities", r"shape \(\d+, 6\)"),
        ("nothing", "must return something with the methods fit and predict.* returned None"),
        ("needs_argument", "could not be made: TypeError"),
        ("wrong_key", "has the key 'beta', so the function needs an argument"),
        ("wrong_range", "must be a list of choices, or a range"),
        ("instance", "must be a function that returns a new"),
        ("absent", "could not be loaded: AttributeError"),
    ],
)
def test_a_faulty_classifier_is_refused_before_the_study(planted_file, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        drafted(planted_file, tmp_path, classifiers=OWN + name, **ALONE)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"classifiers": "svm"}, "no classifier 'svm'. Choose from: tfidf"),
        ({"models": "tfidf"}, "name it in --classifiers"),
        ({"models": "ngram+cache"}, "only a network"),
        ({"recipe": {"tfidf": {"learning_rate": -1}}}, "learning_rate must be a number above 0"),
        ({"space": {"ngram": {"units": [1, 2]}}}, "unknown configuration key 'space.ngram.units'"),
        ({"classifiers": "tfidf", "corpus": {"label_column": "none"}}, "needs labels"),
    ],
)
def test_a_mistaken_configuration_is_named(planted_file, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        drafted(planted_file, tmp_path, **ALONE | given)


def test_several_labels_a_text_reach_a_classifier_as_a_matrix(written, tmp_path):
    frame = pd.DataFrame(written)
    frame["label"] = [
        [label, "long" if len(text) > 40 else "short"] for text, _, label in frame.values
    ]
    frame.to_json(corpus := tmp_path / "c.jsonl", orient="records", lines=True)
    with pytest.raises(InputError, match=r"several labels each.*OneVsRestClassifier"):
        drafted(corpus, tmp_path / "s", classifiers=OWN + "plain", **ALONE)
    levels = Results(run_here(corpus, tmp_path / "s", trials=0, **ALONE), "lstm").levels
    assert levels["prediction", "f1"]["tfidf"].low > levels["prediction", "f1"]["majority"].high


def test_a_classifier_that_needs_more_than_a_sample_is_not_refused(
    planted_file, tmp_path, monkeypatch
):
    monkeypatch.setattr("study.define.estimators.TRIED_TEXTS", 50)
    draft = drafted(planted_file, tmp_path, classifiers=OWN + "NeedsMuch", **ALONE)
    assert not draft.definition.models[OWN + "NeedsMuch"].is_random


@pytest.mark.parametrize("multi_label", [False, True])
def test_macro_f1_and_its_noise_agree_with_scikit_learn_and_a_bootstrap(multi_label):
    random, size = np.random.default_rng(0), 1 + multi_label
    truth = random.choice(6, (600, size), p=[0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
    guesses = np.where(
        random.random(truth.shape) < 0.6, truth, random.integers(6, size=truth.shape)
    )
    labels, predicted = ([sorted(set(row)) for row in rows.tolist()] for rows in (truth, guesses))
    shares = document_scores(labels, predicted, multi_label)["macro_f1"]
    wanted, given = map(MultiLabelBinarizer(classes=range(6)).fit_transform, (labels, predicted))
    assert shares.mean() == pytest.approx(f1_score(wanted, given, average="macro"))
    draws = random.integers(600, size=(1000, 600))
    again = (2 * (wanted & given)[draws].sum(1) / (wanted + given)[draws].sum(1)).mean(1)
    assert shares.std() / np.sqrt(600) == pytest.approx(again.std(), rel=0.08)
