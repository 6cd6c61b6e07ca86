"""This is the n-gram model with interpolated, modified Kneser-Ney smoothing.

Chen and Goodman (1998) give the method. Every document or line is read on its own, after a mark
for its start. An n-gram is known by its key: the number of its first n - 1 tokens among the
n-grams of that length, times the size of the alphabet, plus its last token.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import END, Dataset, Documents, Flags, Integers, row_blocks
from models.batching.running_text import is_running_text
from models.estimators.spec import EstimatorSpec
from models.recipe import Recipe, Rule

Floats = NDArray[np.float64]

MOST_ORDER = 10
_UNSEEN = -1  # the number of an n-gram that the training text lacks
_USUAL_DISCOUNTS = (0.5, 1.0, 1.5)  # for a text too small or too regular to estimate them from


@dataclass(frozen=True)
class Level:
    """A level holds the n-grams of one length."""

    keys: Integers  # [n-grams], in order
    shares: Floats  # [n-grams]: the discounted count over its context's total
    left_over: Floats  # [contexts]: the probability that goes to the shorter n-grams

    def find(self, keys: Integers) -> Integers:
        """Give the number of each key's n-gram."""
        if not len(self.keys):
            return np.full(len(keys), _UNSEEN)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, _UNSEEN)


@dataclass(frozen=True)
class Ngram:
    levels: list[Level]  # from single tokens up
    size: int  # of the vocabulary; it is also the token that marks a start
    # As in a network, these say which tokens are scored and how they add up to words.
    reads_running_text: bool
    word_ends: Flags | None
    scores_ends: bool

    @classmethod
    def count(cls, data: Dataset, order: int) -> Self:
        """Count the n-grams of a dataset's training text."""
        size = len(data.vocabulary)
        levels = _levels(_marked(data.train, size), size, order)
        return cls(levels, size, is_running_text(data), data.word_ends, data.scores_ends)

    @property
    def parameter_count(self) -> int:
        return sum(len(level.keys) for level in self.levels)

    def losses(self, documents: Documents) -> Floats:
        """Give the negative log-probability of each token that a network would predict.

        That is every token of running text, and otherwise all but each document's first.
        """
        blocks = (np.arange(rows.start, rows.stop) for rows in row_blocks(documents.offsets))
        return np.concatenate([self._losses(documents.take(rows)) for rows in blocks])

    def _losses(self, documents: Documents) -> Floats:
        text = _marked(documents, self.size)
        contexts = self._contexts(text)
        losses = -np.log(self._probabilities(contexts, text))
        if not self.scores_ends:
            # Each word's probability given that the text goes on, as in a model without the token.
            ending = self._probabilities(contexts, np.full_like(text, END))
            losses += np.log1p(-ending) * (text != END)
        starts = np.flatnonzero(text == self.size)
        given = starts if self.reads_running_text else np.append(starts, starts + 1)
        return np.delete(losses, given)

    def _contexts(self, text: Integers) -> list[Integers]:
        """Give, for each level, the number of the context that comes before each token."""
        contexts: list[Integers] = [np.zeros(len(text), dtype=np.int64)]
        for level in self.levels[:-1]:
            contexts.append(
                _before(level.find(_keys(contexts[-1], text, self.size)), text, self.size)
            )
        return contexts

    def _probabilities(self, contexts: list[Integers], targets: Integers) -> Floats:
        probabilities = np.full(len(targets), 1 / self.size)
        for level, context in zip(self.levels, contexts, strict=True):
            known = np.flatnonzero(context != _UNSEEN)
            found = level.find(_keys(context[known], targets[known], self.size))
            probabilities[known] *= level.left_over[context[known]]
            probabilities[known[found != _UNSEEN]] += level.shares[found[found != _UNSEEN]]
        return probabilities


def _marked(documents: Documents, mark: int) -> Integers:
    return np.insert(documents.tokens.astype(np.int32), documents.offsets[:-1], mark)


def _keys(contexts: Integers, tokens: Integers, size: int) -> Integers:
    """An unseen context gives a negative key, which no n-gram has."""
    return contexts * (size + 1) + tokens


def _before(numbers: Integers, text: Integers, mark: int) -> Integers:
    """Turn the n-gram that ends at each token into the context of the next, within a document."""
    return np.where(text == mark, _UNSEEN, np.roll(numbers, 1))


def _levels(text: Integers, size: int, order: int) -> list[Level]:
    """Count the n-grams of each length, and smooth their counts.

    The longest n-grams keep their counts, and so do those that begin a document. Any other counts
    the distinct tokens that come before it, which is Kneser and Ney's idea.
    """
    keys: list[Integers] = []
    counts: list[Integers] = []
    contexts: Integers = np.zeros(len(text), dtype=np.int64)
    shorter = contexts  # the number of the n-gram, one token shorter, that ends at each place
    for length in range(1, order + 1):
        places = np.flatnonzero(contexts != _UNSEEN)
        distinct, found = np.unique(
            _keys(contexts[places], text[places], size), return_inverse=True
        )
        if length > 1:
            endings = np.empty(len(distinct), dtype=np.int64)
            endings[found] = shorter[places]
            preceded = np.bincount(endings, minlength=len(keys[-1]))
            counts[-1] = np.where(preceded > 0, preceded, counts[-1])
        keys.append(distinct)
        counts.append(np.bincount(found, minlength=len(distinct)))
        shorter = np.full(len(text), _UNSEEN)
        shorter[places] = found
        contexts = _before(shorter, text, size)
    counts[0][keys[0] == size] = 0  # the mark is never predicted
    context_counts = [1, *map(len, keys[:-1])]
    return [_smoothed(*level, size) for level in zip(keys, counts, context_counts, strict=True)]


def _smoothed(keys: Integers, counts: Integers, contexts: int, size: int) -> Level:
    context = keys // (size + 1)
    discounts = np.array([0.0, *_discounts(counts)])[np.minimum(counts, 3)]
    totals = np.bincount(context, counts, contexts)
    taken = np.bincount(context, discounts, contexts)
    left_over = np.divide(taken, totals, out=np.ones(contexts), where=totals > 0)
    return Level(keys, (counts - discounts) / totals[context], left_over)


def _discounts(counts: Integers) -> tuple[float, ...]:
    """Estimate what to take from a count of one, of two, and of three or more."""
    times = np.bincount(np.minimum(counts, 5), minlength=6).tolist()  # n-grams with each count
    if not all(times[1:5]):
        return _USUAL_DISCOUNTS
    ratio = times[1] / (times[1] + 2 * times[2])
    found = tuple(n - (n + 1) * ratio * times[n + 1] / times[n] for n in (1, 2, 3))
    return found if min(found) > 0 else _USUAL_DISCOUNTS


class NgramSpec(EstimatorSpec):
    name, title = "ngram", "Kneser-Ney"
    rules: ClassVar = {
        "order": Rule(
            f"a whole number from 1 to {MOST_ORDER}", (int,), lambda n: 1 <= n <= MOST_ORDER
        )
    }

    def recipe(self) -> dict[str, Any]:
        return {"order": 5}

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        return (64 + 24 * recipe["order"]) * len(data.train.tokens)
