"""What a trained model says of unknown words, and of words whose vectors have not moved."""

import numpy as np
import pytest
import torch

from study.api import load_model, open_study
from tests.planted import planted_records
from tests.studies import run_here, write_corpus
from tests.study.stored import unpack

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_gibberish_loses_even_where_the_unknown_word_is_the_likeliest(tmp_path):
    records = planted_records((40,) * 4)
    corpus = {"corpus": str(write_corpus(tmp_path / "text.csv", records)), "max_vocabulary": 12}
    scope = {"models": "lstm", "settings": "modeling", "trials": 0, "seeds": 1}
    run_here(corpus["corpus"], tmp_path / "study", "finals", corpus=corpus, **scope)
    study = open_study(tmp_path / "study")
    study.model("lstm").save(tmp_path / "model.pt")
    model, stored = load_model(tmp_path / "model.pt"), study.scores("lstm")
    real = model.score([records[row].text for row in stored["document"]], stored["period"])
    np.testing.assert_allclose(real["loss"] - real["spelling_loss"], stored["loss"], rtol=1e-5)

    gibberish = model.score(["zxqv wpkk qzzt vvxq kkpw xqzv", "q x z v k q x z"], 2001)
    closed = [(one["loss"] - one["spelling_loss"]) / one["tokens"] for one in (gibberish, real)]
    assert closed[0].max() < closed[1].median()
    known = model.score([record.text for record in records], 2001).query("spelling_loss == 0")
    assert gibberish["ppl"].min() > 100 * known["ppl"].max()
    assert gibberish["ppl"][0] > real["ppl"].max()


def test_running_text_pays_for_its_first_word_and_subwords_for_none(tmp_path, monkeypatch):
    unpack("running", tmp_path / "running", monkeypatch)
    assert load_model("models/lstm.pt").score("zxqv the")["spelling_loss"][0] > 20
    unpack("staleness", tmp_path / "staleness", monkeypatch)
    assert load_model("models/forecast-replay.pt").score("the zxqv", 2001)["spelling_loss"][0] == 0


def test_neighbours_say_whether_the_vector_has_moved(tmp_path, monkeypatch):
    unpack("dated", tmp_path, monkeypatch)
    study = open_study("finished")
    assert not study.model("lstm").neighbours("the", 2001)["moved"].any()
    model = study.model("dwe")
    offsets = model._state.method.model.conditioning.offsets
    with torch.no_grad():
        offsets *= 0.01
        with pytest.warns(UserWarning, match="the vector of 'the' has not moved"):
            assert not model.neighbours("the", 2001)["moved"].any()
        offsets *= 10_000
    assert model.neighbours("the", 2001)["moved"].all()
