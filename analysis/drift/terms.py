"""Terms are the words and two-word phrases that are common enough to be tested."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from analysis.drift.sample import Sample, sum_rows
from analysis.drift.texts import Texts
from corpora.dataset import Flags, Integers

MIN_USERS = 5  # texts, or clusters
_MOST_WORDS, _MOST_PHRASES = 12_000, 6_000


@dataclass(frozen=True)
class Terms:
    """The words come first, the commonest at the start, and then the phrases."""

    texts: Texts
    names: list[str]
    words: int
    starting: Integers  # [2, tokens]: the word and the phrase that start there, or -1
    left_out: Flags  # [tokens], which belong to boilerplate or to an ignored word

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def sample(self, chosen: Flags) -> Sample:
        """Count the terms that enough of the chosen texts use, among the words that are terms."""
        sample, users = self.everything.rows(chosen).measured()
        return sample.columns(users >= MIN_USERS)

    def places(self, name: str) -> Integers:
        """Return the tokens at which a term starts."""
        start, end = self._places.indptr[self.numbers[name] :][:2]
        return self._places.indices[start:end]

    @cached_property
    def everything(self) -> Sample:
        """Return every term's counts in every text, without their dispersion."""
        matrix = sum_rows(self._places.T.tocsr(), self.texts.text_of, len(self.texts.rows))
        sizes = self.texts.count(self.starting[0] >= 0).astype(float)
        return self.texts.sample(matrix, sizes, self.names, self.words)

    @cached_property
    def _places(self) -> sparse.csr_array:  # [terms, tokens]
        kinds, tokens = np.nonzero(self.starting >= 0)
        cells = self.starting[kinds, tokens], tokens.astype(np.int32)
        shape = len(self.names), self.starting.shape[1]
        return sparse.csr_array((np.ones(len(tokens), np.float32), cells), shape)


def find_terms(texts: Texts, left_out: Flags) -> Terms:
    """Choose the terms by their counts in the whole corpus, which do not depend on any date."""
    tokens, spelled, counted = _with_compounds(texts, texts.is_word & ~left_out)
    joined = counted[:-1] & counted[1:] & (texts.text_of[:-1] == texts.text_of[1:])
    singles, pairs, size = np.flatnonzero(counted), np.flatnonzero(joined), len(spelled)
    words, word_ranks = commonest(tokens[singles], _MOST_WORDS)
    phrases, phrase_ranks = commonest(tokens[pairs] * size + tokens[pairs + 1], _MOST_PHRASES)
    starting = np.full((2, len(tokens)), -1, dtype=np.int32)
    starting[0, singles] = word_ranks
    starting[1, pairs] = np.where(phrase_ranks < 0, -1, phrase_ranks + len(words))
    names = [spelled[word] for word in words.tolist()]
    names += [f"{spelled[key // size]} {spelled[key % size]}" for key in phrases.tolist()]
    return Terms(texts, names, len(words), starting, left_out)


def _with_compounds(texts: Texts, counted: Flags) -> tuple[Integers, list[str], Flags]:
    """Make one word of a hyphenated pair that is also written as one, such as co-operation.

    Return the tokens, their names, and which of them are still counted.
    """
    tokens, names, size = texts.rows.values.astype(np.int64), list(texts.names), len(texts.names)
    firsts = np.flatnonzero(counted[:-2] & texts.are_among("-")[1:-1] & counted[2:])
    firsts = firsts[texts.text_of[firsts] == texts.text_of[firsts + 2]]
    pairs, ranks = commonest(tokens[firsts] * size + tokens[firsts + 2], _MOST_WORDS)
    parts = [(names[key // size], names[key % size]) for key in pairs.tolist()]
    names += [f"{first}-{second}" for first, second in parts]
    is_compound = np.array([*(a + b in texts.numbers for a, b in parts), False])[ranks]
    tokens[firsts[is_compound]] = size + ranks[is_compound]
    counted[firsts[is_compound] + 2] = False
    return tokens, names, counted


def commonest(keys: Integers, most: int) -> tuple[Integers, Integers]:
    """Return the commonest keys, and each key's rank among them or -1."""
    distinct, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    order = order[counts[order] >= MIN_USERS]
    ranks = np.full(len(distinct), -1, dtype=np.int32)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks[inverse]
