"""A table holds the wanted columns of one file or sheet, found below any title or notes."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd

from corpora.packed import BLOCK_ROWS, joined, pack, pack_block, unpacked
from corpora.readers.cells import (
    NO_VALUE,
    Record,
    cell_text,
    is_filled,
    label_items,
    resembles_date,
    time_text,
)
from corpora.readers.choice import NEARLY_ALL, choose_columns, date_parts
from corpora.readers.columns import CANDIDATE, Columns, NoCorpus
from corpora.readers.contents import Contents
from corpora.readers.files import MAX_CHARACTERS, too_long
from corpora.time.parts import PARTS, join_parts

HEADER_ROWS = 50
_FENCE = ["```"]  # ends a table that was pasted from Markdown

Line = tuple[int, Sequence[Any]]  # its number in the file, and its cells
SAMPLE_ROWS = 1_000
_PACKED = ("text", "time", "cluster")  # the roles whose cells are mostly distinct

Row = tuple[int, Sequence[Any] | Record]  # its number in the file, and its cells


class EmptyFile(NoCorpus):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place} is empty.")


@dataclass(frozen=True)
class Table:
    place: str  # the file, and the sheet if it has several
    columns: dict[str, str]  # role -> the column's name
    # One column per role, and `place`, `row` and `surplus` (its cells less the header's).
    rows: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    header: Sequence[str] = ()


def collect(header: Sequence[str], rows: Iterable[Row], columns: Columns, place: str) -> Table:
    """Choose each role's column, and gather its cells as text."""
    rows, width = iter(rows), len(header)
    sample = list(islice(rows, SAMPLE_ROWS))
    constants = {name: value for name, value in columns.constants.items() if name not in header}
    table = [
        Contents(name, [cells[index] if index < len(cells) else None for _, cells in sample])
        for index, name in enumerate(header)
    ] + [Contents(name, [value] * len(sample)) for name, value in constants.items()]
    choice = choose_columns(columns, table, place)
    times = [choice.roles["time"], *choice.spare_times] if "time" in choice.roles else []
    parts = {time: date_parts(table, time) if columns.joins_parts else {} for time in times}

    wanted = {(role, index) for role, index in choice.roles.items()}
    wanted |= {("time", index) for time in times for index in (time, *parts[time].values())}
    wanted |= {("cluster", index) for index in choice.clusters}
    values, numbers, surplus = _gather(
        chain(sample, rows), [key for key in wanted if key[1] < width], width, place
    )
    for role, index in wanted.difference(values):
        values[role, index] = _column(role, [constants[table[index].name]] * len(numbers))

    if choice.spare_times:
        dated = {i: table[i].readable * _count_values(values["time", i]) for i in times}
        best = next(i for i in times if dated[i] >= NEARLY_ALL * max(dated.values()))
        if best != choice.roles["time"]:
            choice.roles["time"] = best
            choice.notes.append(
                f"The column {table[times[0]].name!r} has many gaps, so {table[best].name!r} "
                "gives the dates; --time-column chooses."
            )
    names = {role: table[index].name for role, index in choice.roles.items()}
    cells = {role: values[role, index] for role, index in choice.roles.items()}
    cells |= {CANDIDATE + table[i].name: values["cluster", i] for i in choice.clusters}
    if found := parts.get(choice.roles.get("time", -1)):
        others = (unpacked(values["time", found[p]]) if p in found else repeat("") for p in PARTS)
        cells["time"] = pack(map(join_parts, unpacked(cells["time"]), *others))
        names["time"] = " + ".join([names["time"], *(table[i].name for i in found.values())])
    return Table(place, names, as_rows(cells, place, numbers, surplus), choice.notes, header)


def as_rows(
    cells: Mapping[str, Iterable[Any]], place: str, numbers: Sequence[int], surplus: Sequence[int]
) -> pd.DataFrame:
    """Put each role's cells into the form of `Table.rows`."""
    columns = {role: _column(role, values) for role, values in cells.items()}
    columns["place"] = pd.Series([place] * len(numbers), dtype=object)
    counts = {"row": np.array(numbers, np.int64), "surplus": np.array(surplus, np.int32)}
    return pd.DataFrame(columns | counts, copy=False)


def _column(role: str, cells: Iterable[Any]) -> pd.Series:
    if isinstance(cells, pd.Series):
        return cells
    return pack(cells) if role in _PACKED else pd.Series(cells, dtype=object)


def _gather(
    rows: Iterable[Row], wanted: Sequence[tuple[str, int]], width: int, place: str
) -> tuple[dict[tuple[str, int], pd.Series], Sequence[int], Sequence[int]]:
    values: dict[tuple[str, int], list[Any]] = {key: [] for key in wanted}
    packed: dict[tuple[str, int], list[Any]] = {key: [] for key in wanted if key[0] in _PACKED}
    labels: dict[Any, Any] = {}

    def shared_label(cell: Any) -> Any:
        items = label_items(cell)
        return labels.setdefault(items, items)

    def pack_values() -> None:
        for key, blocks in packed.items():
            blocks.append(pack_block(values[key]))
            values[key].clear()

    as_text = {"label": shared_label, "time": time_text}
    readers = [(values[role, i].append, i, as_text.get(role, cell_text)) for role, i in wanted]
    numbers, surplus = array("q"), array("i")
    for number, cells in rows:
        numbers.append(number)
        length = len(cells)
        padded = length > width and not any(is_filled(cells[i]) for i in range(width, length))
        surplus.append(0 if padded else length - width)
        for append, index, read in readers:
            value = read(cells[index]) if index < length else ""
            if len(value) > MAX_CHARACTERS:
                raise too_long(place, number)
            append(value)
        if not len(numbers) % BLOCK_ROWS:
            pack_values()
    pack_values()
    columns = {k: joined(packed[k]) if k in packed else _column(k[0], values[k]) for k in wanted}
    return columns, numbers, surplus


def _count_values(cells: pd.Series) -> int:
    return sum(cell.strip().lower() not in NO_VALUE for cell in unpacked(cells))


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
    has_row_names = _starts_with_names([cells for _, cells in top[start:]], len(header))
    table = collect(
        ["", *header] if has_row_names else header, chain(top[start:], filled), columns, place
    )
    if has_row_names:
        table.notes.append("Each row's first value has no heading, so it is taken for its name.")
    return table


def _starts_with_names(rows: Sequence[Sequence[Any]], width: int) -> bool:
    """Say whether every row starts with a name of its own that the header lacks, as R writes it."""
    if len(rows) < 3 or any(len(cells) != width + 1 for cells in rows):
        return False
    names = {cell_text(cells[0]) for cells in rows}
    are_names = len(names) == len(rows) and not any(" " in name for name in names)
    return are_names and sum(is_filled(cells[-1]) for cells in rows) > len(rows) / 2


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
        # A longer row than the usual one has a separator inside a value, and must not pass.
        width = median_high(map(len, rows[first:]))
        return [f"column {n + 1}" for n in range(width)], dated.index(True)
    index = max(above, key=lambda i: (widths[i], columns.matches(rows[i]), i))
    return rows[index], index + 1
