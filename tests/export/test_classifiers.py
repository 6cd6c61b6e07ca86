"""How a study's classifiers are used, saved and exported."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from study.api import load_model, open_study
from study.plan.study import Study
from tests.export.helpers import (
    AS_FINE_TUNED,
    AS_FROZEN,
    AS_PICKLE,
    IN_SCIKIT_LEARN,
    SMALL,
    TEXTS,
    export,
    in_a_process_without_us,
)
from tests.planted import planted_records
from tests.pretrained import write_tiny_encoder
from tests.studies import run_here


def pipeline():
    return make_pipeline(CountVectorizer(), SGDClassifier(loss="log_loss"))


def with_lambda():
    return make_pipeline(FunctionTransformer(lambda texts: texts), *pipeline())


class Remembering:
    def fit(self, texts, labels):
        self.texts, self.label = np.array(texts), labels[0]

    def predict(self, texts):
        return [self.label] * len(texts)


OWN, UNPICKLABLE, REMEMBERING = (
    f"{__name__}:{f.__name__}" for f in (pipeline, with_lambda, Remembering)
)


def classifier_study(place, relabel, **given):
    records = planted_records((12,) * 6)
    rows = pd.DataFrame(
        {"text": r.text.capitalize(), "year": r.year, "label": r.label} for r in records
    )
    rows["label"] = relabel(rows)
    rows.to_csv(place / "labelled.csv", index=False)
    run_here(place / "labelled.csv", place / "study", "finals", models="ngram", **SMALL | given)
    return place / "study"


@pytest.fixture(scope="module")
def classified(tmp_path_factory):
    """A study for each kind of labels. With many, a new one comes in the last year."""
    pairs = {"pairs": {"base": "tfidf", "bigrams": True}}
    return {
        "many": classifier_study(
            tmp_path_factory.mktemp("many"),
            lambda rows: rows["label"].mask(rows.index >= len(rows) - 4, "new"),
            classifiers=["pairs", OWN, UNPICKLABLE, REMEMBERING],
            recipe=pairs,
        ),
        "two": classifier_study(
            tmp_path_factory.mktemp("two"), lambda rows: np.where(rows["label"] < "d", "z", "é")
        ),
        "several": classifier_study(
            tmp_path_factory.mktemp("several"),
            lambda rows: rows["label"] + np.where(rows.index % 3, ";long", ""),
            corpus={"label_separator": ";"},
        ),
    }


def assert_predicts_as_tested(model, study, name):
    data, [final] = (
        Study(study).dataset("prediction"),
        Study(study).results("finals", "prediction", name),
    )
    texts = data.written.texts_of(data.valid.followed_by(data.test))
    rows = [[data.label_names[n] for n in row] for row in final.table("predictions")["predicted"]]
    tested = [sorted(row) if data.multi_label else row[0] for row in rows]
    found = [sorted(row) if data.multi_label else row for row in model.predict(texts)]
    assert found == tested
    assert len(set(map(str, tested))) > 1


@pytest.mark.parametrize(
    ("labels", "name"), [("many", "tfidf"), ("two", "tfidf"), ("several", "tfidf"), ("many", OWN)]
)
def test_a_classifier_predicts_as_it_was_tested(labels, name, classified, out, tmp_path):
    before = np.random.get_state()[1].tolist()
    model = open_study(study := classified[labels]).model(name)
    assert np.random.get_state()[1].tolist() == before
    model.save(tmp_path / "saved.pt")
    export(study, name, out, "--tested")
    saved = [load_model(path, allow_pickle=name == OWN) for path in (tmp_path / "saved.pt", out)]
    for one in (model, *saved):
        assert_predicts_as_tested(one, study, name)
        assert (one.labels, one.learnt_until, one.predict([])) == (model.labels, "2003", [])
    assert "**Classification**" in (out / "README.md").read_text()


def test_a_pickle_is_opened_only_if_asked(classified, out, tmp_path, monkeypatch):
    study = shutil.copytree(classified["many"], tmp_path / "study")
    open_study(study).model(OWN).save(tmp_path / "saved.pt")
    with monkeypatch.context() as patch:
        patch.setattr("models.estimators.own.pickle.loads", lambda _: pytest.fail("it was opened"))
        export(study, OWN, out)
        for path in (out, tmp_path / "saved.pt"):
            with pytest.raises(ValueError, match="pass allow_pickle=True"):
                load_model(path)
    model = load_model(out, allow_pickle=True)
    assert ("new" in model.labels, model.learnt_until) == (True, "2005")
    assert "allow_pickle=True" in (out / "README.md").read_text()
    theirs = pickle.loads((out / "classifier.pkl").read_bytes())
    assert theirs.predict(TEXTS).tolist() == model.predict(TEXTS)


@pytest.mark.parametrize("name", ["pairs", REMEMBERING])
def test_a_classifier_that_holds_text_is_saved_only_if_asked(name, classified, out, tmp_path):
    with pytest.raises(ValueError, match="could be read back"):
        open_study(classified["many"]).model(name).save(tmp_path / "saved.pt")
    assert "--with-text" in export(classified["many"], name, out, "--tested", status=2)
    assert not any(tmp_path.iterdir())
    export(classified["many"], name, out, "--tested", "--with-text")
    assert "shares the corpus" in (out / "README.md").read_text()
    with pytest.raises(ValueError, match="could be read back"):
        load_model(out, allow_pickle=True).save(tmp_path / "saved.pt")


def test_what_a_classifier_cannot_do_is_named(classified, out, tmp_path, monkeypatch):
    study = open_study(shutil.copytree(classified["many"], tmp_path / "study"))
    assert study.model(UNPICKLABLE).predict(TEXTS[0]) == study.model(OWN).predict(TEXTS[:1])
    assert "could not be saved" in export(study.path, UNPICKLABLE, out, "--tested", status=2)
    assert "could not be saved" in export(study.path, UNPICKLABLE, out, status=1)
    assert not [run for run in Study(study.path).missing() if run.stage == "export"]
    with pytest.raises(ValueError, match="has no language model 'tfidf'"):
        study.scores("tfidf")
    with pytest.raises(ValueError, match="must be a list of strings"):
        study.model("tfidf").predict(["a", None])
    monkeypatch.setattr("study.define.own_code.fingerprint", lambda _: "edited")
    assert "tune --out" in export(study.path, OWN, out, status=2)


@pytest.mark.slow
def test_plain_scikit_learn_and_transformers_give_our_labels(classified, tmp_path):
    frozen = {"source": write_tiny_encoder(tmp_path / "tiny"), "mixed_precision": False}
    hurried = {"adaptation": "full", "learning_rate": 0.005, "fewest_steps": 60}
    recipe = {"encoder": frozen | {"c": 1}, "tuned": {"base": "encoder", **frozen, **hurried}}
    encoded = classifier_study(
        tmp_path, lambda rows: rows["label"], classifiers=list(recipe), recipe=recipe
    )
    for name in recipe:
        open_study(encoded).model(name).save(tmp_path / "saved.pt")
        assert_predicts_as_tested(load_model(tmp_path / "saved.pt"), encoded, name)

    cases = [
        *((study, "tfidf", IN_SCIKIT_LEARN) for study in classified.values()),
        (classified["many"], "pairs", IN_SCIKIT_LEARN),
        (classified["many"], OWN, AS_PICKLE),
        (encoded, "encoder", AS_FROZEN),
        (encoded, "tuned", AS_FINE_TUNED),
    ]
    examples = {}
    for number, (study, name, example) in enumerate(cases):
        study = shutil.copytree(study, tmp_path / str(number) / "study")
        export(study, name, folder := study.with_name("my-model"), "--with-text")
        examples[folder] = example
    ours = [load_model(folder, allow_pickle=True).predict(TEXTS) for folder in examples]
    assert all(len(set(map(str, labels))) > 1 for labels in ours)
    assert in_a_process_without_us(examples, "list(predict(TEXTS))") == ours
