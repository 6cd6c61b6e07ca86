"""A ragged array holds rows of different lengths, laid end to end."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corpora.dataset import Integers, count_values, row_blocks, take_rows


@dataclass(frozen=True)
class Ragged:
    values: Integers  # [all values]
    offsets: Integers  # [rows + 1], into values

    @classmethod
    def from_lengths(cls, values: Integers, lengths: ArrayLike) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        values = np.array([value for row in rows for value in row], dtype=np.int32)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Put some ragged arrays' rows after each other, without holding all of them twice."""
        values, offsets = array("i"), array("q", [0])
        for part in parts:
            offsets.frombytes((part.offsets[1:] + len(values)).astype(np.int64).tobytes())
            values.frombytes(part.values.astype(np.int32).tobytes())
        return cls(np.frombuffer(values, np.int32), np.frombuffer(offsets, np.int64))

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(0, dtype=np.int32), np.zeros(rows + 1, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @property
    def positions(self) -> Integers:
        """Return the place of each value within its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        """Yield runs of rows that are small enough to compute with, each with its place."""
        for rows in row_blocks(self.offsets):
            edges = self.offsets[rows.start : rows.stop + 1]
            yield rows, type(self)(self.values[edges[0] : edges[-1]], edges - edges[0])

    def take(self, rows: Integers) -> Self:
        return type(self)(*take_rows(self.values, self.offsets, rows))

    def expanded(self, parts: "Ragged") -> Self:
        """Replace each value by the row of `parts` that it names."""
        found = parts.take(self.values)
        return type(self)(found.values, found.offsets[self.offsets])

    def keep_values(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(self.values[mask], np.append(0, np.cumsum(mask))[self.offsets])

    def renumbered(self, table: Integers) -> Self:
        return type(self)(table[self.values], self.offsets)


@dataclass(frozen=True)
class Strings:
    """Rows of strings, such as words or labels, are held as indices into the distinct ones."""

    rows: Ragged
    names: Sequence[str]

    def take(self, rows: Integers) -> Self:
        if len(rows) == len(self.rows) and (np.diff(rows) == 1).all():
            return self
        return type(self)(self.rows.take(rows), self.names)

    def counts(self) -> Integers:
        return count_values(self.rows.values, len(self.names))
