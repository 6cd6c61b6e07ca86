"""Counts say how often each term occurs in each stretch of time."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import Flags, Integers

Floats = NDArray[np.floating[Any]]

_FEW_ROWS = 16  # up to which every window is tried


@dataclass(frozen=True)
class Counts:
    """A row is a period or a block. Rows are in order of time."""

    matrix: Floats  # [rows, terms]
    sizes: Floats  # [rows], such as the number of words
    dispersion: Floats  # [terms], how much more each varies within a period than by chance

    def __len__(self) -> int:
        return len(self.sizes)

    def columns(self, chosen: Integers | Flags | slice) -> Self:
        return type(self)(self.matrix[:, chosen], self.sizes, self.dispersion[chosen])

    def between(self, start: int, end: int) -> Self:
        return type(self)(self.matrix[start:end], self.sizes[start:end], self.dispersion)

    def joined(self, starts: Integers) -> Self:
        """Add up the rows from each start to the next."""
        matrix, sizes = (np.add.reduceat(values, starts) for values in (self.matrix, self.sizes))
        return type(self)(matrix, sizes, self.dispersion)

    def in_runs(self, length: int) -> Self:
        """Join every so many rows. The last run takes those that are left over."""
        return self.joined(np.arange(0, max(len(self) - length + 1, 1), length))

    @property
    def shares(self) -> Floats:
        """Return each row's share of the text."""
        return (self.sizes / max(self.sizes.sum(), 1)).astype(np.float32)

    @property
    def expected(self) -> Floats:
        """Return the counts that constant rates would give."""
        return np.outer(self.shares, self.matrix.sum(axis=0))

    @property
    def deviances(self) -> Floats:
        """Return each cell's part in its term's G statistic against a constant rate."""
        return deviance_part(self.matrix, self.expected)


@dataclass(frozen=True)
class Contrast:
    """This holds each term's rate inside each window against its rate outside [windows, terms]."""

    deviance: Floats  # the G statistic; 0 unless the rate inside is high enough
    dispersion: Floats  # what the window leaves unexplained, from row to row
    inner_dispersion: Floats  # the same, among the rows inside it

    @classmethod
    def of(cls, counts: Counts, covers: Floats, ratio: float) -> Self:
        """Compare the windows that `covers` marks with ones [windows, rows].

        The rate inside must be `ratio` times that outside. A ratio of 0 allows any rate.
        """
        total, cells = counts.matrix.sum(axis=0), counts.deviances
        inside, share = covers @ counts.matrix, (covers @ counts.shares)[:, None]
        inner = deviance_part(inside, total * share)
        explained = inner + deviance_part(total - inside, total * (1 - share))
        left = (cells.sum(axis=0) - explained) / max(len(counts) - 2, 1)
        left_inside = (covers @ cells - inner) / np.maximum(covers.sum(axis=1) - 1, 1)[:, None]
        dispersion = np.maximum(left, counts.dispersion)
        high = is_higher(inside, total, share, ratio) if ratio else True
        return cls(explained * high, dispersion, np.maximum(left_inside, dispersion))

    @property
    def scores(self) -> Floats:
        return self.deviance / self.dispersion


@lru_cache
def windows(length: int) -> tuple[Integers, Integers]:
    """List each first and last part of the timeline, and overlapping windows of growing width."""
    pairs = {pair for cut in range(1, length) for pair in pairwise((0, cut, length))}
    widths = {factor * 2**power for factor in (1, 3) for power in range(length.bit_length())}
    for width in widths if length > _FEW_ROWS else range(1, length):
        step = -(-width // 4) if length > _FEW_ROWS else 1
        pairs |= {(start, start + width) for start in range(0, length - width, step)}
    starts, ends = np.array(sorted(pairs), dtype=int).reshape(-1, 2).T
    return starts, ends


def window_covers(length: int) -> Floats:
    """Mark the rows of each of the `windows` with ones [windows, rows]."""
    (starts, ends), rows = windows(length), np.arange(length)
    return ((starts[:, None] <= rows) & (rows < ends[:, None])).astype(np.float32)


def step_covers(length: int) -> Floats:
    """Mark the rows after each possible cut with ones [rows - 1, rows]."""
    return np.triu(np.ones((length, length), np.float32))[1:]


def random_orders(length: int, count: int, random: np.random.Generator) -> Integers:
    """Return so many permutations [count, length]."""
    return random.permuted(np.tile(np.arange(length), (count, 1)), axis=1)


def per(counts: Floats | float, sizes: Floats | float) -> Floats:
    """Divide counts by sizes. Where there is no text, the rate is 0."""
    return np.asarray(counts) / np.maximum(sizes, 1)


def deviance_part(observed: Floats, expected: Floats) -> Floats:
    """Return what one count adds to a G statistic."""
    return 2 * observed * np.log(np.maximum(observed, 1e-3) / np.maximum(expected, 1e-3))


def deviance(inside: Floats, total: Floats, share: Floats) -> Floats:
    """Return the G statistic for `inside` of `total` uses falling in a `share` of the text."""
    return deviance_part(inside, total * share) + deviance_part(total - inside, total * (1 - share))


def is_higher(inside: Floats, total: Floats, share: Floats, ratio: float) -> Flags:
    """Say whether the rate in a `share` of the text is over `ratio` times that in the rest."""
    return (inside * (1 - share) > ratio * share * (total - inside)) & (share < 1 - 1e-6)
