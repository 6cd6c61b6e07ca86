"""A ragged array holds rows of different lengths, laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corpora.dataset import Integers, take_rows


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

    def take(self, rows: Integers) -> Self:
        return type(self)(*take_rows(self.values, self.offsets, rows))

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
        return type(self)(self.rows.take(rows), self.names)

    def counts(self) -> Integers:
        return np.bincount(self.rows.values, minlength=len(self.names))
