"""A packed column holds texts end to end in Arrow, at a third of the memory of Python's strings."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import pandas as pd
import pyarrow as pa

BLOCK_ROWS = 5_000  # that are Python's strings at one time


def pack(texts: Iterable[str]) -> pd.Series:
    """Make a packed column of some texts."""
    rest = iter(texts)
    return joined(map(pack_block, iter(lambda: list(islice(rest, BLOCK_ROWS)), [])))


def pack_block(texts: list[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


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


def release_memory() -> None:
    """Hand back what Arrow has freed, which it would keep for itself and NumPy could not use."""
    pa.default_memory_pool().release_unused()
