"""Counts are kept by unit: a cluster's texts of one period, which every shuffle moves together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from corpora.dataset import Flags, Integers

Floats = NDArray[np.floating[Any]]

SHUFFLES = 99  # The true dates must beat them all, so each permutation test has a level of 1%.
MAX_BINS = 60


@dataclass(frozen=True)
class Counts:
    """Counts say how often each term occurs in each unit, out of how many opportunities."""

    matrix: sparse.csr_array  # [units, terms]
    sizes: Floats  # [units], such as the number of words
    periods: Integers  # [units]
    length: int  # the number of periods

    @classmethod
    def of_texts(
        cls, matrix: sparse.csr_array, sizes: Floats, periods: Integers, clusters: Integers
    ) -> Self:
        """Add up the texts' counts [texts, terms] by unit."""
        length = int(periods.max()) + 1
        keys, units = np.unique(clusters.astype(np.int64) * length + periods, return_inverse=True)
        return cls(
            sum_rows(matrix, units, len(keys)),
            np.bincount(units, sizes).astype(float),
            keys % length,
            length,
        )

    def between(self, start: int, end: int) -> Self:
        """Keep the periods from `start` up to `end`, and number them from 0."""
        kept: Flags = (self.periods >= start) & (self.periods < end)
        return type(self)(
            self.matrix[kept], self.sizes[kept], self.periods[kept] - start, end - start
        )

    def binned(self) -> Self:
        """Join neighbouring periods, if there are more than `MAX_BINS`."""
        edges = bin_edges(self.length)
        return type(self)(self.matrix, self.sizes, self.periods // edges[1], len(edges) - 1)

    def totals(self, periods: Integers | None = None) -> tuple[Floats, Floats]:
        """Return the counts [periods, terms] and the sizes [periods], under any dating."""
        periods = self.periods if periods is None else periods
        # Each entry's unit is replaced by its period, and SciPy adds up the entries that coincide.
        entries = self._by_term
        dated = (
            entries.data,
            periods.astype(entries.indices.dtype).take(entries.indices),
            entries.indptr,
        )
        counts = sparse.csc_array(dated, (self.length, entries.shape[1])).toarray()
        return counts, np.bincount(periods, self.sizes, self.length).astype(float)

    def shuffles(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Yield the totals with the periods dealt out to the units at random."""
        return (self.totals(random.permutation(self.periods)) for _ in range(SHUFFLES))

    @cached_property
    def _by_term(self) -> sparse.csc_array:
        return self.matrix.tocsc()

    @cached_property
    def dispersion(self) -> Floats:
        """Return how much more each term varies among units than independent words would."""
        matrix, total = self.matrix.astype(np.float64), max(self.sizes.sum(), 1)
        rates = matrix.sum(axis=0) / total
        squares = matrix.power(2).sum(axis=0) - 2 * rates * (self.sizes @ matrix)
        squares += rates**2 * (self.sizes @ self.sizes)
        return np.maximum(squares / np.maximum(rates * total, 1), 1).astype(np.float32)


def sum_rows(matrix: sparse.csr_array, groups: Integers, count: int) -> sparse.csr_array:
    """Add up the rows of each group."""
    rows = np.arange(len(groups), dtype=np.int32)
    ones = np.ones(len(groups), dtype=np.float32)
    return sparse.csr_array((ones, (groups.astype(np.int32), rows)), (count, len(groups))) @ matrix


def bin_edges(length: int) -> Integers:
    """Group many periods into at most `MAX_BINS` runs, and return where each starts and the end."""
    return np.append(np.arange(0, length, -(-length // MAX_BINS)), length)


@lru_cache
def windows(length: int) -> tuple[Integers, Integers]:
    """List each first and last part of the timeline, and overlapping windows of doubling width."""
    pairs = {pair for cut in range(1, length) for pair in pairwise((0, cut, length))}
    for width in (2**power for power in range((length - 1).bit_length())):
        pairs |= {(start, start + width) for start in range(0, length - width, -(-width // 2))}
    starts, ends = np.array(sorted(pairs), dtype=int).reshape(-1, 2).T
    return starts, ends


def per(counts: Floats | float, sizes: Floats | float) -> Floats:
    """Divide counts by sizes. Where there is no text, the rate is 0."""
    return np.asarray(counts) / np.maximum(sizes, 1)


def deviance(inside: Floats, total: Floats, share: Floats) -> Floats:
    """Return the G statistic for `inside` of `total` uses falling in a `share` of the text."""
    share = np.clip(share, 1e-7, 1 - 1e-7).astype(inside.dtype)
    result = np.zeros_like(inside)
    for count, part in ((inside, share), (total - inside, 1 - share)):
        result += count * np.log(np.maximum(count, 0.5) / (np.maximum(total, 0.5) * part))
    return 2 * result


def beats(observed: float, shuffled: float) -> bool:
    """Say whether the true dates score higher, and not just by rounding."""
    return bool(observed * (1 - 1e-5) > shuffled)
