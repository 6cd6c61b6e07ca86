"""Byte-pair pieces, from the corpus to the report. Perplexity stays per word throughout."""

import numpy as np
import pytest
import torch

from analysis.results import Results
from analysis.sections.common.caveats import caveats
from analysis.sections.common.names import SUBWORDS
from analysis.sections.common.tables import levels_table
from corpora.dataset import UNKNOWN, Dataset
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.text.subwords import spell
from models.scoring import score
from study.api import open_study
from tests.corpora.helpers import load_rows, records
from tests.models.building import scrambled
from tests.studies import run_here, write_corpus

STRANGE = "zzyzx 中 naïve 🙂 alphabeta"


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """The same text as words and as pieces. Only its last document has the strange words."""
    rows, folder = records(), tmp_path_factory.mktemp("text")
    rows[-1]["text"] = STRANGE
    return load_rows(folder, rows), load_rows(folder, rows, subwords=300)


def texts(data, documents):
    return [
        spell(data, tokens[:-1]) for tokens in np.split(documents.tokens, documents.offsets[1:-1])
    ]


def test_any_text_is_spelt_exactly(corpora):
    data = corpora[1].dataset("prediction")
    assert len(data.vocabulary) == 300
    assert UNKNOWN not in data.test.tokens
    assert texts(data, data.test)[-1] == STRANGE
    assert texts(data, data.train)[:20] == [row["text"] for row in records()[:20]]
    assert Dataset.from_plain(*data.to_plain()).merges == data.merges


def test_pieces_are_learnt_from_training_text_alone(corpora, tmp_path):
    rows = [
        row | {"text": f"qq qq qq {row['id']}"} if row["date"] > "2005" else row
        for row in records()
    ]
    ours, other = corpora[1], load_rows(tmp_path, rows, subwords=300)
    assert ours.dataset("prediction").vocabulary == other.dataset("prediction").vocabulary


def test_a_words_loss_is_that_of_its_pieces_and_the_first_word_is_given(corpora):
    words, pieces = (corpus.dataset("prediction") for corpus in corpora)
    model = scrambled("lstm", pieces)
    scores = score(model, pieces.test)
    np.testing.assert_array_equal(scores["tokens"], words.test.lengths - 1)
    tokens = pieces.test.take([len(pieces.test) - 1]).tokens.tolist()
    given = max(n for n in range(len(tokens)) if spell(pieces, tokens[:n]) == "zzyzx")
    assert given > 1
    expected = -sum(
        float(model.next_words(torch.tensor([tokens[:n]]), [7])[0][0, tokens[n]])
        for n in range(given, len(tokens))
    )
    assert scores["loss"][-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", [10, 10**12, "many"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(InputError, match="subwords"):
        CorpusOptions("sotu", subwords=size)


def test_a_study_scores_new_words_and_says_what_its_perplexity_is(tmp_path):
    scope = {"models": ["forecast"], "settings": ["prediction"], "trials": 0, "seeds": 1}
    path = write_corpus(tmp_path / "titles.csv")
    folder = run_here(path, tmp_path / "study", corpus={"subwords": 300}, **scope)
    model = open_study(folder.path).model("forecast")
    scored = model.score(STRANGE, 2011)
    assert (scored["tokens"][0], scored["known_tokens"][0]) == (5, 5)
    assert model.generate("the amberish", 2011)["text"][0].startswith("the amberish")

    results = Results(folder, "lstm")
    assert set(results.frames()[0]["corpus"]) == {"titles (subwords)"}
    assert SUBWORDS in caveats(results)
    assert SUBWORDS in levels_table([results], "prediction", "perplexity").notes
