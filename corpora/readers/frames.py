"""A pandas DataFrame is read as a file with the same columns would be."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corpora.errors import InputError
from corpora.readers.cells import cell_text
from corpora.readers.columns import Columns
from corpora.readers.json_files import collect_records
from corpora.readers.tables import Table

PLACE = "the DataFrame"


def read_frame(frame: pd.DataFrame, columns: Columns) -> Table:
    return collect_records(lambda: enumerate(_records(frame), 1), columns, PLACE)


def save_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a DataFrame as JSON Lines that give the same corpus, whatever its columns' types."""
    lines = [json.dumps(record) + "\n" for record in _records(frame)]
    path.write_text("".join(lines), encoding="utf-8")


def _records(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The corpus must be a pandas DataFrame, not {type(frame).__name__}.")
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name is None:
        frame = frame.rename_axis("index")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    names = [".".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{PLACE} has two columns named {repeated[0]!r}. Rename one.")
    for cells in frame.itertuples(index=False, name=None):
        yield dict(zip(names, map(_plain, cells), strict=True))


def _plain(cell: Any) -> Any:
    """Turn a cell into what JSON can hold."""
    if isinstance(cell, dict):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        return _plain(cell[()])
    if isinstance(cell, set | frozenset):  # sorted, since their order differs between processes
        return sorted(map(_plain, cell), key=str)
    if isinstance(cell, list | tuple | np.ndarray):
        return list(map(_plain, cell))
    if cell is pd.NA or cell is pd.NaT:
        return ""
    try:
        return cell_text(cell)
    except UnicodeError:  # such as an image
        return ""
