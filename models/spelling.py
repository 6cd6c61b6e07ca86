"""A model of whole words gives all unknown words one probability. This module shares it out.

P(word) = P(unknown) P(spelling), where the spelling's probability comes from a trigram model of
bytes, with Witten-Bell smoothing. It is learnt from the vocabulary alone, each word counted once,
since rare words are spelt like the typical word and not like the typical token.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import SPECIAL_WORDS
from corpora.ragged import Strings

CONTEXT = 2  # bytes
EDGE = 256  # stands before a word's first byte, and after its last
SYMBOLS = 257

Context = tuple[int, ...]


def _steps(word: str) -> Iterator[tuple[Context, int]]:
    """Yield each of a word's bytes, and then its end, after the symbols that come before."""
    symbols = (*[EDGE] * CONTEXT, *word.encode(errors="replace"), EDGE)
    for place in range(CONTEXT, len(symbols)):
        yield symbols[place - CONTEXT : place], symbols[place]


class Spelling:
    """This gives every word a probability, by how much it is spelt like a vocabulary's words."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        self._known = set(vocabulary)
        self._counts: dict[Context, Counter[int]] = defaultdict(Counter)
        for word in self._known.difference(SPECIAL_WORDS):
            for context, symbol in _steps(word):
                for start in range(CONTEXT + 1):
                    self._counts[context[start:]][symbol] += 1

    def probability(self, context: Context, symbol: int) -> float:
        """Mix in each longer context in turn, the more the fewer kinds of symbol followed it."""
        found = 1 / SYMBOLS
        for start in reversed(range(len(context) + 1)):
            if counts := self._counts.get(context[start:]):
                found = (counts[symbol] + len(counts) * found) / (counts.total() + len(counts))
        return found

    def loss(self, word: str) -> float:
        """Give the nats that it takes to spell a word."""
        return -sum(math.log(self.probability(*step)) for step in _steps(word))

    def unknown_losses(self, texts: Strings, given: int) -> NDArray[np.float64]:
        """Sum, for each text, the losses of the unknown words after its `given` first words."""
        costs = np.array([0.0 if word in self._known else self.loss(word) for word in texts.names])
        rows = texts.rows
        owners = np.repeat(np.arange(len(rows.lengths)), rows.lengths)
        scored = costs[rows.values] * (rows.positions >= given)
        return np.bincount(owners, scored, minlength=len(rows.lengths)).astype(np.float64)
