import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.dataset import END, UNKNOWN
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.text.encoding import encode_texts
from corpora.text.tokeniser import Tokeniser
from tests.corpora.helpers import load_rows, records, strings, texts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, World!", "hello , world !"),
        ("“Don’t” — it's 3.5% of $1,000…", "\" don't \" - it's 3.5 % of $ 1,000 ..."),
        ("'state-of-the-art'--3D", "' state - of - the - art ' - 3d"),
        (unicodedata.normalize("NFD", "Café NAÏVE"), "café naïve"),
        ("Привет, мир", "привет , мир"),
        ("深度学习とAI", "深 度 学 习 と ai"),
        ("हिन्दी भाषा 한국어 말", "हिन्दी भाषा 한국어 말"),
        ("a\xa0b\tc\nd\u200be\0 \x1b[31mred\x1b[0m so\xadft", "a b c d e red soft"),
        ("R&amp;D &#39;x&copy=1", "r & d ' x & copy = 1"),
        ("ｆｕｌｌ ﬁt ok✅", "full fit ok ✅"),
        ("<eos> <unk>", "< eos > < unk >"),
    ],
)
def test_words(text, words):
    assert strings(Tokeniser()([text])) == [words.split(" ")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("See https://example.org/a?b=1&amp;c=2.", "see <url> ."),
        ("(HTTP://example.org/A_(b)), www.example.org!", "( <url> ) , <url> !"),
        ("[this](https://example.org/x-y/) “ftp://a.b/c”", '[ this ] ( <url> ) " <url> "'),
        ("看https://example.org/a。好", "看 <url> 。 好"),
        ("awww.so http is a protocol", "awww . so http is a protocol"),
    ],
)
def test_a_link_is_one_word(tmp_path, text, words):
    assert texts(load_rows(tmp_path, [{"text": text, "date": 2000}])) == [words]


def test_a_stored_model_keeps_its_tokeniser():
    stored = {"tokeniser": {"pretokenised": False, "numbers_as_n": False}}
    assert len(encode_texts(["http://a.b"], 0, ("<unk>", "<eos>"), stored).tokens) == 8


def test_numbers_as_the_authors_write_them():
    words = Tokeniser(numbers_as_n=True)(["In 1984, 3.5 mp3s"])
    assert strings(words) == [["in", "N", ",", "N", "mp3s"]]


def test_pretokenised_text_keeps_its_words_and_gets_one_end(tmp_path):
    rows = [row | {"text": f"N U.S. <unk> {row['id']} <eos>"} for row in records()]
    data = load_rows(tmp_path, rows, pretokenised=True).dataset("modeling")
    assert data.vocabulary == ("<unk>", "<eos>", "N", "U.S.")
    assert data.train.take([0]).tokens.tolist() == [2, 3, UNKNOWN, UNKNOWN, END]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.text("aB1.,'’-&;é\u0301深 \t\n\0\u200b"), min_size=1, max_size=5))
def test_a_text_does_not_depend_on_its_neighbours(texts):
    together = strings(Tokeniser()(texts))
    assert together == [strings(Tokeniser()([text]))[0] for text in texts]
    assert all(word.isprintable() and " " not in word for row in together for word in row)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.text(st.characters(max_codepoint=127), min_size=20))
def test_ascii_is_split_alike_with_and_without_other_scripts_beside_it(text):
    tokeniser = Tokeniser(links=True, one_spelling=True)
    assert strings(tokeniser([text]))[0] == strings(tokeniser([text, "深"]))[0]


def test_new_text_is_encoded_as_the_corpus_was(tmp_path):
    rows = records()
    corpus = load_rows(tmp_path, rows)
    data = corpus.dataset("prediction")
    again = [rows[i]["text"].upper() for i in data.test.ids]
    new = encode_texts(again, data.test.timesteps, data.vocabulary, corpus.describe())
    for name in ("tokens", "offsets", "timesteps"):
        np.testing.assert_array_equal(getattr(new, name), getattr(data.test, name))
    assert len(encode_texts([], [], data.vocabulary, corpus.describe())) == 0
    with pytest.raises(InputError, match="Text 2 of 2 has no words"):
        encode_texts(["alpha", " "], [0, 0], data.vocabulary, corpus.describe())


def test_a_word_has_one_spelling_unless_a_stored_study_had_two(tmp_path):
    rows = [{"text": "İlk ilk, l’homme qu'il d'un don't o'clock c'mon", "date": 2000}]
    corpus = load_rows(tmp_path, rows)
    assert texts(corpus) == ["ilk ilk , l' homme qu' il d' un don't o'clock c'mon"]
    stored = {"tokeniser": {"links": True}, "period": "year"}
    again = load_corpus(CorpusOptions(str(tmp_path / "rows.jsonl")), like=stored)
    assert texts(again)[0].startswith("i\u0307lk ilk , l'homme")
