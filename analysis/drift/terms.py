"""Terms are the words and two-word phrases that are common enough to be tested."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from analysis.drift.counts import Counts, Floats, sum_rows
from corpora.corpus import Corpus
from corpora.dataset import SPECIAL_WORDS, Flags, Integers
from corpora.fingerprint import row_hashes
from corpora.text.tokeniser import LINK

MIN_CLUSTERS = 5
_MOST_WORDS, _MOST_PHRASES = 12_000, 6_000
_CONTEXT = 12  # words on each side of an example's term
_NEEDLESS_SPACE = re.compile(r" (?=[,.:;!?%)\]])|(?<=[(\[$]) ")


class Texts:
    """This holds a corpus's texts, dated by the periods that have any."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.rows, self.names = corpus, corpus.words.rows, corpus.words.names
        timesteps, self.periods = np.unique(corpus.timesteps, return_inverse=True)
        self.labels = [corpus.timeline.label(t) for t in timesteps.tolist()]
        self.text_of = np.repeat(np.arange(len(self.rows), dtype=np.int32), self.rows.lengths)
        markers = (*SPECIAL_WORDS, LINK)
        lettered = [any(map(str.isalpha, name)) and name not in markers for name in self.names]
        self.is_word: Flags = np.array(lettered)[self.rows.values]  # [tokens]
        marks = [not any(map(str.isalnum, name)) for name in self.names]
        self.is_mark: Flags = np.array(marks)[self.rows.values]  # [tokens]
        self.lengths = self.count(self.is_word)  # [texts], in words
        self.everything: Flags = np.ones(len(self.rows), dtype=bool)
        # Identical texts share a number.
        self.kinds: Integers = np.unique(row_hashes(corpus.words), return_inverse=True)[1]

    def without_copies(self, chosen: Flags) -> Flags:
        """Keep one of the chosen copies of a text, unless it recurs in other periods."""
        rows = np.flatnonzero(chosen)
        _, first, kinds = np.unique(self.kinds[rows], return_index=True, return_inverse=True)
        recurs = np.bincount(kinds, self.periods[rows] != self.periods[rows[first]][kinds]) > 0
        kept = chosen.copy()
        kept[rows] = recurs[kinds]
        kept[rows[first]] = True
        return kept

    def count(self, flags: Flags) -> Integers:
        """Count the flagged tokens of each text."""
        return np.bincount(self.text_of[flags], minlength=len(self.rows))

    def words_by_period(self, chosen: Flags) -> Floats:
        return np.bincount(self.periods, self.lengths * chosen).astype(float)

    def spell(self, start: int, end: int) -> str:
        """Write some tokens out, with ordinary spacing around the commonest marks."""
        tokens = (self.names[word] for word in self.rows.values[start:end].tolist())
        return _NEEDLESS_SPACE.sub("", " ".join(tokens))

    def around(self, token: int) -> str:
        """Return the part of a text that surrounds one of its tokens."""
        first, last = self.rows.offsets[self.text_of[token] :][:2]
        start, end = max(first, token - _CONTEXT), min(last, token + _CONTEXT + 1)
        return "… " * int(start > first) + self.spell(start, end) + " …" * int(end < last)


@dataclass(frozen=True)
class Terms:
    """The words come first, the commonest at the start, and then the phrases."""

    texts: Texts
    names: list[str]
    words: int
    starting: Integers  # [2, tokens]: the word and the phrase that start there, or -1

    @cached_property
    def matrix(self) -> sparse.csr_array:  # [texts, terms]
        return sum_rows(self._places.T.tocsr(), self.texts.text_of, len(self.texts.rows))

    def counts(self, chosen: Flags) -> tuple[Counts, Integers]:
        """Count the terms that enough clusters of the chosen texts use, and say which they are."""
        texts, chosen = self.texts, self.texts.without_copies(chosen)
        matrix, clusters = self.matrix[chosen], texts.corpus.clusters[chosen]
        users = (sum_rows(matrix, clusters, int(clusters.max()) + 1) > 0).sum(axis=0)
        tested = np.flatnonzero(users >= MIN_CLUSTERS)
        sizes = texts.lengths[chosen].astype(float)
        return Counts.of_texts(matrix[:, tested], sizes, texts.periods[chosen], clusters), tested

    def places(self, term: int) -> Integers:
        """Return the tokens at which a term starts."""
        return self._places.indices[self._places.indptr[term] : self._places.indptr[term + 1]]

    @cached_property
    def _places(self) -> sparse.csr_array:  # [terms, tokens]
        kinds, tokens = np.nonzero(self.starting >= 0)
        cells = self.starting[kinds, tokens], tokens.astype(np.int32)
        shape = len(self.names), self.starting.shape[1]
        return sparse.csr_array((np.ones(len(tokens), np.float32), cells), shape)


def find_terms(texts: Texts) -> Terms:
    """Choose the terms by their counts in the whole corpus, which do not depend on any date."""
    tokens, size = texts.rows.values.astype(np.int64), len(texts.names)
    joined = texts.is_word[:-1] & texts.is_word[1:] & (texts.text_of[:-1] == texts.text_of[1:])
    singles, pairs = np.flatnonzero(texts.is_word), np.flatnonzero(joined)
    words, word_ranks = commonest(tokens[singles], _MOST_WORDS)
    phrases, phrase_ranks = commonest(tokens[pairs] * size + tokens[pairs + 1], _MOST_PHRASES)
    starting = np.full((2, len(tokens)), -1, dtype=np.int32)
    starting[0, singles] = word_ranks
    starting[1, pairs] = np.where(phrase_ranks < 0, -1, phrase_ranks + len(words))
    names = [texts.names[word] for word in words.tolist()]
    names += [f"{texts.names[key // size]} {texts.names[key % size]}" for key in phrases.tolist()]
    return Terms(texts, names, len(words), starting)


def commonest(keys: Integers, most: int) -> tuple[Integers, Integers]:
    """Return the commonest keys, and each key's rank among them or -1."""
    distinct, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    order = order[counts[order] >= MIN_CLUSTERS]
    ranks = np.full(len(distinct), -1, dtype=np.int32)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks[inverse]
