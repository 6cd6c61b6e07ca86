"""This module measures how far word frequencies move through time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import jensenshannon

from corpora.corpus import Corpus
from corpora.dataset import Integers, count_values
from corpora.splits.sampling import shuffled_rows

_WORDS, _SHUFFLES, _TOP_WORDS = 2_000, 3, 10


def measure_drift(corpus: Corpus) -> dict[str, Any]:
    """Return each timestep's Jensen-Shannon divergence from the whole corpus, in bits.

    A small sample diverges by chance, so beside it stands the same figure for shuffled documents,
    of which each timestep gets exactly as many words as it really has.
    """
    totals = corpus.words.counts()
    common = np.argsort(-totals, kind="stable")[:_WORDS]
    column = np.full(len(totals), len(common), np.int16)  # the last column holds all other words
    column[common] = np.arange(len(common))
    words = corpus.words.rows.renumbered(column)
    # The documents are in order of time, so each timestep owns one stretch of the words.
    cuts = words.offsets[np.searchsorted(corpus.timesteps, np.arange(1, corpus.timeline.length))]

    def count(columns: Integers) -> Integers:  # [timesteps, columns]
        return np.array([count_values(part, len(common) + 1) for part in np.split(columns, cuts)])

    counts = count(words.values)
    orders = (shuffled_rows(corpus.timesteps, corpus.clusters, seed) for seed in range(_SHUFFLES))
    by_chance = np.mean([_divergences(count(words.take(rows).values)) for rows in orders], axis=0)
    change = _change(counts)[:-1]
    rising, falling = (
        [corpus.words.names[common[i]] for i in np.argsort(-z)[:_TOP_WORDS] if z[i] > 3]
        for z in (change, -change)
    )
    return {
        "divergence": _listed(_divergences(counts)),
        "shuffled": _listed(by_chance),
        "rising": rising,
        "falling": falling,
    }


def _divergences(counts: Integers) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # an empty timestep has no divergence
        return jensenshannon(counts, counts.sum(axis=0, keepdims=True), base=2, axis=1) ** 2


def _change(counts: Integers) -> NDArray[np.float64]:
    """Return the z-score of each word's log frequency ratio, last third of time over first."""
    third = max(1, len(counts) // 3)
    early, late = counts[:third].sum(axis=0) + 0.5, counts[-third:].sum(axis=0) + 0.5
    return np.log(late / late.sum() / (early / early.sum())) / np.sqrt(1 / early + 1 / late)


def _listed(values: NDArray[np.float64]) -> list[float | None]:
    return [None if np.isnan(value) else round(float(value), 6) for value in values]
