"""A table holds the wanted columns of one file or sheet, whatever its format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from corpora.errors import InputError
from corpora.readers.cells import NO_VALUE, Record, cell_text, is_filled, label_items, time_text
from corpora.readers.choice import NEARLY_ALL, choose_columns, date_parts
from corpora.readers.columns import Columns, NoCorpus
from corpora.readers.contents import Contents
from corpora.time.parts import PARTS, join_parts

MAX_CHARACTERS = 5_000_000
SAMPLE_ROWS = 1_000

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
    values, numbers, surplus = _gather(
        chain(sample, rows), [key for key in wanted if key[1] < width], width, place
    )
    for role, index in wanted.difference(values):
        values[role, index] = [constants[table[index].name]] * len(numbers)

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
    if found := parts.get(choice.roles.get("time", -1)):
        others = (values["time", found[p]] if p in found else [""] * len(numbers) for p in PARTS)
        cells["time"] = list(map(join_parts, cells["time"], *others))
        names["time"] = " + ".join([names["time"], *(table[i].name for i in found.values())])
    return Table(place, names, as_rows(cells, place, numbers, surplus), choice.notes, header)


def as_rows(
    cells: dict[str, list[Any]], place: str | list[str], numbers: list[int], surplus: list[int]
) -> pd.DataFrame:
    """Put each role's cells into the form of `Table.rows`."""
    places = [place] * len(numbers) if isinstance(place, str) else place
    texts = {key: pd.Series(v, dtype=object) for key, v in (cells | {"place": places}).items()}
    counts = {"row": np.array(numbers, np.int64), "surplus": np.array(surplus, np.int32)}
    return pd.DataFrame(texts | counts)


def _gather(
    rows: Iterable[Row], wanted: Sequence[tuple[str, int]], width: int, place: str
) -> tuple[dict[tuple[str, int], list[Any]], list[int], list[int]]:
    values: dict[tuple[str, int], list[Any]] = {key: [] for key in wanted}
    as_text = {"label": label_items, "time": time_text}
    readers = [(values[role, i].append, i, as_text.get(role, cell_text)) for role, i in wanted]
    numbers, surplus = [], []
    for number, cells in rows:
        numbers.append(number)
        length = len(cells)
        padded = length > width and not any(is_filled(cells[i]) for i in range(width, length))
        surplus.append(0 if padded else length - width)
        for append, index, read in readers:
            value = read(cells[index]) if index < length else ""
            if len(value) > MAX_CHARACTERS:
                raise InputError(too_long(place, number))
            append(value)
    return values, numbers, surplus


def _count_values(cells: Iterable[str]) -> int:
    return sum(cell.strip().lower() not in NO_VALUE for cell in cells)


def too_long(place: str, row: int) -> str:
    return f"{place}, row {row}: a value is longer than the limit of {MAX_CHARACTERS:,} characters."
