"""A table holds the wanted columns of one file or sheet, whatever its format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from corpora.errors import InputError
from corpora.readers.columns import Columns

MAX_CHARACTERS = 5_000_000  # characters
SAMPLE_ROWS = 1_000
HEADER_ROWS = 50

Row = tuple[int, Sequence[Any]]  # its number in the file, and its cells


class EmptyFile(InputError):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place} is empty.")


@dataclass(frozen=True)
class Table:
    place: str  # the file, and the sheet if it has several
    columns: dict[str, str]  # role -> the column's name
    # One column per role, and `place`, `row` and `overfull` (more cells than the header has).
    rows: pd.DataFrame


def cell_text(cell: Any) -> str:
    """Write a cell as it would be typed, so that 1984 is the same in every format."""
    if isinstance(cell, str):
        # JSON can hold half of an emoji, which is not valid text.
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, list):
        return " ".join(map(cell_text, cell))
    if isinstance(cell, bytes):
        return cell.decode()
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def _cell_items(cell: Any) -> str | tuple[str, ...]:
    if not isinstance(cell, list):
        return cell_text(cell)
    items = (i.get("value", i.get("name", i)) if isinstance(i, dict) else i for i in cell)
    return tuple(map(cell_text, items))


def _is_filled(cell: Any) -> bool:
    return bool(cell_text(cell).strip())


def find_header(rows: Sequence[Row], columns: Columns) -> tuple[tuple[int, int], int]:
    """Return how well the likeliest header among a table's first rows fits, and its index."""
    names = [[cell_text(cell)[:200] for cell in cells] for _, cells in rows]
    fits = [(columns.matches(row), sum(map(_is_filled, row))) for row in names]
    complete = (index for index, fit in enumerate(fits) if fit[0] == len(columns.required))
    index = next(complete, fits.index(max(fits)))
    return fits[index], index


def collect_below_header(rows: Iterable[Row], columns: Columns, place: str) -> Table:
    """Collect a table whose header may have a title, notes or empty rows above it."""
    filled = (row for row in rows if any(map(_is_filled, row[1])))
    top = list(islice(filled, HEADER_ROWS))
    if not top:
        raise EmptyFile(place)
    _, index = find_header(top, columns)
    header = [cell_text(cell).strip() for cell in top[index][1]]
    return collect(header, chain(top[index + 1 :], filled), columns, place)


def collect(header: Sequence[str], rows: Iterable[Row], columns: Columns, place: str) -> Table:
    """Choose each role's column, and gather its cells as text."""
    rows, width = iter(rows), len(header)
    sample = list(islice(rows, SAMPLE_ROWS))
    filled = [any(i < len(row) and _is_filled(row[i]) for _, row in sample) for i in range(width)]
    chosen = columns.choose(header, filled, place)
    values: dict[str, list[Any]] = {role: [] for role in chosen}
    readers = [
        (values[role].append, index, _cell_items if role == "label" else cell_text)
        for role, index in chosen.items()
    ]
    numbers, overfull = [], []
    for number, cells in chain(sample, rows):
        numbers.append(number)
        overfull.append(len(cells) > width and any(map(_is_filled, cells[width:])))
        for append, index, read in readers:
            value = read(cells[index]) if index < len(cells) else ""
            if len(value) > MAX_CHARACTERS:
                raise InputError(too_long(place, number))
            append(value)
    frame = pd.DataFrame({role: pd.Series(cells, dtype=object) for role, cells in values.items()})
    frame["place"] = pd.Series([place] * len(frame), dtype=object)
    frame["row"] = np.array(numbers, dtype=np.int64)
    frame["overfull"] = np.array(overfull, dtype=bool)
    return Table(place, {role: header[index] for role, index in chosen.items()}, frame)


def too_long(place: str, row: int) -> str:
    return f"{place}, row {row}: a value is longer than the limit of {MAX_CHARACTERS:,} characters."
