"""This module finds a table's row of column names, below any title or notes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from statistics import median_high
from typing import Any

from corpora.readers.cells import cell_text, is_filled, resembles_date
from corpora.readers.columns import Columns
from corpora.readers.tables import EmptyFile, Table, collect

HEADER_ROWS = 50
_FENCE = ["```"]  # ends a table that was pasted from Markdown

Line = tuple[int, Sequence[Any]]  # its number in the file, and its cells


def find_header(rows: Sequence[Line], columns: Columns) -> tuple[tuple[int, int], int]:
    """Return how many roles and cells the likeliest header by its names has, and its index."""
    fits = []
    for index, (_, cells) in enumerate(rows):
        names = [cell_text(cell)[:200] for cell in cells]
        fits.append((columns.matches(names), sum(map(is_filled, names))))
        if fits[index][0] == len(columns.required):
            return fits[index], index
    return max(fits), fits.index(max(fits))


def collect_below_header(rows: Iterable[Line], columns: Columns, place: str) -> Table:
    """Collect a table whose header may have a title, notes or empty rows above it, or be absent."""
    filled = (row for row in rows if any(map(is_filled, row[1])) and row[1] != _FENCE)
    top = list(islice(filled, HEADER_ROWS))
    if not top:
        raise EmptyFile(place)
    (matches, _), index = find_header(top, columns)
    names, start = top[index][1], index + 1
    if columns.by_contents and matches < len(columns.required):
        names, start = _header_by_shape(top, columns) or (names, start)
    header = [cell_text(cell).strip() for cell in names]
    return collect(header, chain(top[start:], filled), columns, place)


def _header_by_shape(top: Sequence[Line], columns: Columns) -> tuple[Sequence[Any], int] | None:
    """Return the wide row above the first dated ones, or numbered names, and where data start."""
    rows = [[cell_text(cell).strip() for cell in cells] for _, cells in top]
    widths = [sum(map(bool, row)) for row in rows]
    # The header of a saved index is empty, and the first rows may have gaps.
    wide = [width >= max(2, median_high(widths) // 2 + 1) for width in widths]
    dates = [{j for j, cell in enumerate(row) if resembles_date(cell)} for row in rows]
    # A name such as 2012_rating resembles a date too, but the cells below it do not.
    counts = Counter(chain.from_iterable(dates))
    repeated = {j for j, count in counts.items() if count > 1} or set(counts)
    dated = [is_wide and bool(found & repeated) for is_wide, found in zip(wide, dates, strict=True)]
    # A note above the header may hold a date too, but is not followed by more.
    first = next((i for i in range(len(rows)) if all(dated[i : i + 3])), None)
    if first is None:
        return None
    above = [i for i in range(first) if wide[i] and not dated[i]]
    if not above:
        return [f"column {n + 1}" for n in range(max(map(len, rows)))], dated.index(True)
    index = max(above, key=lambda i: (widths[i], columns.matches(rows[i]), i))
    return rows[index], index + 1
