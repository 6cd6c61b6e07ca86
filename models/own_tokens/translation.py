"""This module spells a study's text in a model's own tokens, word by word."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from corpora.dataset import END, Dataset, Documents, Integers
from corpora.text.subwords import spell
from models.batching.batches import Batch, Epoch
from models.hardware import upload


class Tokeniser(ABC):
    """A tokeniser must be able to spell every word, so that none is unknown."""

    size: int  # how many tokens it has
    end: int  # the token that ends a document
    start: Sequence[int] = ()  # any tokens that come before one

    @abstractmethod
    def encode(self, word: str) -> Sequence[int]:
        """Give the tokens of a word, with those of the space before or after it."""

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """Give the text that some tokens spell."""


class OwnBatch(Batch):
    """This is a batch in a model's own tokens. It has targets only for its `scored` tokens, and
    `places` says where in the study's batch each one's word ends."""

    def __init__(self, whole: Batch, places: Integers) -> None:
        vars(self).update(vars(whole))
        scored = np.flatnonzero(places >= 0)
        self.host_targets = whole.host_targets[scored]
        arrays = np.stack([scored, places[scored], self.host_targets])
        self.scored, self.places, self.targets = upload(arrays, whole.device)
        # Where, among the scored tokens, each document's first one is [documents].
        self.host_firsts = np.searchsorted(whole.host_owners[scored], np.arange(whole.documents))


class Translation:
    """This turns a dataset's words, or their pieces, into a tokeniser's tokens."""

    def __init__(self, data: Dataset, tokeniser: Tokeniser) -> None:
        self.tokeniser, self._data, ends = tokeniser, data, data.word_ends
        self._ends = [True] * len(data.vocabulary) if ends is None else ends.tolist()
        self._known: dict[tuple[int, ...], Sequence[int]] = {(END,): [tokeniser.end]}

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it only remembers spellings

    def words(self, tokens: list[int]) -> Iterator[tuple[int, Sequence[int]]]:
        """Yield the index of each word's last piece, with the word's own tokens."""
        first = 0
        for last, token in enumerate(tokens):
            if self._ends[token] or last == len(tokens) - 1:
                if (pieces := tuple(tokens[first : last + 1])) not in self._known:
                    self._known[pieces] = self.tokeniser.encode(spell(self._data, pieces))
                yield last, self._known[pieces]
                first = last + 1

    def tokens(self, tokens: list[int]) -> list[int]:
        """Translate some text."""
        return [token for _, word in self.words(tokens) for token in word]

    def opening(self, prefix: str) -> list[int]:
        """Give the tokens that come before a document which has this prefix."""
        return [
            *self.tokeniser.start,
            *(t for w in prefix.split() for t in self.tokeniser.encode(w)),
        ]

    def documents(self, documents: Documents) -> Documents:
        """Translate documents, and put nothing before them."""
        texts = np.split(documents.tokens, documents.offsets[1:])[:-1]
        return _with_texts(documents, [self.tokens(text.tolist()) for text in texts])

    def training_data(self) -> Dataset:
        """Give the training text in the own tokens, from which a model's parts are built."""
        data, nothing = self._data, self._data.train.take([])
        names, train = ("",) * self.tokeniser.size, self.documents(data.train)
        return replace(
            data, vocabulary=names, merges=None, train=train, valid=nothing, test=nothing
        )

    def batch(self, batch: Batch, prefix: Callable[[int], str]) -> OwnBatch:
        """Translate a batch of whole documents. Their prefixes and first words are not scored."""
        edges = np.searchsorted(batch.host_owners, np.arange(batch.documents + 1)).tolist()
        timesteps, texts, places = batch.host_timesteps[edges[:-1]], [], []
        openings = {t: self.opening(prefix(t)) for t in set(timesteps.tolist())}
        for first, end, timestep in zip(edges, edges[1:], timesteps, strict=False):
            pieces = [int(batch.host_words[first]), *batch.host_targets[first:end].tolist()]
            (_, given), *words = self.words(pieces)
            text = [*openings[timestep], *given]
            places += [-1] * (len(text) - 1)
            for last, word in words:
                text += word
                places += [first + last - 1] * len(word)
            texts.append(text)
        own = _with_texts(Documents.from_lists([[]] * len(texts), timesteps), texts)
        [whole] = Epoch(own, np.arange(len(own)), len(places), batch.device)
        return OwnBatch(whole, np.array(places))


def _with_texts(documents: Documents, texts: list[list[int]]) -> Documents:
    tokens = np.array([token for text in texts for token in text], dtype=np.int32)
    return replace(documents, tokens=tokens, offsets=np.cumsum([0, *map(len, texts)]))
