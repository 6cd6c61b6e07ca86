"""A word surges if new text uses it many times as often as a study's text would predict.

Any sample has some surges, by chance or from its threads. So the loss that they cause is held
against that of the study's own text, hidden from the rest. docs/check.md gives the method.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from corpora.dataset import Integers
from corpora.ragged import Ragged
from study.metrics import Floats

RISE = 12  # a few dozen threads on familiar topics can raise a word's rate nearly so many times
LATEST_SHARE = 0.04  # of a study's words, which count as its latest if its last period has fewer
MOST_HIDDEN = 0.3  # of a study's words, in one sample
SAMPLES, MOST_WINDOWS = 30, 12
BUNCHED = 1.5  # times the loss of fresh samples, from which whole periods suggest unnamed threads
CLEAR_RISE = 6  # nats of log-likelihood
DEVIATIONS = 2  # on each side of a 95% interval


class Uses(NamedTuple):
    """These are the words that several clusters of a text use."""

    words: Integers
    rates: Floats
    rises: Floats  # each word's count without one cluster, over its expected count
    size: float  # of the text, in words

    @property
    def loss(self) -> float:
        """Give the nats a word that a model of word rates would gain by learning the surges."""
        return float(self.rates @ np.log1p(np.maximum(self.rises - RISE, 0)))

    def risen(self) -> Integers:
        """List the words that have clearly risen, surge or not, the costliest first."""
        rises = np.maximum(self.rises, 1)
        nats = self.size * self.rates * (np.log(rises) - 1 + 1 / rises)
        order = np.argsort(-nats, kind="stable")
        return self.words[order[(rises[order] > 2) & (nats[order] > CLEAR_RISE)]]


@dataclass(frozen=True)
class History:
    """A history holds a study's word counts. Its periods are numbered without the empty ones."""

    counts: sparse.csr_array  # [cells, words]; a cell is the part of a cluster in one period
    periods: Integers  # [cells]
    unseen_count: float  # stands in for the count of a word that the study lacks

    @classmethod
    def count(
        cls, words: Ragged, clusters: Integers, timesteps: Integers, size: int, unseen_count: float
    ) -> Self:
        """Count texts whose words are numbered below `size`."""
        periods = np.unique(timesteps, return_inverse=True)[1]
        cells = clusters.astype(np.int64) * (periods.max() + 1) + periods
        firsts = np.unique(cells, return_index=True)[1]
        return cls(count_words(words, cells, size), periods[firsts], unseen_count)

    @cached_property
    def cell_sizes(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def words_before(self) -> Floats:
        """Count the words before each period, and lastly all words."""
        return np.append(0, np.cumsum(np.bincount(self.periods, self.cell_sizes)))

    @property
    def unseen_rate(self) -> float:
        return self.unseen_count / self.words_before[-1]

    @cached_property
    def latest_size(self) -> float:
        """Count the words that show what the latest text is like."""
        total = self.words_before[-1]
        return max(total - self.words_before[-2], LATEST_SHARE * total)

    def spans(self, distances: Integers) -> tuple[Floats, Floats]:
        """Flag the cells [spans, cells] within 1, 2, 4 and more periods, and count their words.

        A cell at no distance is hidden. The last span holds all the others.
        """
        reaches = 2 ** np.arange(int(distances.max() - 1).bit_length() + 1)
        within = ((distances > 0) & (distances <= reaches[:, None])).astype(np.float64)
        return within, within @ self.counts

    def uses(self, text: sparse.csr_array, spans: Floats) -> Uses:
        """Hold a text [clusters, words] against the counts [spans, words] that a model knows."""
        # One text or thread can be about anything, so it counts for no more than the runner-up.
        cells = text.tocoo()
        order = np.lexsort((-cells.data, cells.col))
        words, counts, size = cells.col[order], cells.data[order], text.sum()
        ranks = np.arange(len(words)) - np.searchsorted(words, words) + 1
        second, fifth = (
            np.bincount(words[ranks == rank], counts[ranks == rank], text.shape[1])
            for rank in (2, 5)
        )
        caps = np.minimum(second, np.maximum(fifth, 2))  # a few threads can share a topic, too
        capped = np.bincount(words, np.minimum(counts, caps[words]), text.shape[1])
        # A rarer word could be missing from the latest text by chance.
        found = np.flatnonzero(capped - caps > 2 * size / self.latest_size)
        # At its highest rate, a word is no surprise if it has just arrived or is always rare.
        totals = np.maximum(spans.sum(axis=1, keepdims=True), 1)
        rates = np.maximum((spans[:, found] / totals).max(axis=0), self.unseen_rate)
        others = capped[found] - caps[found]
        return Uses(found, capped[found] / size, others / (size * rates), size)


class Usual(NamedTuple):
    """This is the mean loss of some of a study's own samples, and how far one may stray."""

    mean: float
    margin: float


@dataclass(frozen=True)
class Surges:
    """Losses are in nats for each word of the new text."""

    excess: float  # over the usual loss
    margin: float  # half the width of its 95% interval
    risen: Integers  # the words, the costliest first


def count_words(words: Ragged, groups: Integers, size: int) -> sparse.csr_array:
    """Count the words [groups, words] of some texts, in rising order of their groups."""
    names, rows = np.unique(groups, return_inverse=True)
    places = np.repeat(rows, words.lengths), words.values
    return sparse.csr_array((np.ones(len(words.values)), places), shape=(len(names), size))


def find_surges(history: History, new: sparse.csr_array) -> Surges:
    """Measure the surges of new text [clusters, words]."""
    random, clusters = np.random.default_rng(0), new.shape[0]
    # The loss depends on the amount of text, so more than the study can match is judged in parts.
    count = min(math.ceil(new.sum() / (MOST_HIDDEN * history.words_before[-1])), clusters)
    parts = [new[rows] for rows in np.array_split(random.permutation(clusters), count)]
    within, spans = history.spans(history.periods.max() + 1 - history.periods)
    loss = sum(history.uses(part, spans).loss * part.sum() for part in parts) / new.sum()

    size = new.sum() / count
    fresh, passing = _fresh_samples(history, size, within, spans, random), _periods(history, size)
    # The study's samples may all be without a surge, and yet two texts can share a new word.
    margin = max(fresh.margin, 2 * math.log1p(1 / (size * history.unseen_rate)) / size)
    if passing.mean > BUNCHED * fresh.mean:
        margin = max(margin, passing.margin)
    excess = float(loss) - max(fresh.mean, passing.mean)
    return Surges(excess, margin, history.uses(new, spans).risen())


def _fresh_samples(
    history: History, size: float, within: Floats, spans: Floats, random: np.random.Generator
) -> Usual:
    """Hide `size` words of the latest text at a time, in whole clusters."""
    before = history.words_before
    start = np.searchsorted(before, before[-1] - 1.25 * size, "right") - 1
    latest, losses = np.flatnonzero(history.periods >= start), []
    for _ in range(SAMPLES):
        cells = random.permutation(latest)
        cells = cells[: np.searchsorted(np.cumsum(history.cell_sizes[cells]), size) + 1]
        sample = history.counts[cells]
        losses.append(history.uses(sample, spans - within[:, cells] @ sample).loss)
    # Samples that overlap agree better with each other than with a fresh one.
    return _usual(losses, math.sqrt(1 + size / history.cell_sizes[latest].sum()))


def _periods(history: History, size: float) -> Usual:
    """Hide whole periods, and with them the threads that no column names."""
    losses = []
    for window in _windows(history.words_before, size):
        distances = np.maximum(window.start - history.periods, history.periods - window[-1])
        text = history.counts[np.flatnonzero(distances <= 0)]
        losses.append(history.uses(text, history.spans(distances)[1]).loss)
    return _usual(losses, math.sqrt(1 + 1 / len(losses))) if losses else Usual(0, 0)


def _usual(losses: list[float], widening: float) -> Usual:
    mean, deviation = np.mean(losses), np.std(losses, ddof=1) if losses[1:] else 0
    return Usual(float(mean), float(DEVIATIONS * widening * deviation))


def _windows(before: Floats, size: float) -> list[range]:
    """List runs of periods that hold about `size` words or more, the latest first.

    If possible each has text on both sides, so that a lasting change is not taken for usual.
    """
    windows, stop = [], len(before) - 1
    while (start := int(np.searchsorted(before, before[stop] - 0.85 * size, "right")) - 1) >= 0:
        windows.append(range(start, stop))
        stop -= max((stop - start) // 2, 1)
    windows = [window for window in windows if len(window) < len(before) - 1]
    inner = [w for w in windows if min(before[w.start], before[-1] - before[w.stop]) >= size / 4]
    is_enough = sum(before[w.stop] - before[w.start] for w in inner) >= 3 * size
    return (inner if is_enough else windows)[:MOST_WINDOWS]
