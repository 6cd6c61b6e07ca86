"""Which of DWE's KL terms a batch pays for, and at what weight."""

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import END, Documents, Integers
from models.batching.batches import batch_count, scored_tokens

Floats = NDArray[np.float32]


def kl_scales(documents: Documents, timesteps: int, words: int, tokens_per_step: int) -> Floats:
    """1 / (N π) for each [word, timestep], π being the pair's chance of occurring in a batch, so
    that the KL of a batch's pairs estimates the whole KL per token. Zero for an unseen pair."""
    owners = np.repeat(np.arange(len(documents)), documents.lengths)
    owners, used = np.divmod(np.unique(owners * words + documents.tokens), words)
    pairs = used * timesteps + np.minimum(documents.timesteps, timesteps - 1)[owners]
    holders = np.bincount(pairs[used != END], minlength=words * timesteps)
    chances = 1 - (1 - 1 / batch_count(documents, tokens_per_step)) ** holders
    scales = np.zeros(len(holders), np.float32)
    np.divide(1 / scored_tokens(documents), chances, out=scales, where=holders > 0)
    return scales.reshape(words, timesteps)


class Links:
    """Shares out the KL terms of each word's chain among the timesteps where the word occurs.

    An occurrence answers for the terms since the word's previous one, and its last occurrence for
    the rest. The estimate stays unbiased, and a step reads a few rows of a word instead of all.
    """

    def __init__(self, scales: Floats) -> None:
        self._timesteps = scales.shape[1]
        self._pairs = np.flatnonzero(scales)  # word * timesteps + timestep
        self._scales = scales.ravel()[self._pairs]
        chain_starts = self._pairs - self._pairs % self._timesteps
        self._starts = np.maximum(chain_starts, np.append(0, self._pairs[:-1] + 1))
        is_last = np.append(np.diff(chain_starts) > 0, True)
        self._ends = np.where(is_last, chain_starts + self._timesteps, self._pairs + 1)

    def rows(self, pairs: Integers) -> tuple[Integers, Floats]:
        """For distinct training `pairs`: the sorted rows that their terms involve, and the weight
        of each row's KL from the row before it."""
        index = np.searchsorted(self._pairs, pairs)
        starts, counts = self._starts[index], self._ends[index] - self._starts[index]
        terms = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
        rows = np.union1d(terms, starts[starts % self._timesteps > 0] - 1)
        weights = np.zeros(len(rows), np.float32)
        weights[np.searchsorted(rows, terms)] = np.repeat(self._scales[index], counts)
        return rows, weights
