"""The tokenizer of an exported model reads text as ours does."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from corpora.text.portable import word_splitter
from corpora.text.tokeniser import Tokeniser

PARTS = [
    *("L’homme", "qu'il", "don't", "İlk", "ΟΔΟΣ", "ﬁn", "Ｘ", "é", "e\u0301", "北京", "ไทย", "🙂"),
    *("3.5", "1,000", "3rd", "٣", "—", "-", "...", ".", ",", "“", "'", "(", ")", "<", "<eos>"),
    *("&amp;", "&amp;lt;", "&#39;", "&nbsp;", "<b>", "<P\nid=1>", "<!-- a\nb -->", "\x1b[0m"),
    *("https://a.org/x_(y).", "www.b.com", "t.co/1", " ", " ", "\n", "\xa0", "\u200b", "\xad"),
]
TOKENISERS = [
    Tokeniser(),
    Tokeniser(pretokenised=True),
    Tokeniser(links=True, html=True, one_spelling=True),
    *(Tokeniser(numbers_as_n=True, digit_words_as_n=digits) for digits in (False, True)),
]


def assert_same_words(tokeniser, texts):
    splitter = Tokenizer.from_str(word_splitter(tokeniser).to_str())
    words = tokeniser(texts)
    ends = words.rows.offsets.tolist()
    for text, start, end in zip(texts, ends, ends[1:], strict=False):
        ours = "".join(f"{words.names[word]} " for word in words.rows.values[start:end])
        assert splitter.normalizer.normalize_str(text) == ours, repr(text)


@pytest.mark.parametrize("tokeniser", TOKENISERS)
def test_every_pair_of_awkward_parts_is_split_alike(tokeniser):
    assert_same_words(tokeniser, list(map("".join, product(PARTS, repeat=2))))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from(TOKENISERS),
    st.lists(st.lists(st.sampled_from(PARTS), max_size=8).map("".join), min_size=10),
)
def test_longer_mixtures_are_split_alike(tokeniser, texts):
    assert_same_words(tokeniser, texts)
