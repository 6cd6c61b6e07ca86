"""This module measures the drift between every two periods, on equal amounts of text."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from analysis.drift.counts import Floats
from analysis.drift.sample import MOST_BLOCKS
from analysis.drift.terms import Terms
from corpora.dataset import Integers
from corpora.ragged import Ragged
from corpora.splits.sampling import is_substantial, shuffled_rows

_WORDS, _REPEATS = 2_000, 5


def measure_distances(terms: Terms, random: np.random.Generator) -> dict[str, Any]:
    """Return the Jensen-Shannon divergences in bits, for the true and for shuffled dates.

    Small samples diverge by chance, so each period gives as many words as the smallest. Very thin
    periods are left out, because they would make every sample tiny.
    """
    texts = terms.texts
    length, columns = len(texts.labels), min(terms.words, _WORDS) + 1
    edges = np.append(np.arange(0, length, -(-length // MOST_BLOCKS)), length)
    ranks = terms.starting[0, texts.is_word]
    ranks = np.where(ranks < 0, columns - 1, np.minimum(ranks, columns - 1))  # last: all the rest
    words = Ragged.from_lengths(ranks, texts.lengths)
    # The texts are in order of time, so each period owns one stretch of the words.
    bins = np.repeat(texts.periods // edges[1], words.lengths)
    sizes = np.bincount(bins, minlength=len(edges) - 1)
    kept = np.flatnonzero(is_substantial(sizes))
    sample = int(sizes[kept].min())

    def divergences(values: Integers) -> Floats:
        counts = np.bincount(bins * columns + values, minlength=len(sizes) * columns)
        drawn = [
            random.multivariate_hypergeometric(row, sample)
            for row in counts.reshape(-1, columns)[kept]
        ]
        return squareform(pdist(np.array(drawn, float), "jensenshannon") ** 2 / np.log(2))

    seeds = random.integers(2**32, size=_REPEATS).tolist()
    orders = (shuffled_rows(texts.periods, texts.corpus.clusters, seed) for seed in seeds)
    observed = np.mean([divergences(words.values) for _ in range(_REPEATS)], axis=0)
    baseline = np.mean([divergences(words.take(rows).values) for rows in orders], axis=0)
    return {
        "periods": [texts.labels[start] for start in edges[kept].tolist()],
        "periods_each": int(edges[1]),
        "too_thin": [texts.labels[start] for start in np.delete(edges[:-1], kept).tolist()],
        "words_each": sample,
        "divergence": observed.round(5).tolist(),
        "baseline": baseline.round(5).tolist(),
        "excess": (observed - baseline).round(5).tolist(),
    }
