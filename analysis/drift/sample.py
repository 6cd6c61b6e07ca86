"""A sample is some of a corpus's texts, whose counts can be added up by period or by block.

Blocks are the stretches of time that the tests shuffle. Whatever bunches texts within a block,
such as a thread that no column names, moves with it and so cannot pass for a change.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from scipy import sparse

from analysis.drift.counts import Counts, Floats, per
from corpora.dataset import Flags, Integers

FEWEST_BLOCKS, MOST_BLOCKS = 8, 60
FEWEST_UNITS = 3  # on each side of a change, since one text or thread is no period's language
_WANTED_BLOCKS = 24
_THIN = 0.25  # of the mean block's text
_MANY_CLUSTERS = 30


@dataclass(frozen=True)
class Sample:
    matrix: sparse.csr_array  # [texts, terms]
    sizes: Floats  # [texts], the opportunities for a term, such as the number of words
    periods: Integers  # [texts]
    times: Integers  # [texts], in days or steps
    clusters: Integers  # [texts]
    named_clusters: bool  # a column says which texts are related
    length: int  # the number of periods
    names: list[str]  # [terms]
    words: int  # so many of the terms are single words; they come first, the commonest at the start
    dispersion: Floats  # [terms]

    def columns(self, kept: Flags) -> Self:
        if kept.all():
            return self
        return replace(
            self,
            matrix=self.matrix[:, kept],
            names=list(compress(self.names, kept)),
            words=int(kept[: self.words].sum()),
            dispersion=self.dispersion[kept],
        )

    def without(self, names: Container[str]) -> Self:
        return self.columns(np.array([name not in names for name in self.names], dtype=bool))

    def between(self, start: int, end: int) -> Self:
        """Keep the periods from `start` up to `end`, and number them from 0."""
        kept = self.rows((self.periods >= start) & (self.periods < end))
        return replace(kept, periods=kept.periods - start, length=end - start)

    def rows(self, kept: Flags) -> Self:
        return replace(
            self,
            matrix=self.matrix[kept],
            sizes=self.sizes[kept],
            periods=self.periods[kept],
            times=self.times[kept],
            clusters=self.clusters[kept],
        )

    @cached_property
    def by_period(self) -> Counts:
        return self._added(self.periods, self.length)

    @cached_property
    def by_block(self) -> Counts:
        return self._added(self.blocks, int(self.blocks.max(initial=0)) + 1)

    @cached_property
    def blocks(self) -> Integers:
        """Return each text's block. Few periods are split, and thin or very many ones joined."""
        blocks = self._blocks(self.periods)
        parts = -(-_WANTED_BLOCKS // (int(blocks.max(initial=0)) + 1))
        blocks = self._blocks(self.periods * parts + self._part_of_period(parts))
        if blocks.max(initial=0) + 1 < FEWEST_BLOCKS and self._clusters_can_stand_in():
            blocks = self._blocks(self.periods * parts + self.clusters % parts)
        return blocks

    @cached_property
    def units(self) -> Integers:
        """Count the units of each period. A unit is a cluster's texts of one period."""
        keys = np.unique(self.clusters.astype(np.int64) * self.length + self.periods)
        return np.bincount(keys % self.length, minlength=self.length)

    def measured(self) -> tuple[Self, Integers]:
        """Measure each term's dispersion among units, and count the units that use it."""
        keys = self.clusters.astype(np.int64) * self.length + self.periods
        keys, units = np.unique(keys, return_inverse=True)
        periods, counts = keys % self.length, sum_rows(self.matrix, units, len(keys))
        sizes = np.bincount(units, self.sizes, len(keys))
        rates = per(self.by_period.matrix, self.by_period.sizes[:, None])
        # The sum of (count - size * rate)^2 is multiplied out, so that the counts stay sparse.
        products = sum_rows(sparse.diags_array(sizes) @ counts, periods, self.length)
        squares = counts.astype(float).power(2).sum(axis=0) - 2 * (products * rates).sum(axis=0)
        squares += np.bincount(periods, sizes**2, self.length) @ rates**2
        dispersion = np.maximum(per(squares, counts.sum(axis=0)), 1).astype(np.float32)
        return replace(self, dispersion=dispersion), (counts > 0).sum(axis=0)

    def _added(self, groups: Integers, count: int) -> Counts:
        matrix = sum_rows(self.matrix, groups, count).toarray().astype(np.float32)
        return Counts(matrix, np.bincount(groups, self.sizes, count).astype(float), self.dispersion)

    def _clusters_can_stand_in(self) -> bool:
        return self.named_clusters and len(np.unique(self.clusters)) >= _MANY_CLUSTERS

    def _part_of_period(self, parts: int) -> Integers:
        """Cut the time between each period's first and last text into equal parts."""
        first = np.full(self.length, self.times.max(initial=0))
        last = np.full(self.length, self.times.min(initial=0))
        np.minimum.at(first, self.periods, self.times)
        np.maximum.at(last, self.periods, self.times)
        return (self.times - first[self.periods]) * parts // (last - first + 1)[self.periods]

    def _blocks(self, stretches: Integers) -> Integers:
        """Join neighbouring stretches of time until each has enough text, and number the blocks."""
        sizes = np.bincount(stretches, self.sizes)
        filled = max(int(np.count_nonzero(sizes)), 1)
        least = sizes.sum() / MOST_BLOCKS if filled > MOST_BLOCKS else _THIN * sizes.sum() / filled
        blocks, block, gathered = np.zeros(len(sizes), dtype=int), 0, 0.0
        for stretch, size in enumerate(sizes.tolist()):
            blocks[stretch], gathered = block, gathered + size
            if size and gathered >= least:
                block, gathered = block + 1, 0
        return np.minimum(blocks, max(block - 1, 0))[stretches]


def sum_rows(matrix: sparse.csr_array, groups: Integers, count: int) -> sparse.csr_array:
    """Add up the rows of each group."""
    rows = np.arange(len(groups), dtype=np.int32)
    ones = np.ones(len(groups), dtype=np.float32)
    return sparse.csr_array((ones, (groups.astype(np.int32), rows)), (count, len(groups))) @ matrix
