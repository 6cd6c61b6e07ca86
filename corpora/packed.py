"""A packed column holds texts end to end in Arrow, at a third of the memory of Python's strings."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corpora.dataset import Flags, Integers

BLOCK_ROWS = 5_000  # that are Python's strings at one time


def pack(texts: Iterable[str]) -> pd.Series:
    """Make a packed column of some texts."""
    rest = iter(texts)
    return joined(map(pack_block, iter(lambda: list(islice(rest, BLOCK_ROWS)), [])))


def pack_block(texts: list[str]) -> pa.Array:
    # Arrow's allocator would keep the room that the block needed as it grew, so it gets a copy.
    grown = pa.array(texts, pa.large_string(), memory_pool=pa.system_memory_pool())
    return pa.concat_arrays([grown])


def joined(packed: Iterable[pa.Array]) -> pd.Series:
    """Make a column of packed blocks, without copying them."""
    return pd.Series(pd.arrays.ArrowStringArray(pa.chunked_array(list(packed), pa.large_string())))


def blocks(column: pd.Series, rows: int = 0) -> Iterator[pd.Series]:
    """Yield a column in parts of so many rows, and one part if it is empty."""
    rows = rows or BLOCK_ROWS
    return (column.iloc[start : start + rows] for start in range(0, len(column) or 1, rows))


def unpacked(column: pd.Series) -> Iterator[str]:
    """Yield a column's texts, several times as fast as pandas does."""
    return chain.from_iterable(block.to_numpy(object) for block in blocks(column))


def is_among(column: pd.Series, values: Collection[str]) -> Flags:
    """Say which texts are one of some lower-case values, but for their case and outer spaces."""
    wanted, longest = pa.array(list(values), pa.large_string()), max(map(len, values))
    found = []
    for block in blocks(column, 20 * BLOCK_ROWS):
        trimmed = pc.utf8_trim_whitespace(pa.array(block, pa.large_string()))
        starts = pc.utf8_lower(pc.utf8_slice_codeunits(trimmed, 0, longest + 1))
        found.append(pc.is_in(starts, wanted).to_numpy(zero_copy_only=False))
    return np.concatenate(found)


def factorised(column: pd.Series) -> tuple[Integers, pd.Series]:
    """Do as `pd.factorize` does, by sorting: its hash table takes ten times a date's memory."""
    ranks = pc.rank(pa.array(column), tiebreaker="dense").to_numpy()
    _, firsts = np.unique(ranks, return_index=True)
    is_first = np.zeros(len(column), bool)
    is_first[firsts] = True
    codes = (np.cumsum(is_first, dtype=np.int32) - 1)[firsts][ranks - 1]
    release_memory()
    return codes, column if is_first.all() else column[is_first]


def release_memory() -> None:
    """Hand back what Arrow has freed, which it would keep for itself and NumPy could not use."""
    pa.default_memory_pool().release_unused()
